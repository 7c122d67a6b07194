//! Chooses whether a kernel's threads can run in plain lock step.

use super::scheduler::COUNTED_BARRIER_BYTES;
use super::{failures, starvation, yielding};
use crate::analysis::lock_step;
use crate::analysis::waiting::{Request, Wait};
use crate::ir::{Body, ControlOp, Op, WARP_SIZE};
use crate::passes::{self, Pass, ssa, structure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The hardware's own handling of branches is exact.
    LockStep,
    /// It is exact from one barrier to the next, and lanes yield at each.
    YieldingAtBarriers,
    /// Lanes yield wherever they may have to wait for others.
    Yielding,
}

/// What the hardware's barrier needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Barrier {
    /// Each wave that has not ended reaches some barrier.
    Waves,
    /// Every thread reaches the same one.
    Threads,
}

/// What the plan must know of a kind of GPU.
#[derive(Clone, Copy)]
pub struct Limits {
    pub barrier: Barrier,
    /// Values are spilled if the waits times the square of the slots, which compile time follows,
    /// are more than this.
    pub spill_threshold: usize,
}

pub struct Plan {
    pub threads: u32,
    pub form: Form,
    pub barriers: bool,
    /// The whole block makes each trip of the yield loop together.
    pub rounds: bool,
    /// Some barrier has a thread count, so all of them are kept in memory.
    pub counted_barriers: bool,
    /// Some barrier is a reduction.
    pub barrier_votes: bool,
    /// Threads may poll for each other, and must notice when one has failed.
    pub waits: bool,
    /// Blocks count themselves, for [`starvation`].
    pub watches: bool,
    pub reports: bool,
}

impl Plan {
    /// Also brings the kernel into the form that the plan needs. If warps can run in lock step,
    /// `choose` is asked for the form, with the kernel as [`lock_step`] wants it.
    pub fn make(
        kernel: &mut Body,
        threads: u32,
        Limits { barrier, spill_threshold }: Limits,
        choose: impl FnOnce(&Body) -> Form,
    ) -> Self {
        let watches = kernel.run_if(Pass::Starvation, starvation::watch);
        if watches {
            kernel.run(Pass::Ssa, ssa::construct);
        }
        let fails = kernel.run_if(Pass::MergeFailures, failures::merge);
        if fails {
            kernel.run(Pass::Ssa, ssa::construct);
            passes::optimise(kernel);
        }
        let mut arranged = kernel.clone();
        structure::arrange(&mut arranged);
        let requests = || arranged.instructions().filter_map(Request::of);
        let barriers = requests().any(|it| matches!(it, Request::Barrier { .. }));
        let counted_barriers = requests().any(Request::is_counted_barrier);
        let barrier_votes =
            requests().any(|it| matches!(it, Request::Barrier { vote: Some(_), .. }));
        let waits = counted_barriers || requests().any(|it| it == Request::Yield);
        let prints = arranged.instructions().any(|it| it.op == Op::Control(ControlOp::Printf));
        let reports = fails || waits || prints;

        let warps_meet = || {
            let warps = lock_step::meetings(&arranged, WARP_SIZE);
            threads == 1 || warps.barriers && warps.warp_operations
        };
        let form = if !waits && warps_meet() { choose(&arranged) } else { Form::Yielding };
        if form != Form::LockStep {
            *kernel = arranged;
            let yields = |wait| form == Form::Yielding || wait == Wait::Barrier;
            yielding::rebuild(kernel, yields, spill_threshold);
        }
        let rounds = barrier == Barrier::Threads
            && form != Form::LockStep
            && (barriers || waits)
            && threads > WARP_SIZE;
        Self {
            threads,
            form,
            barriers,
            rounds,
            counted_barriers,
            barrier_votes,
            waits,
            watches,
            reports,
        }
    }

    /// The memory on the chip that barriers need, before shared memory.
    /// It keeps that aligned for any access.
    pub fn barrier_bytes(&self) -> u32 {
        if self.counted_barriers {
            COUNTED_BARRIER_BYTES
        } else {
            16 * u32::from(self.barrier_votes || self.rounds)
        }
    }
}
