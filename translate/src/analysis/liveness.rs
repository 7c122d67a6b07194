//! Which registers a thread still needs where it is suspended.
//!
//! Each register is followed backwards from its uses to its definition, which takes time in
//! proportion to the live ranges. The operands of the waiting instruction are handed over before
//! the wait, so they count as used in the block before it:
//!
//! ```text
//! b1: %a = ...; %b = ...; %m = ...
//! b2: %c = Lanes.Read %a, 0, %m       only %b is live into b2
//!     Store %b, %c
//! ```

use super::waiting::{Offer, Request};
use crate::ir::cfg::{self, Predecessors};
use crate::ir::{BlockId, Body, Operand, Reg};

/// Who picks the value that a suspended `Lanes.Read` gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// So the lane's number is handed over too.
    Scheduler,
    /// It does so from all the offers, once it has resumed.
    Thread,
}

pub struct Liveness {
    homes: Vec<BlockId>,
    /// For each register, the blocks that read it.
    readers: Vec<Vec<BlockId>>,
    predecessors: Predecessors,
}

impl Liveness {
    /// For a kernel in SSA form whose waits are isolated. Threads may be suspended at the start of
    /// the blocks in `points`, which are in increasing order.
    pub fn new(kernel: &Body, points: &[BlockId], reader: Reader) -> Self {
        let predecessors = cfg::predecessors(kernel);
        let mut homes = vec![BlockId(0); kernel.registers.len()];
        let mut readers = vec![Vec::new(); kernel.registers.len()];
        let mut read = |id: BlockId, operand: Operand| {
            operand.reg().into_iter().for_each(|reg| readers[reg.index()].push(id))
        };
        for (id, block) in kernel.ids().zip(&kernel.blocks) {
            block.definitions().for_each(|reg| homes[reg.index()] = id);
            let first = block.instructions.first().filter(|_| points.binary_search(&id).is_ok());
            let handed_over = first.map_or(&[][..], |first| &first.src);
            handed_over.iter().for_each(|&it| read(predecessors[id.index()][0], it));
            if let Some(Request::Members { offer: Offer::Value { lane, .. }, .. }) =
                first.and_then(Request::of)
                && reader == Reader::Thread
            {
                read(id, lane);
            }
            block.operands().skip(handed_over.len()).for_each(|it| read(id, it));
            block.phis.iter().flat_map(|phi| &phi.incoming).for_each(|&(from, it)| read(from, it));
        }
        Self { homes, readers, predecessors }
    }

    /// The block that defines the register.
    pub fn home(&self, reg: Reg) -> BlockId {
        self.homes[reg.index()]
    }

    /// Whether any other block reads it.
    pub fn escapes_block(&self, reg: Reg) -> bool {
        self.readers[reg.index()].iter().any(|&id| id != self.home(reg))
    }

    /// For each of `blocks`, the `wanted` registers that are live at its start. Both are in order.
    pub fn live_into(&self, blocks: &[BlockId], wanted: impl Fn(Reg) -> bool) -> Vec<Vec<Reg>> {
        let mut live = vec![Vec::new(); blocks.len()];
        let mut visited_for = vec![None; self.predecessors.len()];
        let registers = (0..).map(Reg).zip(&self.readers);
        for (reg, readers) in registers.filter(|&(reg, _)| !blocks.is_empty() && wanted(reg)) {
            let mut work = readers.clone();
            while let Some(id) = work.pop() {
                if id != self.home(reg) && visited_for[id.index()].replace(reg) != Some(reg) {
                    blocks.binary_search(&id).into_iter().for_each(|index| live[index].push(reg));
                    work.extend(&self.predecessors[id.index()]);
                }
            }
        }
        live
    }
}
