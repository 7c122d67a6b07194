//! The passes that every target shares, one to a file, and the sequences in which they run.

mod bounds;
mod clean_flow;
mod contract;
mod dead_code;
mod inline;
mod layout_locals;
pub mod matrix;
pub mod narrow_addresses;
mod offsets;
mod origins;
pub mod pacing;
mod polls;
mod promote_locals;
pub mod reducible;
pub mod reductions;
pub mod rounding;
pub mod samplers;
mod simplify;
mod specialise;
pub mod ssa;
pub mod structure;
mod table;
mod warp_primitives;

pub use inline::StackRoom;
pub use table::Pass;

use crate::ir::{Body, Program};
use anywarp_contract::CompileError;

/// Turns a program into one optimised function in SSA form, for blocks of this shape.
///
/// The result is reducible, with its blocks in reverse postorder. Its only local variable, if any,
/// is the thread's whole frame, and addresses are offsets in their space. Matrix operations stay,
/// for [`matrix::expand`] or the target.
pub fn prepare(program: &Program, block: [u32; 3], stack: StackRoom) -> Result<Body, CompileError> {
    let mut kernel = Body::default();
    let owners = kernel.try_run(Pass::Inline, |it| inline::inline(it, program, stack))?;
    kernel.run(Pass::WarpPrimitives, warp_primitives::expand);
    kernel.run(Pass::Specialise, |it| specialise::block_shape(it, block));
    kernel.run(Pass::Reducible, reducible::make_reducible);
    kernel.run(Pass::Ssa, ssa::construct);
    kernel.run(Pass::Contract, contract::fuse);
    optimise(&mut kernel);
    // Promoting one variable can free another, whose address it held.
    while kernel.run_if(Pass::PromoteLocals, promote_locals::promote) {
        kernel.run(Pass::Ssa, ssa::construct);
        optimise(&mut kernel);
    }
    kernel.try_run(Pass::LayoutLocals, |it| layout_locals::lay_out(it, &owners))?;
    kernel.try_run(Pass::Origins, |it| origins::resolve(it, program))?;
    optimise(&mut kernel);
    kernel.run(Pass::Offsets, offsets::fold);
    optimise(&mut kernel);
    kernel.run(Pass::Polls, polls::promote);
    kernel.run(Pass::GatherWarps, matrix::gather_warps);
    Ok(kernel)
}

/// Folds, merges and removes what it can. Leaves the blocks in reverse postorder.
pub fn optimise(kernel: &mut Body) {
    loop {
        kernel.sort();
        let mut changed = kernel.run_if(Pass::Simplify, simplify::simplify);
        changed |= kernel.run_if(Pass::CleanFlow, clean_flow::clean);
        changed |= kernel.run_if(Pass::TrivialPhis, |it| ssa::remove_trivial_phis(it, None));
        kernel.run(Pass::DeadCode, dead_code::remove);
        if !changed {
            return;
        }
    }
}
