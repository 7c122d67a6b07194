//! The passes that every target shares, one to a file, and the sequences in which they run.

mod bounds;
mod clean_flow;
mod contract;
pub mod dead_code;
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
pub use specialise::Blocks;
pub use table::Pass;

use crate::analysis::spin_loops;
use crate::ir::{Body, Program};
use anywarp_contract::CompileError;
use inline::{Callee, Inlined, Plan};

/// Turns a program into one optimised function in SSA form, for blocks of this shape, and a large
/// program also into callees of the same form.
///
/// The result is reducible, with its blocks in reverse postorder. Its only local variable, if any,
/// is the thread's whole frame, and addresses are offsets in their space. Matrix operations stay,
/// for [`matrix::expand`] or the target.
pub fn prepare(
    program: &Program,
    block: impl Into<Blocks>,
    stack: StackRoom,
) -> Result<Body, CompileError> {
    let block = block.into();
    let (mut plan, mut callees) = (Plan::new(program, stack), Vec::new());
    plan.choose(|plan, function| {
        let (body, inlined) = prepare_body(plan, function, block)?;
        if !spin_loops::find(&body).is_empty() {
            return Ok(None);
        }
        let (index, frame, polls) =
            (callees.len() as u32, body.locals[0], spin_loops::polls(&body));
        callees.push(body);
        Ok::<_, CompileError>(Some(Callee { index, frame, polls, inlined }))
    })?;
    let (kernel, _) = prepare_body(&plan, 0, block)?;
    let calls = kernel.instructions().any(|it| it.op.is_call());
    Ok(Body { callees: if calls { callees } else { Vec::new() }, ..kernel })
}

fn prepare_body(
    plan: &Plan,
    function: u32,
    block: Blocks,
) -> Result<(Body, Inlined), CompileError> {
    let (mut kernel, program) = (Body::default(), plan.program);
    let inlined = kernel.try_run(Pass::Inline, |it| inline::inline(it, plan, function))?;
    kernel.run(Pass::WarpPrimitives, warp_primitives::expand);
    kernel.run(Pass::Specialise, |it| specialise::block_shape(it, block, function == 0));
    kernel.run(Pass::Reducible, reducible::make_reducible);
    kernel.run(Pass::Ssa, ssa::construct);
    kernel.run(Pass::Contract, contract::fuse);
    optimise(&mut kernel);
    // Promoting one variable can free another, whose address it held.
    while kernel.run_if(Pass::PromoteLocals, promote_locals::promote) {
        kernel.run(Pass::Ssa, ssa::construct);
        optimise(&mut kernel);
    }
    kernel.try_run(Pass::LayoutLocals, |it| layout_locals::lay_out(it, &inlined))?;
    let is_whole = inlined.reserved == 0;
    kernel.try_run(Pass::Origins, |it| origins::resolve(it, program, is_whole))?;
    optimise(&mut kernel);
    kernel.run(Pass::Offsets, offsets::fold);
    optimise(&mut kernel);
    kernel.run(Pass::Polls, polls::promote);
    kernel.run(Pass::GatherWarps, matrix::gather_warps);
    Ok((kernel, inlined))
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
