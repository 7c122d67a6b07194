//! Chooses the functions that get a body of their own.
//!
//! Inlining makes the best code, so it stays the rule until it would make a kernel large. From then
//! on a function is called if its copies would add much, or if it is large by itself, as LLVM's time
//! grows faster than a function's size. Callees are judged first, and count as one call afterwards.
//! So where each of 30 functions calls the next one twice, every few get a body, and none has 2^30 copies.

use super::{Callee, StackRoom};
use crate::ir::{Consistency, ControlOp, Function, MemoryOp, Program};
use anywarp_ptx::ir::Op;

// All of these count instructions.
/// A kernel has callees if inlining would double it and bring it to this size, or to the next one.
const GROWN_KERNEL: usize = 4_000;
const LARGE_KERNEL: usize = 20_000;
/// What a callee must save, or in a large kernel take out of its caller.
const LEAST_GAIN: usize = 300;
const LEAST_CALLEE: usize = 60;
const CALL: usize = 10;

/// Functions that all reach each other, or one that is in no such cycle.
pub struct Component {
    pub members: Vec<u32>,
    pub recurses: bool,
}

pub struct Plan<'a> {
    pub program: &'a Program,
    pub stack_bytes: u32,
    /// Each comes before those that call it.
    components: Vec<Component>,
    component_of: Vec<usize>,
    callees: Vec<Option<Callee>>,
}

pub fn size(function: &Function) -> usize {
    function.blocks.iter().map(|block| block.instructions.len() + 1).sum()
}

/// Whether a thread can do it while the rest of its warp is elsewhere, and without being suspended.
fn needs_no_other_thread(op: Op) -> bool {
    use ControlOp::*;
    match op {
        // The passes that deal with these must see the code around them.
        Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) => {
            !matches!(access.consistency, Consistency::Uncached | Consistency::Asynchronous)
        }
        Op::Control(op) => {
            matches!(
                op,
                Special(_) | Printf | AssertFail | Check { .. } | ForeignCall | ImageFault { .. }
            )
        }
        Op::Warp(_) | Op::Matrix(_) => false,
        _ => true,
    }
}

impl<'a> Plan<'a> {
    pub fn new(program: &'a Program, stack: StackRoom) -> Self {
        let (recurses, count) = (program.recursive_functions(), program.functions.len());
        let (mut components, mut component_of) = (Vec::new(), vec![0; count]);
        for members in program.call_components() {
            members.iter().for_each(|&it| component_of[it as usize] = components.len());
            components.push(Component { recurses: recurses[members[0] as usize], members });
        }
        let stack_bytes = stack.bytes(program);
        Self { program, stack_bytes, components, component_of, callees: vec![None; count] }
    }

    pub fn component(&self, function: u32) -> &Component {
        &self.components[self.component_of[function as usize]]
    }

    pub fn callee(&self, function: u32) -> Option<&Callee> {
        self.callees[function as usize].as_ref()
    }

    fn functions(&self, component: usize) -> impl Iterator<Item = &Function> {
        self.components[component].members.iter().map(|&it| &self.program.functions[it as usize])
    }

    /// The function that each call out of the component names.
    fn calls(&self, component: usize) -> impl Iterator<Item = usize> {
        let called = self.functions(component).flat_map(Function::callees).map(|it| it as usize);
        called.filter(move |&it| self.component_of[it] != component)
    }

    /// The size of a copy, given those of the earlier components.
    fn measure(&self, component: usize, sizes: &[usize]) -> usize {
        let added =
            |it: usize| self.callees[it].as_ref().map_or(sizes[self.component_of[it]], |_| CALL);
        let own = self.functions(component).map(size);
        own.chain(self.calls(component).map(added)).fold(0, usize::saturating_add)
    }

    /// `prepare` makes a body of each chosen function, or finds that the function may wait after all.
    pub fn choose<E>(
        &mut self,
        mut prepare: impl FnMut(&Self, u32) -> Result<Option<Callee>, E>,
    ) -> Result<(), E> {
        let (mut sizes, mut calls) = (Vec::new(), vec![0usize; self.callees.len()]);
        for component in 0..self.components.len() {
            sizes.push(self.measure(component, &sizes));
            self.calls(component).for_each(|it| calls[it] += 1);
        }
        let source: usize = self.program.functions.iter().map(size).sum();
        let inlined = sizes[self.component_of[0]];
        let is_large = inlined >= LARGE_KERNEL;
        if !is_large && inlined < GROWN_KERNEL.max(2 * source) {
            return Ok(());
        }
        let mut waits = Vec::new();
        for component in 0..self.components.len() {
            let size = self.measure(component, &sizes);
            let mut may_wait = self.calls(component).any(|it| waits[self.component_of[it]])
                || !(self.functions(component).flat_map(Function::instructions))
                    .all(|it| needs_no_other_thread(it.op));
            for function in self.components[component].members.clone() {
                let calls = calls[function as usize];
                let copies = if is_large { calls } else { calls.saturating_sub(1) };
                if !may_wait && size >= LEAST_CALLEE && size.saturating_mul(copies) >= LEAST_GAIN {
                    self.callees[function as usize] = prepare(self, function)?;
                    may_wait = self.callee(function).is_none();
                }
            }
            sizes[component] = size;
            waits.push(may_wait);
        }
        Ok(())
    }
}
