//! What a pass can promise about the IR, and the check of the operations that it has removed.

use super::Checked;
use crate::ir::{
    Body, ControlOp, FaultOp, IntegerOp, MemoryOp, Op, SchedulingOp, Special, Terminator,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    /// Each register is defined once, and that definition dominates its uses.
    SingleAssignment,
    /// Every block is reachable, and an edge leads backwards only to the header of its loop.
    Ordered,
    /// A loop's header has one edge from outside the loop, and one from its latch.
    SimpleLoops,
    /// A value leaves a loop only through a phi.
    ClosedLoops,
    /// An instruction that may wait starts a block, to which its only predecessor jumps.
    IsolatedWaits,
    /// PTX's warp instructions have become `LaneOp`s.
    LanePrimitives,
    /// No thread id is read, and a block size only by a general form.
    KnownBlockShape,
    /// No operation may still become part of an fma.
    Contracted,
    /// The local variables are one frame, which is addressed by offsets.
    OneFrame,
    /// An address in a space is a plain offset.
    SpaceOffsets,
    /// Generic addresses are computed from `SpaceBase`, and no product widens.
    FlatMemory,
    /// A trap is a report and an exit.
    NoTraps,
    /// Barriers and yields have become requests to the scheduler.
    Scheduled,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Invariants(u32);

impl Invariants {
    pub fn contains(self, invariant: Invariant) -> bool {
        self.0 & 1 << invariant as u32 != 0
    }

    pub fn with(self, added: &[Invariant]) -> Self {
        Self(added.iter().fold(self.0, |set, &it| set | 1 << it as u32))
    }

    pub fn without(self, removed: &[Invariant]) -> Self {
        Self(self.0 & !Self::default().with(removed).0)
    }
}

/// The invariant under which this operation no longer occurs.
fn removed_by(op: Op) -> Option<Invariant> {
    Some(match op {
        Op::Warp(_) => Invariant::LanePrimitives,
        Op::Control(ControlOp::Special(Special::ThreadId(_))) => Invariant::KnownBlockShape,
        Op::Float(_, mode) if mode.contracts => Invariant::Contracted,
        Op::Memory(MemoryOp::LocalAddress(_)) => Invariant::OneFrame,
        Op::Memory(MemoryOp::Address(..)) => Invariant::SpaceOffsets,
        Op::Memory(MemoryOp::ToGeneric(_) | MemoryOp::FromGeneric(_))
        | Op::Integer(IntegerOp::MulWide, _) => Invariant::FlatMemory,
        Op::Fault(FaultOp::Cause(_)) => Invariant::NoTraps,
        Op::Control(ControlOp::Barrier(_))
        | Op::Scheduling(SchedulingOp::Yield | SchedulingOp::YieldToWarps) => Invariant::Scheduled,
        _ => return None,
    })
}

pub fn check_removed(kernel: &Body) -> Checked {
    let holds = |invariant| kernel.invariants.contains(invariant);
    ensure!(
        !holds(Invariant::OneFrame) || kernel.locals.len() <= 1,
        "there are several local variables in spite of OneFrame"
    );
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        for instruction in &block.instructions {
            if let Some(invariant) = removed_by(instruction.op).filter(|&it| holds(it)) {
                return Err(format!(
                    "b{}: `{instruction}` is there in spite of {invariant:?}",
                    id.0
                ));
            }
        }
        ensure!(
            !holds(Invariant::NoTraps) || block.terminator != Terminator::Trap,
            "b{}: it traps in spite of NoTraps",
            id.0
        );
    }
    Ok(())
}
