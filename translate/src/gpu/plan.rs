//! Chooses whether a kernel's threads can run in plain lock step.

use super::scheduler::COUNTED_BARRIER_BYTES;
use super::{callees, failures, neighbours, polling, starvation, yielding};
use crate::analysis::lock_step::{self, Meetings};
use crate::analysis::waiting::{Request, Wait};
use crate::ir::{Body, ControlOp, Op, WARP_SIZE};
use crate::passes::{self, Pass, ssa, structure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The hardware's own handling of branches is exact.
    LockStep,
    /// It is exact but for some stretches that end at barriers. Lanes yield there in loops that
    /// poll, and if it `trades` also at warp operations.
    YieldingInRegions { trades: bool },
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
    /// The most threads that run in lock step.
    pub wave_lanes: u32,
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
        limits: Limits,
        choose: impl FnOnce(&Body) -> Form,
    ) -> Self {
        let Limits { barrier, spill_threshold, .. } = limits;
        kernel.run_if(Pass::Neighbours, neighbours::keep_order);
        // Where all threads must reach each barrier, none can poll or exit behind the others' backs.
        let has_regions = barrier == Barrier::Waves;
        if has_regions {
            kernel.run_if(Pass::Sleeps, polling::drop_sleeps);
        }
        let watches = kernel.run_if(Pass::Starvation, starvation::watch);
        if watches {
            kernel.run(Pass::Ssa, ssa::construct);
        }
        let fails = kernel.run_if(Pass::MergeFailures, failures::merge);
        if fails {
            kernel.run(Pass::Ssa, ssa::construct);
            passes::optimise(kernel);
        }
        let fails = callees::merge_failures(kernel) || fails;
        let mut arranged = kernel.clone();
        structure::arrange(&mut arranged);
        let requests = || arranged.instructions().filter_map(Request::of);
        let barriers = requests().any(|it| matches!(it, Request::Barrier { .. }));
        let counted_barriers = requests().any(Request::is_counted_barrier);
        let barrier_votes =
            requests().any(|it| matches!(it, Request::Barrier { vote: Some(_), .. }));
        let waits = counted_barriers || requests().any(|it| it == Request::Yield);
        let prints = arranged.all_instructions().any(|it| it.op == Op::Control(ControlOp::Printf));
        let reports = fails || waits || prints;

        let mut warps = Meetings { barriers: !counted_barriers, scattered: Vec::new() };
        if threads > 1 && !counted_barriers && (has_regions || !waits) {
            warps = lock_step::meetings(&arranged, WARP_SIZE);
        }
        let may_part = waits || !warps.scattered.is_empty();
        let is_possible = warps.barriers && (has_regions || !may_part);
        let mut form = if is_possible { choose(&arranged) } else { Form::Yielding };
        if form == Form::LockStep && may_part {
            form = yielding::confine(&mut arranged, warps.scattered, threads, limits);
            if form != Form::Yielding && waits {
                arranged.run(Pass::StopChecks, polling::stop_checks);
                passes::optimise(&mut arranged);
            }
        }
        if matches!(form, Form::Yielding | Form::YieldingAtBarriers) {
            let yields = |wait| form == Form::Yielding || wait == Wait::Barrier;
            yielding::rebuild(&mut arranged, yields, spill_threshold);
        }
        if form != Form::LockStep || may_part {
            *kernel = arranged;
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
