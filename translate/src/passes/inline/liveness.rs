//! The registers that a recursive call must keep on the stack.

use anywarp_ptx::ir::{BlockId, Function, Reg, Terminator};
use std::collections::BTreeSet;

pub struct Liveness<'a> {
    function: &'a Function,
    at_start: Vec<BTreeSet<Reg>>,
}

impl<'a> Liveness<'a> {
    pub fn of(function: &'a Function) -> Self {
        let mut this = Self { function, at_start: vec![BTreeSet::new(); function.blocks.len()] };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in (0..function.blocks.len()).rev() {
                let live = this.before(BlockId(block as u32), 0);
                changed |= live.len() != this.at_start[block].len();
                this.at_start[block] = live;
            }
        }
        this
    }

    /// Those that are needed from the instruction at this place on.
    pub fn before(&self, block: BlockId, index: usize) -> BTreeSet<Reg> {
        let block = &self.function.blocks[block.index()];
        let successors = block.terminator.successors().into_iter();
        let mut live: BTreeSet<Reg> =
            successors.flat_map(|next| &self.at_start[next.index()]).copied().collect();
        match block.terminator {
            Terminator::Branch { condition, .. } => live.extend(condition.reg()),
            Terminator::Return => live.extend(&self.function.results),
            _ => {}
        }
        for instruction in block.instructions[index..].iter().rev() {
            instruction.dst.iter().for_each(|reg| _ = live.remove(reg));
            live.extend(instruction.src.iter().filter_map(|source| source.reg()));
        }
        live
    }
}
