//! The graph of a program's calls.

use super::{MemoryOp, Op, Program};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

impl Program {
    /// For each function, whether it can be active twice in one thread.
    pub fn recursive_functions(&self) -> Vec<bool> {
        let calls = (0..).zip(&self.functions).flat_map(|(caller, function)| {
            function.instructions().filter_map(move |instruction| match instruction.op {
                Op::Call(callee) => Some((caller, callee)),
                _ => None,
            })
        });
        let graph = DiGraph::<(), ()>::from_edges(calls);
        let mut recursive = vec![false; self.functions.len()];
        for cycle in kosaraju_scc(&graph) {
            if cycle.len() > 1 || graph.contains_edge(cycle[0], cycle[0]) {
                cycle.into_iter().for_each(|function| recursive[function.index()] = true);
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
