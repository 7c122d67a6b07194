//! Turns a module into x86 code without LLVM's passes or its code generator.
//!
//! Every value lives in memory. Each distinct kind of instruction is a routine, which LLVM compiles
//! once in a process, and a kernel is a row of calls of those:
//!
//! ```text
//! %c = fadd <32 x float> %a, %b      lea rdi, [c];  lea rsi, [a];  lea rdx, [b];  call routine
//!                                    routine: store (fadd (load rsi), (load rdx)), rdi
//! ```
//!
//! The input is what the optimised form starts from, so the two share all that a kernel means and
//! how it is scheduled. Nothing recurses, so each function has a fixed place in one frame.

mod constants;
mod copies;
mod direct;
mod edges;
mod forms;
mod library;
mod read;
mod routine;
mod slots;
mod steps;
mod stored;
mod views;
mod write;
mod x86;

use super::{Builder, Machine};
use crate::instrument::timers;
use anywarp_contract::{CompileError, CpuLevel};

/// A quarter of a worker's stack.
const MAX_FRAME_BYTES: u32 = 16 << 20;

/// Returns constants and code, and the offset of `entry` in them. That takes one pointer.
pub fn compile(
    b: &Builder<'_>,
    machine: &Machine,
    level: CpuLevel,
    entry: &str,
) -> Result<(Vec<u8>, u32), CompileError> {
    let entry = b.definitions().into_iter().find(|&it| b.name(it) == entry);
    let entry = entry.ok_or_else(|| lacks("a module without its entry"))?;
    let module = timers::time("quick: read", || read::module(b, entry))?;
    if module.bodies.iter().any(|body| body.frame_end > MAX_FRAME_BYTES) {
        return Err(lacks("so large a frame"));
    }
    let routines = timers::time("quick: routines", || library::routines(b, machine, &module))?;
    Ok(timers::time("quick: write", || write::image(module, &routines, level)))
}

fn lacks(what: impl std::fmt::Display) -> CompileError {
    CompileError::Bug(format!("there is no quick form of {what}"))
}
