//! The middle end's operations: PTX's, with another kind of call, and its own, which no parser can produce.

use super::tile::TileOp;
use super::{
    ControlOp, ConvertOp, FloatMode, FloatOp, IntType, IntegerOp, MatrixOp, MatrixType, MemoryOp,
    Reduction, Signature, Space, Special, WarpOp, Width,
};
use anywarp_contract::fault;
use anywarp_ptx::ir as ptx;
use smallvec::smallvec;
use std::iter::repeat_n;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Integer(IntegerOp, IntType),
    Float(FloatOp, FloatMode),
    Convert(ConvertOp),
    Memory(MemoryOp),
    /// Only until `warp_primitives` has spelled it as [`Op::Lanes`].
    Warp(WarpOp),
    Matrix(MatrixOp),
    Control(ControlOp),
    Call(CallOp),
    Lanes(LaneOp),
    Scheduling(SchedulingOp),
    Fault(FaultOp),
    Unit(UnitOp),
    Intel(IntelOp),
    Tile(TileOp),
    /// The address at which the warp's part of a space starts, where all memory is flat.
    SpaceBase(Space),
}

/// `passes::inline::calls` describes how results come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallOp {
    /// `call(wide..., narrow...)` runs one of [`super::Body::callees`] with so many arguments of 64
    /// and of 32 bits. It never waits, but if it `polls` it may see what another thread has just written.
    Call { callee: u32, wide: u8, narrow: u8, polls: bool },
    /// `hand_over(wide..., narrow...)` leaves the thread to `cpu::stragglers`, and comes before an exit.
    HandOver { wide: u8, narrow: u8 },
    /// In a callee. A target may have found that all lanes of each call pass the same.
    Parameter { index: u8, width: Width, is_uniform: bool },
}

/// The operations across a warp's lanes that every target implements. Those that take `members`
/// first wait for the lanes of that mask which have not exited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaneOp {
    /// `theirs = read(value, lane, members)`, of a lane from 0 to 31.
    Read,
    /// `theirs = read(value, lane)`, where the warp is known to be converged.
    ReadConverged,
    /// `lanes = ballot(predicate, members)`. The result may name lanes that are not members.
    Ballot,
    /// `sync(members)`, which also orders their memory accesses.
    Sync,
    /// Orders the memory accesses of a warp that is known to be converged.
    SyncConverged,
    ActiveMask,
    /// `total = reduce(value)`, over a converged warp.
    Reduce(Reduction),
    /// The same over the lanes up to each lane, and that lane itself.
    Scan(Reduction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchedulingOp {
    /// Lets other threads run now and then: the thread may be spinning on what they write.
    Yield,
    /// Always lets the block's other warps run first.
    YieldToWarps,
    /// `(state, received, votes, leaves) = schedule(state, offer, selector, group)`: one step of a
    /// GPU's scheduler, at the top of a yield loop.
    Schedule,
    /// Ends a trip of a yield loop, so that no lane goes back to the top ahead of the others.
    Reconverge,
    /// Ends a batch of loads, which a GPU's back end must not mix with what follows.
    LoadsIssued,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultOp {
    /// Says why the trap that ends its block is reached.
    Cause(TrapCause),
    /// `report(bits)` tells the host of a trap with those bits of [`fault`]. The thread goes on.
    Report,
    /// How often a thread may poll in vain before it looks at [`Self::UnstartedBlocks`].
    PollLimit,
    /// How many of the grid's blocks have yet to start.
    UnstartedBlocks,
    /// Whether some thread has failed, or the host wants waiting threads to end.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TrapCause {
    StackOverflow,
    /// An indirect call of something that is not one of the module's functions.
    ForeignFunction,
    /// A bad handle of a texture or a surface, or a place outside a surface.
    Image {
        is_outside: bool,
    },
}

impl TrapCause {
    pub fn fault_bit(self) -> u32 {
        match self {
            Self::StackOverflow => fault::STACK_OVERFLOW,
            Self::ForeignFunction => fault::FOREIGN_FUNCTION,
            Self::Image { is_outside: false } => fault::BAD_HANDLE,
            Self::Image { is_outside: true } => fault::OUTSIDE_SURFACE,
        }
    }
}

/// A step on a GPU's own matrix unit, whose wave may have more lanes than a warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnitOp {
    /// The lane's number in its wave.
    Lane,
    /// `read(value, lane)`, from any lane of the wave.
    Read,
    /// `exchange(value)`, with the lane whose number differs in these of its low five bits.
    Exchange(u8),
    /// `word = join(low, high)`, as a vector, so that each half can be loaded into its place.
    Join,
    /// `pin(value)` does nothing, but the value must have been computed by then.
    Pin,
    /// `same = copy(value)`, made at this point, where the back end cannot see that it is the same.
    Copy,
    /// The back end moves no vector instruction across this.
    EndWindow,
    /// `accumulator... = multiply(a..., b..., accumulator...)`, with so many registers of each.
    Multiply { a: MatrixType, b: MatrixType, factors: u8, accumulator: u8 },
}

/// What only Intel's target has. `intel::dpas` describes the layouts of its matrix unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntelOp {
    /// `(x, y) = exchange(x, y)`: each even lane's `y` changes places with the next lane's `x`.
    Exchange,
    /// `accumulator... = dpas(a..., b..., accumulator...)`, with four registers of each but B.
    Dpas { a: MatrixType, b: MatrixType, b_registers: u8 },
    /// A 0 that the driver's compiler cannot know.
    UnknownZero,
    /// One that it can neither move nor take from an earlier one, so what is computed from it stays
    /// behind it.
    PinnedZero,
}

