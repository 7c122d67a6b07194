//! A function as a row of steps on places in memory.

use super::forms::Forms;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// So many bytes into one of the function's [`Storage`]s, until those are laid out.
    Stored {
        storage: u32,
        offset: u32,
    },
    Frame(u32),
    Constant(u32),
    /// From the pointer that an access has just fetched.
    Pointed(i32),
}

impl Place {
    pub fn plus(self, bytes: u32) -> Self {
        match self {
            Self::Stored { storage, offset } => Self::Stored { storage, offset: offset + bytes },
            Self::Frame(offset) => Self::Frame(offset + bytes),
            Self::Constant(offset) => Self::Constant(offset + bytes),
            Self::Pointed(offset) => Self::Pointed(offset + bytes as i32),
        }
    }

    pub fn storage(self) -> Option<usize> {
        let Self::Stored { storage, .. } = self else { return None };
        Some(storage as usize)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Storage {
    pub bytes: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An SSA value: all that writes it comes before all that reads it.
    Value,
    /// Written anywhere, but only by steps that name it.
    Variable,
    /// Also reached through pointers, or from the caller.
    Memory,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Integer {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    /// From 32 bits. These two have their operand twice.
    SignExtend,
    ZeroExtend,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Action {
    /// Through the first operand.
    Load {
        bytes: u32,
        offset: i32,
    },
    Store {
        bytes: u32,
        offset: i32,
    },
    /// With a result of 4 or 8 bytes.
    Integer {
        op: Integer,
        bytes: u32,
    },
    Copy {
        bytes: u32,
    },
    /// Gives the operand's address.
    Address,
    /// Runs the routine of one of [`Module::forms`].
    Routine(u32),
    /// Calls one of [`Module::bodies`].
    Call(u32),
    /// Starts a block. They are numbered in their order.
    Label(u32),
    Jump(u32),
    /// Jumps if the operand, a predicate, has this value.
    JumpIf(bool, u32),
    /// Jumps if the two operands, of so many bytes, are equal.
    Case {
        bytes: u32,
        target: u32,
    },
    Return,
    Unreachable,
}

impl Action {
    pub fn target(self) -> Option<u32> {
        match self {
            Self::Jump(target) | Self::JumpIf(_, target) | Self::Case { target, .. } => {
                Some(target)
            }
            _ => None,
        }
    }
}

pub struct Step {
    pub action: Action,
    pub result: Option<Place>,
    pub operands: SmallVec<[Place; 3]>,
}

impl Step {
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.result.into_iter().chain(self.operands.iter().copied())
    }

    pub fn places_mut(&mut self) -> impl Iterator<Item = &mut Place> {
        self.result.iter_mut().chain(&mut self.operands)
    }
}

pub struct Body {
    pub steps: Vec<Step>,
    pub blocks: usize,
    /// Where a caller leaves the arguments, and finds the result.
    pub parameters: Vec<Place>,
    pub result: Place,
    /// Its part of the frame lies above those of its callees, and ends here.
    pub frame_end: u32,
}

#[derive(Default)]
pub struct Module {
    /// Callees come before their callers, so the entry is the last.
    pub bodies: Vec<Body>,
    pub forms: Forms,
    pub constants: Vec<u8>,
}
