//! Fatbins and PTX text to a typed, verified IR.

#![forbid(unsafe_code)]

mod error;
pub mod image;
pub mod ir;
pub mod limits;
pub mod link;
mod module;
mod parser;
mod syntax;
pub mod tensor_map;
mod verify;

pub use error::{Error, ErrorKind};
pub use module::{
    Global, LOCK_BYTES, Library, LinkedKernel, Module, Reference, Relocation, Variable,
};
pub use parser::catalogue::instructions;
pub use verify::{exists, verify};
