//! Addresses, loads, stores, atomics and fences.

use super::{FloatType, IntType, Signature, Space, Width};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MemoryOp {
    /// `values... = [address]`.
    Load(Access),
    /// `[address] = values...`; the address is the first source.
    Store(Access),
    /// `old = [address]`, with the address and then the operation's operands as sources. `red` is
    /// this with an unused result.
    Atomic(Atomic),
    Fence(Ordering, Scope),
    /// The global address of the program's n-th [`crate::Global`].
    GlobalAddress(u32),
    /// The local address of `Function::locals[_]`.
    LocalAddress(u32),
    /// The address that lies so many bytes past the space's [origin](super::Program::origin).
    Address(Space, u32),
    /// `cvta`. A global address is a generic one as it stands, so the space is never global.
    ToGeneric(Space),
    /// `cvta.to`; never global either.
    FromGeneric(Space),
    /// `isspacep`.
    IsSpace(Space),
    Stack(StackOp),
}

/// The thread's stack, in [`Space::Local`]. A function's return frees what it has allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StackOp {
    /// `address = alloca(bytes)`. It traps if there is no room.
    Allocate {
        align: u32,
    },
    Save,
    /// Frees what was allocated since the `Save` that gave its operand.
    Restore,
}

/// `count` consecutive values at the address operand plus `offset`. The sum wraps at the width
/// of the space's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub space: Space,
    pub offset: i64,
    pub width: Width,
    pub count: u8,
    pub consistency: Consistency,
}

impl Access {
    pub fn weak(space: Space, offset: i64, width: Width, count: u8) -> Self {
        Self { space, offset, width, count, consistency: Consistency::Weak }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Consistency {
    Weak,
    /// `.nc`: nothing writes this memory while the kernel runs.
    ReadOnly,
    /// `.cg` and `.wt`: weak, but past a multiprocessor's own cache. PTX calls that a hint, but
    /// between fences it shows programs what other blocks have stored.
    Uncached,
    /// The store of a `cp.async`: weak, and it may happen as late as the thread's next
    /// [`ControlOp::AwaitCopies`](super::ControlOp::AwaitCopies).
    Asynchronous,
    Volatile,
    Atomic(Ordering, Scope),
}

impl Consistency {
    /// Whether each such access must happen, since other threads may take part in it.
    pub fn is_strong(self) -> bool {
        matches!(self, Self::Volatile | Self::Atomic(..))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ordering {
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
    Sequential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scope {
    Block,
    Device,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Atomic {
    pub op: AtomicOp,
    pub space: Space,
    pub offset: i64,
    pub ordering: Ordering,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AtomicOp {
    Add(Width),
    And(Width),
    Or(Width),
    Xor(Width),
    Min(IntType),
    Max(IntType),
    /// `atom.inc.u32`.
    Increment,
    /// `atom.dec.u32`.
    Decrement,
    Exchange(Width),
    /// The operands are the expected value, then the new one.
    CompareExchange(Width),
    /// Rounds to nearest. f32 flushes subnormals in global memory and keeps them in shared memory.
    FloatAdd {
        ty: FloatType,
        packed: bool,
    },
    /// As `min` or `max`, on 16-bit floats.
    FloatExtreme {
        ty: FloatType,
        packed: bool,
        is_max: bool,
    },
}

impl AtomicOp {
    pub fn width(self) -> Width {
        match self {
            Self::Add(w)
            | Self::And(w)
            | Self::Or(w)
            | Self::Xor(w)
            | Self::Exchange(w)
            | Self::CompareExchange(w) => w,
            Self::Min(ty) | Self::Max(ty) => ty.width,
            Self::Increment | Self::Decrement | Self::FloatAdd { packed: true, .. } => Width::B32,
            Self::FloatExtreme { packed: true, .. } => Width::B32,
            Self::FloatAdd { ty, .. } | Self::FloatExtreme { ty, .. } => ty.width(),
        }
    }
}

impl MemoryOp {
    pub fn signature(self) -> Signature {
        use Width::{B32, B64, Pred};
        match self {
            Self::Load(access) => Signature {
                dst: smallvec![access.width; access.count.into()],
                src: smallvec![access.space.address_width()],
            },
            Self::Store(access) => {
                let mut signature = Signature::new(&[], &[access.space.address_width()]);
                signature.src.extend((0..access.count).map(|_| access.width));
                signature
            }
            Self::Atomic(Atomic { op, space, .. }) => {
                let (address, w) = (space.address_width(), op.width());
                match op {
                    AtomicOp::CompareExchange(_) => Signature::new(&[w], &[address, w, w]),
                    _ => Signature::new(&[w], &[address, w]),
                }
            }
            Self::Fence(..) => Signature::new(&[], &[]),
            Self::GlobalAddress(_) => Signature::new(&[B64], &[]),
            Self::LocalAddress(_) | Self::Address(..) | Self::Stack(StackOp::Save) => {
                Signature::new(&[B32], &[])
            }
            Self::Stack(StackOp::Allocate { .. }) => Signature::new(&[B32], &[B32]),
            Self::Stack(StackOp::Restore) => Signature::new(&[], &[B32]),
            Self::ToGeneric(_) => Signature::new(&[B64], &[B32]),
            Self::FromGeneric(_) => Signature::new(&[B32], &[B64]),
            Self::IsSpace(_) => Signature::new(&[Pred], &[B64]),
        }
    }
}