impl Op {
    /// `None` for a call, which the inliner replaces.
    pub fn from_ptx(op: ptx::Op) -> Option<Self> {
        Some(match op {
            ptx::Op::Integer(op, ty) => Self::Integer(op, ty),
            ptx::Op::Float(op, mode) => Self::Float(op, mode),
            ptx::Op::Convert(op) => Self::Convert(op),
            ptx::Op::Memory(op) => Self::Memory(op),
            ptx::Op::Warp(op) => Self::Warp(op),
            ptx::Op::Matrix(op) => Self::Matrix(op),
            ptx::Op::Control(op) => Self::Control(op),
            ptx::Op::Call(_) => return None,
        })
    }

    /// `None` for an operation of the middle end's own.
    pub fn to_ptx(self) -> Option<ptx::Op> {
        Some(match self {
            Self::Integer(op, ty) => ptx::Op::Integer(op, ty),
            Self::Float(op, mode) => ptx::Op::Float(op, mode),
            Self::Convert(op) => ptx::Op::Convert(op),
            Self::Memory(op) => ptx::Op::Memory(op),
            Self::Warp(op) => ptx::Op::Warp(op),
            Self::Matrix(op) => ptx::Op::Matrix(op),
            Self::Control(op) => ptx::Op::Control(op),
            _ => return None,
        })
    }

    /// The widths of the results and of the operands.
    pub fn signature(self) -> Signature {
        use Width::{B32, B64, Pred};
        match self {
            Self::Integer(op, ty) => op.signature(ty),
            Self::Float(op, mode) => op.signature(mode),
            Self::Convert(op) => op.signature(),
            Self::Memory(op) => op.signature(),
            Self::Warp(op) => op.signature(),
            Self::Matrix(op) => op.signature(),
            Self::Tile(op) => op.signature(),
            Self::Control(op) => op.signature(),
            Self::Call(CallOp::Call { wide, narrow, .. } | CallOp::HandOver { wide, narrow }) => {
                let (wide, narrow) = (repeat_n(B64, wide.into()), repeat_n(B32, narrow.into()));
                Signature { dst: smallvec![], src: wide.chain(narrow).collect() }
            }
            Self::Call(CallOp::Parameter { width, .. }) => Signature::new(&[width], &[]),
            Self::Lanes(LaneOp::Read) => Signature::new(&[B32], &[B32; 3]),
            Self::Lanes(LaneOp::ReadConverged) | Self::Unit(UnitOp::Read) => {
                Signature::new(&[B32], &[B32; 2])
            }
            Self::Lanes(LaneOp::Ballot) => Signature::new(&[B32], &[Pred, B32]),
            Self::Lanes(LaneOp::Sync) => Signature::new(&[], &[B32]),
            Self::Lanes(LaneOp::Reduce(_) | LaneOp::Scan(_)) => Signature::new(&[B32], &[B32]),
            Self::Lanes(LaneOp::ActiveMask)
            | Self::Fault(FaultOp::PollLimit | FaultOp::UnstartedBlocks)
            | Self::Unit(UnitOp::Lane) => Signature::new(&[B32], &[]),
            Self::Unit(UnitOp::Exchange(_) | UnitOp::Copy) => Signature::new(&[B32], &[B32]),
            Self::Unit(UnitOp::EndWindow) => Signature::new(&[], &[]),
            Self::Unit(UnitOp::Pin) => Signature::new(&[], &[B32]),
            Self::Unit(UnitOp::Join) => Signature::new(&[B32], &[Width::B16; 2]),
            Self::Scheduling(SchedulingOp::Schedule) => {
                Signature::new(&[B32, B32, B32, Pred], &[B32; 4])
            }
            Self::Lanes(LaneOp::SyncConverged)
            | Self::Scheduling(_)
            | Self::Fault(FaultOp::Cause(_)) => Signature::new(&[], &[]),
            Self::Fault(FaultOp::Stopped) => Signature::new(&[Pred], &[]),
            Self::Fault(FaultOp::Report) => Signature::new(&[], &[B64]),
            Self::Unit(UnitOp::Multiply { factors, accumulator, .. }) => Signature {
                dst: smallvec![B32; accumulator.into()],
                src: smallvec![B32; usize::from(2 * factors + accumulator)],
            },
            Self::Intel(IntelOp::UnknownZero | IntelOp::PinnedZero) => Signature::new(&[B32], &[]),
            Self::Intel(IntelOp::Exchange) => Signature::new(&[B32; 2], &[B32; 2]),
            Self::Intel(IntelOp::Dpas { b_registers, .. }) => Signature {
                dst: smallvec![B32; 4],
                src: smallvec![B32; 8 + usize::from(b_registers)],
            },
            Self::SpaceBase(_) => Signature::new(&[B64], &[]),
        }
    }

