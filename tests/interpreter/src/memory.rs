//! The state spaces, and loads, stores and atomics on them. Every access is checked.

use super::integer::number;
use super::{Fault, Values, float};
use anywarp_ptx::ir::{
    Access, Atomic, AtomicOp, FloatMode, FloatOp, FloatType, MemoryOp, MinMax, Program, Space,
    StackOp, Width,
};
use smallvec::smallvec;

/// Allocations and windows lie this far apart, so that a stray address hits nothing.
const REGION_BITS: u32 = 40;
const SHARED_WINDOW: u64 = 0x7f_0001 << REGION_BITS;
const LOCAL_WINDOW: u64 = 0x7f_0002 << REGION_BITS;
const PARAM_WINDOW: u64 = 0x7f_0003 << REGION_BITS;

/// What shared and local memory hold at first: not zero, which a program could rely on by mistake.
pub const UNINITIALISED: u8 = 0xa5;

/// CUDA's limit for one thread.
const MAX_LOCAL_BYTES: usize = 512 * 1024;

/// Global memory.
#[derive(Default)]
pub struct Heap {
    allocations: Vec<Vec<u8>>,
}

impl Heap {
    pub fn allocate(&mut self, contents: Vec<u8>) -> u64 {
        self.allocations.push(contents);
        (self.allocations.len() as u64) << REGION_BITS
    }

    pub fn bytes(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        let index = (address >> REGION_BITS).checked_sub(1)?;
        part(self.allocations.get_mut(index as usize)?, address % (1 << REGION_BITS), length)
    }
}

fn part(memory: &mut [u8], start: u64, length: usize) -> Option<&mut [u8]> {
    memory.get_mut(start as usize..)?.get_mut(..length)
}

/// Everything that one thread can address.
pub struct Spaces<'a> {
    pub program: &'a Program,
    pub heap: &'a mut Heap,
    /// The allocation that holds the const space.
    pub const_base: u64,
    /// The address of each module variable that the program names.
    pub globals: &'a [u64],
    pub params: &'a mut [u8],
    pub shared: &'a mut [u8],
    pub local: &'a mut Vec<u8>,
    /// The offset of each local variable of the running call.
    pub locals: &'a [u32],
}

