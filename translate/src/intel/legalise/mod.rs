//! Optimises a module, and leaves only what LLVM's SPIR-V target and Intel's compilers get right.

mod atomics;
mod cache_controls;
mod integers;
mod intrinsics;

pub use cache_controls::observed_pointer;
pub use intrinsics::name as intrinsic_name;

use crate::llvm::{Builder, Machine};
use anywarp_contract::CompileError;

/// The driver optimises again. This only removes what would slow LLVM's SPIR-V target down, and
/// uses what SPIR-V cannot say, such as the range of a thread's index, by which many loops end after
/// their first trip.
const SIMPLIFY: &str = "always-inline,function(sroa,scalarizer,early-cse,\
    instcombine<no-verify-fixpoint>,simplifycfg,loop(loop-deletion),simplifycfg,lower-switch),globaldce";

/// None of these makes a new type or calls a new function.
const TIDY: &str = "function(instsimplify,early-cse,adce,fix-irreducible),globaldce";

pub fn run(machine: &Machine, b: &Builder) -> Result<(), CompileError> {
    crate::instrument::dump("built.ll", || b.text());
    atomics::run(b);
    // The optimiser would make more kinds of operation on wide integers, and it makes narrow ones.
    integers::run(b);
    machine.optimise(b, SIMPLIFY)?;
    intrinsics::run(b);
    integers::run(b);
    machine.optimise(b, TIDY)?;
    cache_controls::run(b);
    Ok(())
}

/// Whether SPIR-V has integers of this width.
pub fn is_legal_width(bits: u32) -> bool {
    matches!(bits, 1 | 8 | 16 | 32 | 64)
}
