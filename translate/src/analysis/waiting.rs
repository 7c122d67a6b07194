//! Where a thread may have to wait for others, and what it hands over before it does.
//!
//! A target that cannot leave a wait to its hardware suspends the thread there, as a coroutine is
//! suspended. The thread first hands its [`Request`] to a scheduler, and gets the instruction's
//! results when it resumes. [`super::liveness`] says what else must be kept meanwhile.

use crate::ir::{BarrierKind, Block, ControlOp, Instruction, LaneOp, Op, Operand, SchedulingOp};

/// Why lanes may have to stop before an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Always.
    Barrier,
    /// If a lane of the member mask is elsewhere.
    Members,
    /// Now and then.
    Yield,
    /// Always, until the other warps have run. See [`crate::passes::pacing`].
    YieldToWarps,
}

impl Wait {
    pub fn of(op: Op) -> Option<Self> {
        match op {
            Op::Control(ControlOp::Barrier(_)) => Some(Self::Barrier),
            Op::Lanes(LaneOp::Read | LaneOp::Ballot | LaneOp::Sync) => Some(Self::Members),
            Op::Scheduling(SchedulingOp::Yield) => Some(Self::Yield),
            Op::Scheduling(SchedulingOp::YieldToWarps) => Some(Self::YieldToWarps),
            _ => None,
        }
    }

    /// Once waits are isolated, each stands at the start of a block.
    pub fn at_start_of(block: &Block) -> Option<Self> {
        Self::of(block.instructions.first()?.op)
    }
}

/// The operands of an instruction that may wait, by their roles.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Barrier {
        kind: BarrierKind,
        number: Operand,
        /// 0 stands for the whole block.
        threads: Operand,
        /// The predicate of a reduction.
        vote: Option<Operand>,
    },
    Members {
        members: Operand,
        offer: Offer,
    },
    Yield,
}

/// What a lane gives to the other members.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    Nothing,
    /// It gets the value of `lane` in return.
    Value {
        value: Operand,
        lane: Operand,
    },
    Vote(Operand),
}

impl Request {
    pub fn of(Instruction { op, src, .. }: &Instruction) -> Option<Self> {
        let members = |offer| Self::Members { members: src[src.len() - 1], offer };
        Some(match *op {
            Op::Control(ControlOp::Barrier(kind)) => {
                Self::Barrier { kind, number: src[0], threads: src[1], vote: src.get(2).copied() }
            }
            Op::Lanes(LaneOp::Read) => members(Offer::Value { value: src[0], lane: src[1] }),
            Op::Lanes(LaneOp::Ballot) => members(Offer::Vote(src[0])),
            Op::Lanes(LaneOp::Sync) => members(Offer::Nothing),
            op => Wait::of(op).map(|_| Self::Yield)?,
        })
    }

    /// Whether it is a barrier for some number of threads, or one that does not wait.
    pub fn is_counted_barrier(self) -> bool {
        matches!(self, Self::Barrier { kind, threads, .. }
            if kind == BarrierKind::Arrive || threads != Operand::Imm(0))
    }
}