impl Spaces<'_> {
    pub fn execute(&mut self, op: MemoryOp, src: &[u64]) -> Result<Values, Fault> {
        let local_origin = self.origin(Space::Local);
        Ok(match op {
            MemoryOp::Load(access) => {
                let (space, address) = self.locate(access.space, src[0], access.offset);
                let bytes = self.bytes(space, address, size(access))?;
                bytes.chunks(access.width.bytes() as usize).map(decode).collect()
            }
            MemoryOp::Store(access) => {
                let (space, address) = self.locate(access.space, src[0], access.offset);
                let bytes = self.writable(space, address, size(access))?;
                let elements = bytes.chunks_mut(access.width.bytes() as usize);
                elements.zip(&src[1..]).for_each(|(element, &value)| encode(element, value));
                smallvec![]
            }
            MemoryOp::Atomic(Atomic { op, space, offset, .. }) => {
                let (space, address) = self.locate(space, src[0], offset);
                if space == Space::Local {
                    return Err(Fault::Undefined("an atomic operation on local memory"));
                }
                let bytes = self.writable(space, address, op.width().bytes() as usize)?;
                let old = decode(bytes);
                encode(bytes, updated(op, space, old, &src[1..]));
                smallvec![old]
            }
            // Threads take turns, so memory is sequentially consistent as it is.
            MemoryOp::Fence(..) => smallvec![],
            MemoryOp::GlobalAddress(n) => smallvec![self.globals[n as usize]],
            MemoryOp::LocalAddress(n) => {
                smallvec![local_origin + u64::from(self.locals[n as usize])]
            }
            MemoryOp::Address(space, offset) => smallvec![self.origin(space) + u64::from(offset)],
            MemoryOp::Stack(StackOp::Allocate { align }) => {
                let start = self.local.len().next_multiple_of(align as usize);
                let end = Some(start + src[0] as usize).filter(|&end| end <= MAX_LOCAL_BYTES);
                self.local.resize(end.ok_or(Fault::Trap)?, UNINITIALISED);
                smallvec![local_origin + start as u64]
            }
            MemoryOp::Stack(StackOp::Save) => smallvec![local_origin + self.local.len() as u64],
            MemoryOp::Stack(StackOp::Restore) => {
                self.local.truncate(src[0].wrapping_sub(local_origin) as usize);
                smallvec![]
            }
            MemoryOp::ToGeneric(space) => {
                let offset = Width::B32.sign_extend(src[0].wrapping_sub(self.origin(space)));
                smallvec![self.window(space).wrapping_add_signed(offset)]
            }
            MemoryOp::FromGeneric(space) => {
                smallvec![src[0].wrapping_sub(self.window(space)).wrapping_add(self.origin(space))]
            }
            MemoryOp::IsSpace(space) => {
                let (found, _) = self.locate(Space::Generic, src[0], 0);
                // The ISA puts the parameter window inside the global one.
                let inside = (space, found) == (Space::Global, Space::Param);
                smallvec![(found == space || inside).into()]
            }
        })
    }

    /// The value of `length` bytes at a generic address.
    pub fn read(&mut self, address: u64, length: usize) -> Result<u64, Fault> {
        let (space, address) = self.locate(Space::Generic, address, 0);
        Ok(decode(self.bytes(space, address, length)?))
    }

    /// The C string at a generic address, or its first `limit` bytes.
    pub fn string(&mut self, address: u64, limit: usize) -> Result<Vec<u8>, Fault> {
        let bytes = (address..).take(limit).map(|at| self.read(at, 1).map(|byte| byte as u8));
        bytes.take_while(|byte| *byte != Ok(0)).collect()
    }

    fn origin(&self, space: Space) -> u64 {
        self.program.origin(space).into()
    }

    /// The generic address of the space's first byte.
    fn window(&self, space: Space) -> u64 {
        match space {
            Space::Generic | Space::Global => 0,
            Space::Shared => SHARED_WINDOW,
            Space::Local => LOCAL_WINDOW,
            Space::Param => PARAM_WINDOW,
            Space::Const => self.const_base,
        }
    }

    /// The space that an address falls in, which is never generic, and the offset there.
    fn locate(&self, space: Space, base: u64, offset: i64) -> (Space, u64) {
        let address = base.wrapping_add_signed(offset).wrapping_sub(self.origin(space));
        let address = address & space.address_width().mask();
        if space != Space::Generic {
            return (space, address);
        }
        [Space::Shared, Space::Local, Space::Param, Space::Const]
            .into_iter()
            .map(|space| (space, address.wrapping_sub(self.window(space))))
            .find(|&(_, address)| address <= u32::MAX.into())
            .unwrap_or((Space::Global, address))
    }

    fn bytes(&mut self, space: Space, address: u64, bytes: usize) -> Result<&mut [u8], Fault> {
        if !address.is_multiple_of(bytes as u64) {
            return Err(Fault::Misaligned { space, address, bytes });
        }
        match space {
            Space::Generic | Space::Global => self.heap.bytes(address, bytes),
            Space::Const => self.heap.bytes(self.const_base + address, bytes),
            Space::Shared => part(self.shared, address, bytes),
            Space::Local => part(self.local, address, bytes),
            Space::Param => part(self.params, address, bytes),
        }
        .ok_or(Fault::OutOfBounds { space, address, bytes })
    }

    fn writable(&mut self, space: Space, address: u64, bytes: usize) -> Result<&mut [u8], Fault> {
        match space {
            Space::Const | Space::Param => Err(Fault::ReadOnly(space)),
            _ => self.bytes(space, address, bytes),
        }
    }
}

fn size(access: Access) -> usize {
    access.width.bytes() as usize * usize::from(access.count)
}

fn decode(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |upper, &byte| upper << 8 | u64::from(byte))
}

fn encode(bytes: &mut [u8], value: u64) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
}

/// What an atomic operation leaves in memory.
fn updated(op: AtomicOp, space: Space, old: u64, operands: &[u64]) -> u64 {
    let b = operands[0];
    match op {
        AtomicOp::Add(_) => old.wrapping_add(b),
        AtomicOp::And(_) => old & b,
        AtomicOp::Or(_) => old | b,
        AtomicOp::Xor(_) => old ^ b,
        AtomicOp::Min(ty) => number(ty, old).min(number(ty, b)) as u64,
        AtomicOp::Max(ty) => number(ty, old).max(number(ty, b)) as u64,
        AtomicOp::Increment if old >= b => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > b => b,
        AtomicOp::Decrement => old - 1,
        AtomicOp::Exchange(_) => b,
        AtomicOp::CompareExchange(_) if old == b => operands[1],
        AtomicOp::CompareExchange(_) => old,
        AtomicOp::FloatExtreme { ty, packed, is_max } => {
            let how = MinMax { propagate_nan: false, xorsign_abs: false };
            let op = if is_max { FloatOp::Max(how) } else { FloatOp::Min(how) };
            float::evaluate(op, FloatMode { packed, ..FloatMode::plain(ty) }, &[old, b])
        }
        AtomicOp::FloatAdd { ty, packed } => {
            let ftz = ty == FloatType::F32 && space == Space::Global;
            let mode = FloatMode { packed, ftz, ..FloatMode::plain(ty) };
            float::evaluate(FloatOp::Add, mode, &[old, b])
        }
    }
}
