//! Why a launch failed.

use anywarp_ptx::ir::{Position, Space};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    pub fault: Fault,
    /// The thread at fault, unless the launch itself was refused.
    pub place: Option<Box<Place>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub function: String,
    /// That of the last instruction that the thread began.
    pub position: Position,
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("invalid launch: {0}")]
    InvalidLaunch(&'static str),
    #[error("trap")]
    Trap,
    #[error("{file}:{line}: {function}: Assertion `{message}` failed")]
    Assert { message: String, file: String, line: u32, function: String },
    #[error("{bytes} bytes at {address:#x} are outside {space:?} memory")]
    OutOfBounds { space: Space, address: u64, bytes: usize },
    #[error("{bytes} bytes at {address:#x} in {space:?} memory are misaligned")]
    Misaligned { space: Space, address: u64, bytes: usize },
    #[error("a write to {0:?} memory")]
    ReadOnly(Space),
    #[error("undefined behaviour: {0}")]
    Undefined(&'static str),
    #[error("calls are nested too deeply")]
    StackOverflow,
    #[error("deadlock: every thread of the block is waiting")]
    Deadlock,
    #[error("the step limit was reached")]
    StepLimit,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(Place { function, position, block, thread }) = self.place.as_deref() {
            write!(f, "{function}, line {}, block {block:?}, thread {thread:?}: ", position.line)?;
        }
        self.fault.fmt(f)
    }
}
