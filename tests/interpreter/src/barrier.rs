//! A block's barriers. They count whole warps, however few of a warp's lanes are alive.

use super::Fault;
use super::thread::{State, Thread};
use anywarp_ptx::ir::{BarrierKind, ControlOp, Op, WARP_SIZE};

const BARRIER_COUNT: usize = 16;

#[derive(Default)]
pub struct Barriers([Barrier; BARRIER_COUNT]);

#[derive(Clone, Copy, Default)]
struct Barrier {
    arrived_warps: u64,
    /// 0 for every warp that has not exited.
    needed_warps: u64,
    true_votes: u64,
    false_votes: u64,
}

pub fn check_operands(src: &[u64]) -> Result<(), Fault> {
    if src[0] >= BARRIER_COUNT as u64 {
        Err(Fault::Undefined("a barrier's number is above 15"))
    } else if !src[1].is_multiple_of(WARP_SIZE.into()) {
        Err(Fault::Undefined("a barrier's thread count is not a multiple of 32"))
    } else {
        Ok(())
    }
}

fn kind(thread: &Thread) -> Option<BarrierKind> {
    match thread.instruction()?.op {
        Op::Control(ControlOp::Barrier(kind)) => Some(kind),
        _ => None,
    }
}

impl Barriers {
    /// Lets warps arrive, and releases the barriers that are full.
    pub fn resolve(&mut self, threads: &mut [Thread]) {
        let size = WARP_SIZE as usize;
        let is_alive = |warp: &&[Thread]| warp.iter().any(|thread| thread.state != State::Exited);
        let live_warps = threads.chunks(size).filter(is_alive).count() as u64;
        for start in (0..threads.len()).step_by(size) {
            let end = threads.len().min(start + size);
            self.arrive(&mut threads[start..end]);
            for (number, barrier) in self.0.iter_mut().enumerate() {
                let needed =
                    if barrier.needed_warps == 0 { live_warps } else { barrier.needed_warps };
                if barrier.arrived_warps > 0 && barrier.arrived_warps >= needed {
                    std::mem::take(barrier).release(number, threads);
                }
            }
        }
    }

    /// A warp arrives once all its live lanes wait for the same barrier.
    fn arrive(&mut self, warp: &mut [Thread]) {
        let mut awaited =
            warp.iter().filter(|thread| thread.state != State::Exited).map(|thread| {
                (thread.state == State::Waiting && kind(thread).is_some())
                    .then(|| thread.sources()[0])
            });
        let Some(Some(number)) = awaited.next() else { return };
        if !awaited.all(|other| other == Some(number)) {
            return;
        }
        let barrier = &mut self.0[number as usize];
        barrier.arrived_warps += 1;
        for thread in warp.iter_mut().filter(|thread| thread.state != State::Exited) {
            let src = thread.sources();
            barrier.needed_warps = src[1] / u64::from(WARP_SIZE);
            barrier.true_votes += u64::from(src.get(2) == Some(&1));
            barrier.false_votes += u64::from(src.get(2) == Some(&0));
            match kind(thread) {
                Some(BarrierKind::Arrive) => thread.complete(&[]),
                _ => thread.state = State::AtBarrier(number as usize),
            }
        }
    }
}

impl Barrier {
    fn release(self, number: usize, threads: &mut [Thread]) {
        for thread in threads.iter_mut().filter(|thread| thread.state == State::AtBarrier(number)) {
            match kind(thread) {
                Some(BarrierKind::Count) => thread.complete(&[self.true_votes]),
                Some(BarrierKind::All) => thread.complete(&[(self.false_votes == 0).into()]),
                Some(BarrierKind::Any) => thread.complete(&[(self.true_votes != 0).into()]),
                _ => thread.complete(&[]),
            }
        }
    }
}
