//! Runs a whole block, one warp after another from each barrier to the next.

use super::Emitter;
use super::entry::FINISHED;
use super::suspend::AT_YIELD;
use crate::analysis::waiting::Wait;
use crate::cpu::regions::Region;
use crate::ir::{BlockId, Reg};
use crate::llvm::{IntPredicate, Type, Value};
use anywarp_contract::cpu::{Block, Warp};
use std::mem::offset_of;

/// The first warp's frame and local memory.
#[derive(Clone, Copy)]
pub struct Frames(pub [Value; 2]);

impl Emitter<'_, '_> {
    pub(super) fn rounds(&mut self, frames: Frames) {
        match &self.input.frame.regions {
            Some(regions) => self.by_region(frames, regions),
            // No warp is suspended, so one frame serves them all and stays in the cache.
            None if self.input.frame.points.len() == 1 => {
                self.each_warp(frames, 0, true, |this| this.run_from(this.b.i32(0)));
            }
            None => self.by_warp(frames),
        }
    }

    /// Returns the least of the points that `body` gives, among which those with [`AT_YIELD`] come first.
    fn each_warp(
        &mut self,
        Frames(starts): Frames,
        stride: u32,
        all_agree: bool,
        body: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let (b, warps) = (self.b, self.input.threads.div_ceil(self.input.lanes));
        b.repeat(&[b.i32(0), b.i32(FINISHED)], |state| {
            let offset = b.mul(b.resize(state[0], 64, false), u64::from(stride));
            [self.frame, self.local] = starts.map(|start| b.offset(start, offset));
            self.warp = state[0];
            let (point, next) = (body(self), b.add(state[0], 1));
            let least = if all_agree { point } else { b.lanewise("smin", &[state[1], point]) };
            (vec![next, least], b.icmp(IntPredicate::ULT, next, u64::from(warps)))
        })[1]
    }

    fn resume_point(&self) -> Value {
        self.b.field(self.frame, offset_of!(Warp, resume_point))
    }

    fn has_trapped(&self) -> Value {
        self.b.ne(self.load_i32(self.b.field(self.block, offset_of!(Block, trapped))), 0)
    }

    /// Each warp goes on from its own point.
    fn by_warp(&mut self, frames: Frames) {
        let (b, flow) = (self.b, &self.input.analysis.flow);
        let has_yields = flow.iter().any(|flow| flow.wait == Some(Wait::YieldToWarps));
        let is_at_yield =
            |point| b.ne(b.and(point, u64::from(if has_yields { AT_YIELD } else { 0 })), 0);
        b.repeat(&[b.int(Type::I1, 1), b.int(Type::I1, 0)], |state| {
            let (first_round, yields_only) = (state[0], state[1]);
            b.when(b.not(yields_only), || self.close_vote());
            let least = self.each_warp(frames, self.input.frame.bytes, false, |this| {
                let point = b.select(first_round, b.i32(0), this.load_i32(this.resume_point()));
                let stays = b.and(yields_only, b.not(is_at_yield(point)));
                let next = b.if_else(stays, || vec![point], || vec![this.run_from(point)])[0];
                this.store_i32(next, this.resume_point());
                next
            });
            let again = b.and(b.ne(least, u64::from(FINISHED)), b.not(self.has_trapped()));
            (vec![b.int(Type::I1, 0), is_at_yield(least)], again)
        });
    }

    fn by_region(&mut self, frames: Frames, regions: &[Region]) {
        let (b, points) = (self.b, &self.input.frame.points);
        let (starts, end) = (Vec::from_iter(points.iter().map(|_| b.label())), b.label());
        let some_skip = regions.iter().any(|region| !region.takes_all);
        b.jump(starts[0]);
        for ((region, &start), &id) in regions.iter().zip(&starts).zip(points) {
            b.move_to(start);
            if !region.is_detour {
                self.close_vote();
            }
            let handed = |reg: &Reg| self.registers.handed_on[reg.index()].load(b);
            let common = Vec::from_iter(region.common.iter().map(handed));
            let least = self.each_warp(frames, self.input.frame.bytes, !some_skip, |this| {
                let (slot, own) = (this.resume_point(), u64::from(this.point(id)));
                let point = this.load_i32(slot);
                let mut run = || {
                    this.begin_run(&region.blocks);
                    for (reg, components) in region.common.iter().zip(&common) {
                        this.registers.slots[reg.index()].store(b, components);
                    }
                    this.resume(id);
                    let next = this.end_run(&region.blocks);
                    if some_skip {
                        this.store_i32(next, slot);
                    }
                    vec![next]
                };
                match region.takes_all {
                    true => run()[0],
                    false => b.if_else(b.eq(point, own), run, || vec![point])[0],
                }
            });
            let next = self
                .points_after(regions, region)
                .map(|index| (u64::from(self.point(points[index])), starts[index]));
            let cases = Vec::from_iter(next);
            b.switch(b.select(self.has_trapped(), b.i32(FINISHED), least), end, &cases);
        }
        b.move_to(end);
    }

    /// The numbers of the regions that can follow. After a detour, that may be any.
    fn points_after(&self, regions: &[Region], region: &Region) -> impl Iterator<Item = usize> {
        let (kernel, points) = (self.input.kernel, &self.input.frame.points);
        let targets = |id: &BlockId| kernel.blocks[id.index()].terminator.successors();
        let targets = region.blocks.iter().flat_map(targets);
        let own = targets.filter_map(|id| points.binary_search(&id).ok());
        if region.is_detour { Vec::from_iter(1..regions.len()) } else { own.collect() }.into_iter()
    }

    /// Leaves the block's common registers for the region that starts at `target`.
    pub(super) fn hand_on(&self, target: BlockId) {
        let Some(region) = self.input.frame.region_at(target) else { return };
        for reg in &region.common {
            let components = self.registers.slots[reg.index()].load(self.b);
            self.registers.handed_on[reg.index()].store(self.b, &components);
        }
    }
}
