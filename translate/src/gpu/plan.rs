//! Chooses whether a kernel's threads can run in plain lock step.

use super::scheduler::COUNTED_BARRIER_BYTES;
use super::{divergence, starvation, yielding};
use crate::passes::{self, structure};
use crate::ssa::{Block, Kernel, construct};
use anywarp_contract::fault;
use anywarp_ptx::ir::{BarrierKind, ControlOp, Op, Operand, Terminator, WARP_SIZE, Width};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The hardware's own handling of branches is exact.
    LockStep,
    /// It is exact from one barrier to the next, and lanes pause at each.
    BarrierTurns,
    /// Lanes pause wherever they may have to wait for others.
    Turns,
}

/// What the hardware's barrier needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Barrier {
    /// Each wave that has not ended reaches some barrier.
    Waves,
    /// Every thread reaches the same one.
    Threads,
}

pub struct Plan {
    pub threads: u32,
    pub form: Form,
    pub barriers: bool,
    /// The whole block takes each turn together.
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
    /// `choose` is asked for the form, with the kernel as [`divergence`] wants it.
    pub fn make(
        kernel: &mut Kernel,
        threads: u32,
        barrier: Barrier,
        choose: impl FnOnce(&Kernel) -> Form,
    ) -> Self {
        let watches = starvation::watch(kernel);
        let fails = merge_failures(kernel);
        let mut arranged = kernel.clone();
        structure::arrange(&mut arranged);
        let barriers = || {
            kernel.instructions().filter_map(|instruction| match instruction.op {
                Op::Control(ControlOp::Barrier(kind)) => Some((kind, instruction.src[1])),
                _ => None,
            })
        };
        let counted_barriers =
            barriers().any(|(kind, count)| kind == BarrierKind::Arrive || count != Operand::Imm(0));
        let barrier_votes =
            barriers().any(|(kind, _)| !matches!(kind, BarrierKind::Sync | BarrierKind::Arrive));
        let uses = |op| arranged.instructions().any(|it| it.op == Op::Control(op));
        let waits = counted_barriers || uses(ControlOp::Sleep);
        let reports = fails || waits || uses(ControlOp::Printf);

        let barriers = barriers().next().is_some();

        let warps_meet = || {
            let warps = divergence::analyse(&arranged, WARP_SIZE);
            threads == 1 || warps.barriers && warps.warp_operations
        };
        let form = if !waits && warps_meet() { choose(&arranged) } else { Form::Turns };
        if form != Form::LockStep {
            *kernel = arranged;
            let turns = form == Form::Turns;
            let pause = if turns { structure::may_pause } else { divergence::is_barrier };
            // Some seconds' worth for LLVM, which CUB's usual kernels stay under. Intel's compiler is slower.
            let budget = if barrier == Barrier::Threads { 500_000 } else { 2_000_000 };
            yielding::rebuild(kernel, pause, budget);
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

/// Sends all failed assertions to one block, as the code for a record is long, and spells a trap as
/// an `AssertFail` of its cause alone. Both then exit. Returns whether there is either.
fn merge_failures(kernel: &mut Kernel) -> bool {
    const FAIL: Op = Op::Control(ControlOp::AssertFail);
    let fails = |block: &Block| {
        block.terminator == Terminator::Trap || block.instructions.iter().any(|it| it.op == FAIL)
    };
    let failing: Vec<_> = kernel.ids().filter(|id| fails(&kernel.blocks[id.index()])).collect();
    if failing.is_empty() {
        return false;
    }
    let operands =
        [Width::B64, Width::B64, Width::B32, Width::B64].map(|it| kernel.new_register(it));
    let bits = kernel.new_register(Width::B64);
    let [trap, assertion] = [&[bits.into()][..], &operands.map(Operand::Reg)].map(|operands| {
        let id = kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
        kernel.append_to(id).emit(FAIL, &[], operands);
        id
    });
    for id in failing {
        let instructions = &kernel.blocks[id.index()].instructions;
        let mut target = trap;
        if let Some(index) = instructions.iter().position(|it| it.op == FAIL) {
            let sources = instructions[index].src.clone();
            kernel.split_block(id, index);
            let mut editor = kernel.append_to(id);
            operands.into_iter().zip(sources).for_each(|(reg, value)| editor.assign(reg, value));
            target = assertion;
        } else {
            let mut causes = fault::TRAP;
            kernel.blocks[id.index()].instructions.retain(|instruction| {
                let Op::Control(ControlOp::Cause(cause)) = instruction.op else { return true };
                causes |= crate::fault_bit(cause);
                false
            });
            kernel.append_to(id).assign(bits, Operand::Imm(causes.into()));
        }
        kernel.blocks[id.index()].terminator = Terminator::Jump(target);
    }
    construct::construct(kernel);
    passes::optimise(kernel);
    true
}
