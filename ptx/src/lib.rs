//! Fatbins and PTX text to a typed, verified IR, and the IR's reference interpreter.

#![forbid(unsafe_code)]

pub mod checks;
mod error;
pub mod heap;
pub mod image;
pub mod interpreter;
pub mod ir;
pub mod limits;
pub mod link;
mod module;
mod parser;
mod selectors;
mod syntax;
mod verify;

pub use error::{Error, ErrorKind};
pub use module::{Global, Kernel, Module, Relocation, Variable};
pub use parser::catalogue::instructions;
pub use selectors::{Selection, Selectors};
pub use verify::verify;
