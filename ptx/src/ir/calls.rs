//! The graph of a program's calls.

use super::{Function, MemoryOp, Op, Program};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

impl Function {
    /// The name of one that takes a pointer as its last argument, and only calls that with the others.
    pub const DISPATCHER: &str = "(indirect call)";

    /// The function that each of its calls names.
    pub fn callees(&self) -> impl Iterator<Item = u32> {
        self.instructions().filter_map(|instruction| match instruction.op {
            Op::Call(callee) => Some(callee),
            _ => None,
        })
    }
}

impl Program {
    /// The sets of functions that all reach each other. Each comes before those that call it.
    pub fn call_components(&self) -> Vec<Vec<u32>> {
        let calls = (0..).zip(&self.functions).flat_map(|(caller, function)| {
            // The first edge gives a function without calls its node.
            [caller].into_iter().chain(function.callees()).map(move |callee| (caller, callee))
        });
        let components = kosaraju_scc(&DiGraph::<(), ()>::from_edges(calls)).into_iter();
        components.map(|nodes| nodes.iter().map(|it| it.index() as u32).collect()).collect()
    }

    /// For each function, whether it can be active twice in one thread.
    pub fn recursive_functions(&self) -> Vec<bool> {
        let mut recursive = vec![false; self.functions.len()];
        for cycle in self.call_components() {
            let calls_itself = self.functions[cycle[0] as usize].callees().any(|it| it == cycle[0]);
            if cycle.len() > 1 || calls_itself {
                cycle.into_iter().for_each(|function| recursive[function as usize] = true);
            }
        }
        recursive
    }

    /// Whether a thread may need a stack: for recursion, or for `alloca`.
    pub fn uses_stack(&self) -> bool {
        let mut instructions = self.functions.iter().flat_map(|function| function.instructions());
        instructions.any(|it| matches!(it.op, Op::Memory(MemoryOp::Stack(_))))
            || self.recursive_functions().contains(&true)
    }
}
