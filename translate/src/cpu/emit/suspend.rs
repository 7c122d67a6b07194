//! Suspending lanes at a point, and resuming them there.

use super::{Emitter, LANES, lanes};
use crate::analysis::waiting::{Offer, Request, Wait};
use crate::ir::{BarrierKind, BlockId, Operand, Width};
use crate::llvm::{Type, Value};
use anywarp_contract::cpu::{self, Helpers, Schedule, Warp};
use std::mem::offset_of;

/// How many times a loop may spin before it yields. A lock changes hands at that pace, and each
/// yield costs about as much as that many short iterations.
pub const PATIENCE: u32 = 16;

/// Marks a point at which a warp has not reached the barrier that the others wait at.
pub const AT_YIELD: u32 = 1 << 31;

const WORDS: Type = Type::I32.with_lanes(LANES);

impl Emitter<'_, '_> {
    fn warp_field(&self, offset: usize) -> Value {
        self.b.field(self.frame, offset)
    }

    /// The number by which lanes resume at `target`.
    pub(super) fn point(&self, target: BlockId) -> u32 {
        let index =
            self.input.frame.points.binary_search(&target).expect("every wait is a point") as u32;
        let yields = self.input.analysis.flow[target.index()].wait == Some(Wait::YieldToWarps);
        let is_detour = self.input.frame.region_at(target).is_none_or(|region| region.is_detour);
        if yields && is_detour && self.input.frame.schedule == Schedule::Rounds {
            index | AT_YIELD
        } else {
            index
        }
    }

    /// Ends the block before `target`, whose first instruction may have to wait.
    pub(super) fn suspend(&self, wait: Wait, target: BlockId) {
        let (b, instruction) = (self.b, &self.input.kernel.blocks[target.index()].instructions[0]);
        let point = b.i32(self.point(target));
        let unless = |can_go_on: Value| {
            let (go, stop) = (b.label(), b.label());
            b.branch(b.likely(can_go_on), go, stop);
            b.move_to(go);
            self.go(target);
            b.move_to(stop);
        };
        if self.input.frame.schedule == Schedule::Rounds {
            if !self.input.analysis.flow[target.index()].others.none() {
                self.store_i32(self.mask.bits, self.warp_field(offset_of!(Warp, resume_lanes)));
            }
            if let Some(Request::Barrier { vote: Some(vote), .. }) = Request::of(instruction) {
                self.cast_votes(self.read(vote, Width::Pred).bits(b));
            }
            self.hand_on(target);
            self.store_i32(point, self.variables.suspended_at);
            return b.jump(self.finish);
        }
        let reason = match Request::of(instruction).expect("it may wait") {
            Request::Barrier { kind, number, threads, vote } => {
                self.announce_barrier(number, threads, vote);
                if kind == BarrierKind::Arrive { cpu::Wait::Arrive } else { cpu::Wait::Barrier }
            }
            Request::Yield if wait == Wait::YieldToWarps => cpu::Wait::Yield,
            Request::Yield => {
                let left = b.sub(self.load_i32(self.variables.patience), 1);
                self.store_i32(left, self.variables.patience);
                unless(b.ne(left, 0));
                self.store_i32(b.i32(PATIENCE), self.variables.patience);
                cpu::Wait::Yield
            }
            Request::Members { members, offer } => {
                self.meet_members(members, offer, unless);
                cpu::Wait::Members
            }
        };
        self.call_helper(
            offset_of!(Helpers, park),
            Type::VOID,
            &[self.block, self.frame, point, self.mask.bits, b.i32(reason as u32)],
        );
        self.remove(self.mask.bits, self.variables.running);
        b.jump(self.next(&[]));
    }

    fn cast_votes(&self, bits: Value) {
        let b = self.b;
        for (count, bits) in self.variables.open_votes.into_iter().zip([bits, b.not(bits)]) {
            let more = b.lanewise("ctpop", &[b.and(bits, self.mask.bits)]);
            self.store_i32(b.add(self.load_i32(count), more), count);
        }
    }

    /// Once every warp has reached the barrier.
    pub(super) fn close_vote(&self) {
        for (open, closed) in self.variables.open_votes.into_iter().zip(self.variables.closed_votes)
        {
            self.store_i32(self.load_i32(open), closed);
            self.store_i32(self.b.i32(0), open);
        }
    }

