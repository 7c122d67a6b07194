//! Control flow, block barriers, special registers and calls to the host.

use super::{BlockId, ClusterOp, Operand, Signature, Space, Width};
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Terminator {
    Jump(BlockId),
    Branch {
        condition: Operand,
        if_true: BlockId,
        if_false: BlockId,
    },
    /// In the kernel itself, the same as `Exit`.
    Return,
    Exit,
    /// Ends the whole launch with an error.
    Trap,
}

impl Terminator {
    pub fn successors(self) -> SmallVec<[BlockId; 2]> {
        match self {
            Self::Jump(target) => smallvec![target],
            Self::Branch { if_true, if_false, .. } => smallvec![if_true, if_false],
            Self::Return | Self::Exit | Self::Trap => smallvec![],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ControlOp {
    Special(Special),
    /// `bar` and `barrier`. The sources are the barrier's number, the thread count (0 for every
    /// thread that has not exited) and, for a reduction, the predicate.
    Barrier(BarrierKind),
    Cluster(ClusterOp),
    /// `nanosleep`.
    Sleep,
    /// `cp.async.wait_group` and `wait_all`. All of the thread's copies are complete after it.
    AwaitCopies,
    /// `count = vprintf(format, arguments)`, both generic addresses.
    Printf,
    /// `__assertfail(message, file, line, function)`. The thread ends, and the launch fails.
    AssertFail,
    /// `check(address)`, which no PTX gives. The launch fails if the access would be invalid.
    Check {
        site: u32,
        space: Space,
        bytes: u8,
    },
    /// Stands before the trap for a bad handle of a texture or a surface, or for a place outside one.
    ImageFault {
        is_outside: bool,
    },
    /// Stands before the trap for an indirect call of something that is not one of the module's
    /// functions.
    ForeignCall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BarrierKind {
    Sync,
    Arrive,
    Count,
    All,
    Any,
}

/// A special register; the number is the axis. `%lanemask_*` and the like are arithmetic on these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Special {
    ThreadId(u8),
    BlockSize(u8),
    BlockId(u8),
    GridSize(u8),
    LaneId,
    /// The warp's index in its block.
    WarpId,
    MultiprocessorId,
    MultiprocessorCount,
    DynamicSharedBytes,
    /// `%clock64`.
    Clock,
    /// `%globaltimer`, in nanoseconds.
    Timer,
    /// `%gridid`.
    LaunchId,
}

impl Special {
    pub fn width(self) -> Width {
        match self {
            Self::Clock | Self::Timer | Self::LaunchId => Width::B64,
            _ => Width::B32,
        }
    }
}

impl ControlOp {
    pub fn signature(self) -> Signature {
        use Width::{B32, B64, Pred};
        match self {
            Self::Special(special) => Signature::new(&[special.width()], &[]),
            Self::Barrier(BarrierKind::Sync | BarrierKind::Arrive) => {
                Signature::new(&[], &[B32, B32])
            }
            Self::Barrier(BarrierKind::Count) => Signature::new(&[B32], &[B32, B32, Pred]),
            Self::Barrier(BarrierKind::All | BarrierKind::Any) => {
                Signature::new(&[Pred], &[B32, B32, Pred])
            }
            Self::ImageFault { .. } => Signature::new(&[], &[]),
            Self::Cluster(op) => op.signature(),
            Self::Sleep => Signature::new(&[], &[B32]),
            Self::Check { space, .. } => Signature::new(&[], &[space.address_width()]),
            Self::AwaitCopies | Self::ForeignCall => Signature::new(&[], &[]),
            Self::Printf => Signature::new(&[B32], &[B64, B64]),
            Self::AssertFail => Signature::new(&[], &[B64, B64, B32, B64]),
        }
    }
}
