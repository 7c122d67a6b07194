//! Gives code a second copy for the warps in which its [hopes](super::hopes) hold.
//!
//! A kernel that turns a thread's number into a row and a column has one row in nearly every warp.
//! The copy computes it once, so its addresses stay scalar. Each hope has a test, and a warp that
//! fails one goes on at the same place in the old code:
//!
//! ```text
//!                             first = i - lane
//! row = i / 200               if first % 200 + 31 < 200: row = first / 200; ...the rest, copied
//! ...the rest         =>      else:                      row = i / 200;     ...the rest
//! ```
//!
//! A copy ends with its loop's trip, and before any instruction for which lanes must meet.

use super::copies;
use super::hopes::{Hope, Hopeful};
use crate::analysis::divergence::{Divergence, Group};
use crate::ir::cfg::{self, Loops, Predecessors};
use crate::ir::{
    Block, BlockId, Body, ControlOp, Instruction, IntegerOp, MemoryOp, Op, Reg, Terminator,
    WARP_SIZE,
};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::BTreeSet;

const MAX_REGIONS: usize = 8;
/// Of instructions in one region.
const MAX_COPIED: usize = 1500;

/// A hope, with its instruction's block and place.
type Site = (BlockId, usize, Hope);

struct Planner<'a> {
    kernel: &'a Body,
    threads: u32,
    predecessors: Predecessors,
    loops: Loops,
    taken: BTreeSet<BlockId>,
}

/// For a kernel whose loops are arranged. Leaves SSA form to be rebuilt.
pub fn speculate(kernel: &mut Body, threads: u32) -> bool {
    let predecessors = cfg::predecessors(kernel);
    let loops = Loops::new(&predecessors);
    let mut planner = Planner { kernel, threads, predecessors, loops, taken: BTreeSet::new() };
    let (mut starts, mut regions) = (planner.sites(&FxHashSet::default()).0, Vec::new());
    starts.sort_by_key(|it| Reverse(planner.loops.around(it.0).count()));
    for (id, index, _) in starts {
        if regions.len() < MAX_REGIONS
            && let Some((blocks, sites)) = planner.plan(id, index)
        {
            planner.taken.extend(&blocks);
            regions.push((blocks, sites));
        }
    }
    regions.iter().for_each(|(blocks, sites)| add_copy(kernel, blocks, sites));
    !regions.is_empty()
}

fn can_be_copied(it: &Instruction) -> bool {
    match it.op {
        Op::Memory(MemoryOp::Load(access)) => !access.consistency.is_strong(),
        Op::Memory(_) | Op::Control(ControlOp::AssertFail) => true,
        op => op.is_repeatable(),
    }
}

