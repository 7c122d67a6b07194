//! Cuts a kernel at its barriers into regions, each of which becomes a loop over the block's warps.
//!
//! If the whole block meets at the same barriers, all warps resume at the same point. The point is
//! then chosen once for them all, and LLVM can move what they have in common out of the loop:
//!
//! ```text
//! for k in 0..n {                     for k in 0..n {
//!     copy; barrier;            =>        for each warp { copy }
//!     multiply; barrier                   for each warp { multiply }
//! }                                   }
//! ```
//!
//! A block that can be reached from several points is written once for each. A value that is the
//! same in every thread, such as `k`, is kept once for the block and not in each warp's frame.

use super::Analysis;
use crate::analysis::divergence::{Divergence, Group, Lattice, VaryingBits};
use crate::analysis::waiting::Wait;
use crate::ir::{
    BlockId, Body, Consistency, Instruction, MemoryOp, Op, Reg, Space, WARP_SIZE, Width,
};
use std::collections::BTreeSet;

/// The regions may be larger than the kernel by this part of it, and by so many instructions.
const GROWTH_DIVISOR: usize = 4;
const FREE_GROWTH: usize = 256;

/// What runs from one point to the next.
pub struct Region {
    /// In order.
    pub blocks: Vec<BlockId>,
    /// The registers that are live at its start and that the block keeps once.
    pub common: Vec<Reg>,
    /// Whether all warps start it, and not just those that stopped at its point.
    pub takes_all: bool,
    /// Whether other warps may already wait at a later point, and must let these catch up.
    pub is_detour: bool,
}

/// One region for each of the `points`, at which the registers in `live` are needed.
pub fn plan(
    kernel: &Body,
    analysis: &Analysis,
    threads: u32,
    points: &[BlockId],
    live: &[Vec<Reg>],
) -> Option<Vec<Region>> {
    let whole = whole_block(kernel, threads);
    let others = |id: BlockId| &whole.flow[id.index()].others;
    let mut is_own = vec![false; kernel.registers.len()];
    for (&id, live) in points.iter().zip(live).filter(|it| !others(*it.0).converged()) {
        if analysis.flow[id.index()].wait != Some(Wait::YieldToWarps) {
            return None;
        }
        live.iter().for_each(|reg| is_own[reg.index()] = true);
    }
    let is_common = |reg: &Reg| {
        !is_own[reg.index()] && !whole.varies((*reg).into()) && !analysis.varies((*reg).into())
    };

    let size = |id: &BlockId| {
        let block = &kernel.blocks[id.index()];
        1 + block.phis.len() + block.instructions.len()
    };
    let all: usize = kernel.ids().map(|id| size(&id)).sum();
    let mut budget = all + all / GROWTH_DIVISOR + FREE_GROWTH;
    let region = |(&id, live): (&BlockId, &Vec<Reg>)| {
        let blocks = reached_from(kernel, analysis, id);
        let common = Vec::from_iter(live.iter().copied().filter(is_common));
        let (takes_all, is_detour) = (others(id).none(), !others(id).converged());
        // Any region can follow a detour.
        let edges = if is_detour { points.len() } else { 0 };
        let extra = (common.len() + edges) / 4;
        budget = budget.checked_sub(blocks.iter().map(size).sum::<usize>() + extra)?;
        Some(Region { blocks, common, takes_all, is_detour })
    };
    points.iter().zip(live).map(region).collect()
}

/// How all the `threads` of a block diverge.
pub fn whole_block(kernel: &Body, threads: u32) -> Divergence<Steady> {
    let group = Group {
        // Slices do not share what a warp does.
        lanes: threads.max(2 * WARP_SIZE),
        is_full: true,
        suspends: false,
        is_left_at: &|id| kernel.blocks[id.index()].is_exit(),
    };
    Divergence::new(kernel, Steady(VaryingBits::new(kernel)), &group)
}

/// Control also passes through each block at which lanes may be waiting.
fn reached_from(kernel: &Body, analysis: &Analysis, start: BlockId) -> Vec<BlockId> {
    let (mut reached, mut work) = (BTreeSet::from([start]), vec![start]);
    while let Some(id) = work.pop() {
        let successors = kernel.blocks[id.index()].terminator.successors();
        for &next in successors.iter().chain(&analysis.flow[id.index()].others.waiting) {
            let flow = &analysis.flow[next.index()];
            if flow.reached && flow.wait.is_none() && reached.insert(next) {
                work.push(next);
            }
        }
    }
    reached.into_iter().collect()
}

/// Warps run one after another, so they agree only on memory that none of them can write.
pub struct Steady(VaryingBits);

impl Lattice for Steady {
    type Fact = <VaryingBits as Lattice>::Fact;

    fn constant(width: Width, bits: u64) -> Self::Fact {
        VaryingBits::constant(width, bits)
    }

    fn uniform(width: Width) -> Self::Fact {
        VaryingBits::uniform(width)
    }

    fn varying(width: Width) -> Self::Fact {
        VaryingBits::varying(width)
    }

    fn is_uniform(fact: &Self::Fact) -> bool {
        VaryingBits::is_uniform(fact)
    }

    fn merge(a: &Self::Fact, b: &Self::Fact, width: Width) -> Self::Fact {
        VaryingBits::merge(a, b, width)
    }

    fn result(&self, it: &Instruction, width: Width, src: &[Self::Fact], lanes: u32) -> Self::Fact {
        match it.op {
            Op::Memory(MemoryOp::Load(access))
                if !matches!(access.space, Space::Param | Space::Const)
                    && access.consistency != Consistency::ReadOnly =>
            {
                Self::varying(width)
            }
            _ => self.0.result(it, width, src, lanes),
        }
    }
}