    fn announce_barrier(&self, number: Operand, threads: Operand, vote: Option<Operand>) {
        let word = |operand| self.read(operand, Width::B32).in_first_of(self.b, self.mask.bits);
        let votes = vote.map_or(self.b.i32(0), |vote| self.read(vote, Width::Pred).bits(self.b));
        for (offset, value) in [
            (offset_of!(Warp, barrier), word(number)),
            (offset_of!(Warp, barrier_threads), word(threads)),
            (offset_of!(Warp, votes), votes),
        ] {
            self.store_i32(value, self.warp_field(offset));
        }
    }

    /// Goes straight on if every member is here; otherwise leaves the lanes' offers in the frame.
    fn meet_members(&self, members: Operand, offer: Offer, unless: impl Fn(Value)) {
        let (b, on) = (self.b, self.mask_vector(self.mask.bits));
        let members = self.read(members, Width::B32);
        let offer = match offer {
            Offer::Value { value, .. } => {
                let values = self.read(value, Width::B32).vector(b);
                b.store(values, self.variables.traded_values, 1);
                values
            }
            Offer::Vote(vote) => {
                let votes = b.and(self.read(vote, Width::Pred).bits(b), self.mask.bits);
                self.store_i32(votes, self.variables.traded_votes);
                b.resize(self.mask_vector(votes), 32, false)
            }
            Offer::Nothing => b.int(WORDS, 0),
        };
        let wanted = match members.shape.is_uniform() {
            true => members.lane(b, 0),
            false => b.intrinsic(
                "vector.reduce.or",
                &[WORDS],
                Type::I32,
                &[b.select(on, members.vector(b), 0)],
            ),
        };
        let elsewhere = b.and(self.load_i32(self.variables.alive), b.not(self.mask.bits));
        unless(b.eq(b.and(wanted, elsewhere), 0));
        b.call_outlined(
            "offer",
            Type::VOID,
            &[self.frame, self.mask.bits, offer, members.vector(b)],
            |params| {
                for (offset, &value) in [offset_of!(Warp, offered), offset_of!(Warp, members)]
                    .into_iter()
                    .zip(&params[2..])
                {
                    let slot = b.field(params[0], offset);
                    b.store(
                        b.select(
                            self.mask_vector(params[1]),
                            b.freeze(value),
                            b.load(WORDS, slot, 4),
                        ),
                        slot,
                        4,
                    );
                }
                None
            },
        );
    }

    /// Picks up the lanes that stopped before `target`, or starts them all if that is the entry.
    pub(super) fn resume(&self, target: BlockId) {
        let (b, flow) = (self.b, &self.input.analysis.flow[target.index()]);
        let lanes = if flow.others.none() {
            b.i32(lanes::Mask::all(self.input.lanes))
        } else if target.0 == 0 {
            self.lanes_with_threads()
        } else {
            self.load_i32(self.warp_field(offset_of!(Warp, resume_lanes)))
        };
        self.store_i32(lanes, self.variables.running);
        self.store_i32(lanes, self.variables.waiting[target.index()]);
        if flow.wait == Some(Wait::Members) {
            let received = b.load(WORDS, self.warp_field(offset_of!(Warp, received)), 4);
            let votes = b.and(
                lanes::to_bits(b, b.ne(received, 0)),
                self.load_i32(self.warp_field(offset_of!(Warp, arrived))),
            );
            b.store(received, self.variables.traded_values, 1);
            self.store_i32(votes, self.variables.traded_votes);
        }
        b.jump(self.label(target));
    }

    pub(super) fn barrier_result(&self, kind: BarrierKind) -> Option<Value> {
        let counts = match self.input.frame.schedule {
            Schedule::Rounds => self.variables.closed_votes,
            _ => [offset_of!(Warp, true_votes), offset_of!(Warp, false_votes)]
                .map(|it| self.warp_field(it)),
        };
        let [yes, no] = counts.map(|count| self.load_i32(count));
        match kind {
            BarrierKind::Sync | BarrierKind::Arrive => None,
            BarrierKind::Count => Some(yes),
            BarrierKind::All => Some(self.b.eq(no, 0)),
            BarrierKind::Any => Some(self.b.ne(yes, 0)),
        }
    }
}
