//! The scheduler's last step where the whole block makes each trip of the yield loop together.
//!
//! It serves a barrier that every thread must reach, at the same place. So threads that have exited
//! stay in the loop until all have. And as each trip passes that barrier, a warp that polls lets the
//! others run even where warps only take over from each other at barriers.

use super::Emitter;
use super::scheduler::RELAXED;
use super::yielding::State;
use crate::llvm::{AtomicRMWBinOp, Type, Value};

/// Three `u32`s that are used in rotation, so that one barrier a round is enough. From the bottom,
/// each holds the threads at the barrier that vote for and against, and the warps elsewhere.
const TALLIES: u64 = 4;
const LAST_TALLY: u64 = TALLIES + 8;
const COUNT_BITS: u64 = 11;

impl Emitter<'_, '_> {
    /// A variable that says where this round's tally lies.
    pub(super) fn first_round(&self) -> Value {
        let slot = self.b.variable(Type::I32);
        self.b.store(self.b.int(Type::I32, TALLIES), slot, 4);
        slot
    }

    /// Returns what the lane then waits for, its votes, and whether the whole block has exited.
    pub(super) fn end_round(&self, wait: Value, offer: Value, votes: Value) -> [Value; 3] {
        let (b, hardware) = (self.b, self.hardware);
        let is = |wanted: State| b.eq(wait, wanted as u64);
        let gone = b.or(is(State::Exit), is(State::Gone));
        let waits = b.and(is(State::Barrier), u64::from(!self.plan.counted_barriers));
        let count = |predicate| b.lanewise("ctpop", &[hardware.ballot(b.and(waits, predicate))]);
        let elsewhere = b.resize(hardware.any_in_wave(b.not(b.or(gone, waits))), 32, false);
        let against = b.or(b.shl(elsewhere, COUNT_BITS), count(b.eq(offer, 0)));
        let own = b.or(b.shl(against, COUNT_BITS), count(b.ne(offer, 0)));

        let variable = self.round.expect("the plan has rounds");
        let slot = b.load(Type::I32, variable, 4);
        let after = |slot| b.select(b.ne(slot, LAST_TALLY), b.add(slot, 4), TALLIES);
        b.store(after(slot), variable, 4);
        b.when(b.eq(hardware.lane(), 0), || {
            b.read_modify_write(AtomicRMWBinOp::Add, self.on_chip(slot), own, RELAXED);
        });
        hardware.meet_block();
        let tally = b.load(Type::I32, self.on_chip(slot), 4);
        // Every thread has read the last round's by now.
        b.when(b.eq(self.thread(), 0), || {
            b.store(b.i32(0), self.on_chip(after(after(slot))), 4);
        });

        let released = b.and(waits, b.eq(b.lshr(tally, 2 * COUNT_BITS), 0));
        let wait = b.select(released, b.i32(State::Nothing as u32), wait);
        let wait = b.select(gone, b.i32(State::Gone as u32), wait);
        let field = |index: u64| b.and(b.lshr(tally, index * COUNT_BITS), (1 << COUNT_BITS) - 1);
        let votes = b.select(waits, b.or(field(0), b.shl(field(1), 16)), votes);
        [wait, votes, b.eq(tally, 0)]
    }
}