impl Planner<'_> {
    /// With the blocks at which other lanes may wait while each block runs.
    fn sites(&self, hoped: &FxHashSet<Reg>) -> (Vec<Site>, Vec<Vec<BlockId>>) {
        let is_left_at = &|id: BlockId| self.kernel.blocks[id.index()].is_exit();
        let is_full = self.threads.is_multiple_of(WARP_SIZE);
        let group = Group { lanes: WARP_SIZE, is_full, suspends: false, is_left_at };
        let (analysis, mut sites) = (Divergence::new(self.kernel, Hopeful(hoped), &group), vec![]);
        for id in self.kernel.ids().filter(|id| analysis.flow[id.index()].reached) {
            let candidates = self.kernel.blocks[id.index()].instructions.iter().enumerate();
            for (index, it) in candidates.filter(|(_, it)| self.may_hope(id, it)) {
                let operands = it.src.iter().zip(it.op.signature().src);
                let src = Vec::from_iter(operands.map(|(&it, width)| analysis.fact(it, width)));
                sites.extend(Hope::of(it, &src).map(|hope| (id, index, hope)));
            }
        }
        (sites, analysis.flow.into_iter().map(|it| it.others.waiting).collect())
    }

    /// In a loop, one trip in which lanes part leaves the whole loop masked.
    fn may_hope(&self, id: BlockId, it: &Instruction) -> bool {
        match it.op {
            Op::Integer(IntegerOp::Compare(_), _) => self.loops.innermost(id).is_none(),
            Op::Integer(op, _) => matches!(op, IntegerOp::Div | IntegerOp::Rem),
            _ => false,
        }
    }

    /// The blocks that only `start` leads to within a trip, with inner loops whole or not at all.
    fn region(&self, start: BlockId, index: usize) -> Option<BTreeSet<BlockId>> {
        let (home, mut room) = (self.loops.innermost(start), MAX_COPIED);
        let mut admit = |id: BlockId, from: usize| {
            let instructions = &self.kernel.blocks[id.index()].instructions[from..];
            let suits = !self.taken.contains(&id) && instructions.iter().all(can_be_copied);
            room = room.checked_sub(instructions.len()).filter(|_| suits)?;
            Some(id)
        };
        let mut blocks = BTreeSet::from([admit(start, index)?]);
        for id in self.kernel.ids().skip(start.index() + 1) {
            let mut before = self.predecessors[id.index()].iter().filter(|&&it| it < id);
            let is_inside = home.is_none_or(|home| self.loops.around(id).any(|it| it == home));
            if is_inside && before.all(|it| blocks.contains(it)) {
                blocks.extend(admit(id, 0));
            }
        }
        let is_open = |blocks: &BTreeSet<_>, id: BlockId| {
            self.predecessors[id.index()].iter().any(|it| !blocks.contains(it))
        };
        while let Some(&header) = blocks.iter().skip(1).find(|&&id| is_open(&blocks, id)) {
            blocks.split_off(&header);
        }
        Some(blocks)
    }

    fn plan(&self, start: BlockId, index: usize) -> Option<(BTreeSet<BlockId>, Vec<Site>)> {
        let blocks = self.region(start, index)?;
        let level =
            blocks.iter().filter(|&&id| self.loops.innermost(id) == self.loops.innermost(start));
        let own = level.flat_map(|&id| {
            let instructions = &self.kernel.blocks[id.index()].instructions;
            instructions[if id == start { index } else { 0 }..]
                .iter()
                .filter(move |it| self.may_hope(id, it))
        });
        let mut hoped = FxHashSet::from_iter(own.map(|it| it.dst[0]));
        let result = |site: &Site| self.kernel.blocks[site.0.index()].instructions[site.1].dst[0];
        loop {
            let (mut sites, waiting) = self.sites(&hoped);
            sites.retain(|site| hoped.contains(&result(site)));
            // All lanes that are in the copy must leave it together.
            let is_apart =
                |site: &&Site| waiting[site.0.index()].iter().any(|it| blocks.contains(it));
            let apart = Vec::from_iter(sites.iter().filter(is_apart).map(result));
            if apart.is_empty() {
                let starts_there = sites.first().is_some_and(|it| it.0 == start);
                return starts_there.then_some((blocks, sites));
            }
            apart.iter().for_each(|it| _ = hoped.remove(it));
        }
    }
}

fn add_copy(kernel: &mut Body, blocks: &BTreeSet<BlockId>, sites: &[Site]) {
    // Each hope's instruction starts a block, which has one predecessor.
    let tails = Vec::from_iter(sites.iter().rev().map(|it| (kernel.split_block(it.0, it.1), it.2)));
    let (start, top) = (*blocks.first().expect("a region has a block"), tails[tails.len() - 1].0);
    let rest = blocks.iter().skip(1).copied().chain(tails.iter().map(|it| it.0));
    let all = Vec::from_iter([top].into_iter().chain(rest.filter(|&it| it != top)));
    let copies = copies::copy(kernel, &all);
    kernel.blocks[start.index()].terminator = Terminator::Jump(copies[&top]);
    for (old, hope) in tails {
        let (test, it) = (copies[&old], kernel.blocks[old.index()].instructions[0].clone());
        let hoped = kernel.split_block(test, 1);
        kernel.blocks[test.index()].instructions.clear();
        let (condition, result) = hope.test(&mut kernel.append_to(test), &it);
        let assigns = kernel.add_block(Block::new(Vec::new(), Terminator::Jump(hoped)));
        kernel.append_to(assigns).assign(it.dst[0], result);
        kernel.blocks[test.index()].terminator =
            Terminator::Branch { condition, if_true: assigns, if_false: old };
    }
}
