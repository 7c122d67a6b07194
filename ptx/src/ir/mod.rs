//! The typed IR that the parser produces and that the interpreter and the compiler consume.
//!
//! It is PTX with the shorthand spelled out. A register is a bag of bits of one [`Width`] and may
//! be assigned many times; one that was never assigned reads as zero. Every operand has exactly
//! the width that its operation's [`Signature`] gives, so implicit widening is an explicit
//! conversion here. Guards are branches, and compound instructions (`mad`, `set`, `slct`, `sad`,
//! `brx.idx`, indirect calls) are sequences of simpler ones.

mod bytes;
mod calls;
mod cluster;
mod control;
mod convert;
mod float;
mod integer;
mod matrix;
mod memory;
mod types;
mod warp;

pub use cluster::*;
pub use control::*;
pub use convert::*;
pub use float::*;
pub use integer::*;
pub use matrix::*;
pub use memory::*;
pub use types::*;
pub use warp::*;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The origin of local, const and parameter addresses: a multiple of any variable's alignment.
pub const PRIVATE_ORIGIN: u32 = 1 << 23;

/// One kernel and every function that it reaches: the unit of compilation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The kernel comes first. It has no `params`: it loads them from [`Space::Param`].
    pub functions: Vec<Function>,
    /// Where each kernel parameter lies in [`Space::Param`].
    pub params: Vec<Param>,
    /// How many module variables [`MemoryOp::GlobalAddress`] can name.
    pub global_count: u32,
    /// The size of the statically sized shared variables, which come first.
    pub static_shared_bytes: u32,
    /// Where the launch's dynamic shared memory starts.
    pub dynamic_shared_offset: u32,
    /// The greatest alignment of a shared variable, and of a parameter.
    pub shared_align: u32,
    pub param_align: u32,
    /// From `.maxntid`: the most threads that a block may have.
    pub max_threads: Option<u32>,
    /// From `.reqntid`: the only block shape allowed.
    pub required_block: Option<[u32; 3]>,
}

impl Program {
    pub fn kernel(&self) -> &Function {
        &self.functions[0]
    }

    /// The address of a space's first byte. It is not 0, as it is not on NVIDIA's GPUs: programs
    /// walk a pointer down until it is below an array, and take 0 for null.
    pub fn origin(&self, space: Space) -> u32 {
        match space {
            Space::Generic | Space::Global => 0,
            // This is the H100's, and small enough for programs that keep such an address in 16 bits.
            Space::Shared => self.shared_align.max(1024),
            Space::Local | Space::Const | Space::Param => PRIVATE_ORIGIN,
        }
    }

    /// The size of the kernel's parameter block.
    pub fn param_bytes(&self) -> u32 {
        self.params.last().map_or(0, |param| param.offset + param.size)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Param {
    pub offset: u32,
    pub size: u32,
}

/// A kernel or device function.
///
/// Arguments and results travel in registers. A device function's `.param` variable is a
/// [`LocalVariable`] that is copied to or from registers at the call, the entry and the return:
/// 8 bytes at a time, then 4, 2 and 1 for what is left.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// The width of each register, indexed by [`Reg`].
    pub registers: Vec<Width>,
    /// The registers that hold the arguments on entry.
    pub params: Vec<Reg>,
    /// The registers whose values [`Terminator::Return`] hands back.
    pub results: Vec<Reg>,
    pub locals: Vec<LocalVariable>,
    /// Execution starts at the first block.
    pub blocks: Vec<Block>,
}

impl Function {
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }
}

/// Memory in [`Space::Local`], private to one thread's call of one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalVariable {
    pub size: u32,
    pub align: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub instructions: Vec<Instruction>,
    pub terminator: Terminator,
}

/// All sources are read before any destination is written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    pub op: Op,
    pub dst: SmallVec<[Reg; 4]>,
    pub src: SmallVec<[Operand; 3]>,
    #[serde(skip)]
    pub position: Position,
}

/// A place in the PTX text, counted from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlockId(pub u32);

impl BlockId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operand {
    Reg(Reg),
    /// A bit pattern, zero above the operand's width.
    Imm(u64),
}

impl Operand {
    pub fn reg(self) -> Option<Reg> {
        match self {
            Self::Reg(reg) => Some(reg),
            Self::Imm(_) => None,
        }
    }

    pub fn imm(self) -> Option<u64> {
        match self {
            Self::Reg(_) => None,
            Self::Imm(bits) => Some(bits),
        }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

/// An operation, by instruction family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    Integer(IntegerOp, IntType),
    Float(FloatOp, FloatMode),
    Convert(ConvertOp),
    Memory(MemoryOp),
    Warp(WarpOp),
    Matrix(MatrixOp),
    Control(ControlOp),
    /// Calls `Program::functions[_]`. The operands match the callee's `params` and `results`.
    Call(u32),
}

impl Op {
    /// The widths of the operands; `None` for a call, where the callee decides.
    pub fn signature(self) -> Option<Signature> {
        Some(match self {
            Self::Integer(op, ty) => op.signature(ty),
            Self::Float(op, mode) => op.signature(mode),
            Self::Convert(op) => op.signature(),
            Self::Memory(op) => op.signature(),
            Self::Warp(op) => op.signature(),
            Self::Matrix(op) => op.signature(),
            Self::Control(op) => op.signature(),
            Self::Call(_) => return None,
        })
    }

    /// Whether the results depend on the operands alone, and nothing else happens.
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Self::Integer(..) | Self::Float(..) | Self::Convert(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub dst: SmallVec<[Width; 8]>,
    pub src: SmallVec<[Width; 16]>,
}

impl Signature {
    #[inline(always)]
    pub fn new(dst: &[Width], src: &[Width]) -> Self {
        Self { dst: SmallVec::from_slice(dst), src: SmallVec::from_slice(src) }
    }
}