    /// Whether the results depend on the operands alone, and nothing else happens.
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Self::Integer(..) | Self::Float(..) | Self::Convert(_))
    }

    /// Whether the same operands give one thread the same results, wherever it is in the kernel.
    pub fn is_repeatable(self) -> bool {
        match self {
            Self::Memory(MemoryOp::Load(access)) => {
                matches!(access.space, Space::Param | Space::Const)
            }
            Self::Memory(MemoryOp::Store(_) | MemoryOp::Atomic(_) | MemoryOp::Fence(..)) => false,
            Self::Memory(_) | Self::SpaceBase(_) => true,
            Self::Call(_) => !self.is_call(),
            Self::Unit(UnitOp::Lane) | Self::Fault(FaultOp::PollLimit) => true,
            Self::Control(ControlOp::Special(special)) => {
                !matches!(special, Special::Clock | Special::Timer)
            }
            op => op.is_arithmetic(),
        }
    }

    /// Whether it must run even if nothing uses its results.
    pub fn has_effects(self) -> bool {
        match self {
            Self::Memory(MemoryOp::Load(access)) => access.consistency.is_strong(),
            Self::Memory(op) => {
                matches!(op, MemoryOp::Store(_) | MemoryOp::Atomic(_) | MemoryOp::Fence(..))
            }
            Self::Control(op) => !matches!(op, ControlOp::Special(_)),
            Self::Call(_) => self.is_call(),
            // Other lanes may be waiting for this one.
            Self::Lanes(op) => op != LaneOp::ActiveMask,
            Self::Warp(_) | Self::Scheduling(_) => true,
            // The warp has met before these.
            Self::Matrix(op) => matches!(op, MatrixOp::Store(_)),
            Self::Tile(op) => !matches!(op, TileOp::Get { .. }),
            Self::Fault(op) => matches!(op, FaultOp::Cause(_) | FaultOp::Report),
            Self::Integer(..) | Self::Float(..) | Self::Convert(_) => false,
            Self::Unit(op) => matches!(op, UnitOp::Pin | UnitOp::EndWindow),
            Self::Intel(_) | Self::SpaceBase(_) => false,
        }
    }

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call(CallOp::Call { .. } | CallOp::HandOver { .. }))
    }

    pub fn is_barrier(self) -> bool {
        matches!(self, Self::Control(ControlOp::Barrier(_)))
    }

    /// Whether it gives its first operand as the lane that its second names has it.
    pub fn reads_lane(self) -> bool {
        matches!(self, Self::Lanes(LaneOp::Read | LaneOp::ReadConverged))
    }

    /// Whether threads that pass it see each other's earlier accesses.
    pub fn orders_memory(self) -> bool {
        self.is_barrier() || matches!(self, Self::Lanes(LaneOp::Sync | LaneOp::SyncConverged))
    }

    /// Whether it tells the host that the launch has failed.
    pub fn reports_failure(self) -> bool {
        matches!(self, Self::Control(ControlOp::AssertFail) | Self::Fault(FaultOp::Report))
    }
}
