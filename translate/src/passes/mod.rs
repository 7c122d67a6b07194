//! The passes that every target shares, one to a file.

mod bounds;
mod clean_flow;
mod contract;
mod dead_code;
pub mod fold;
mod inline;
mod layout_locals;
pub mod matrix;
mod offsets;
mod origins;
pub mod pacing;
mod promote_locals;
pub mod reducible;
pub mod reductions;
pub mod rounding;
mod simplify;
mod specialise;
pub mod spin_loops;
pub mod structure;
mod warp_primitives;

pub use inline::StackRoom;

use crate::ssa::{Kernel, construct};
use anywarp_contract::CompileError;
use anywarp_ptx::ir::Program;

/// Turns a program into one optimised function in SSA form.
///
/// The result is reducible, with its blocks in reverse postorder, and has no calls. Its only local
/// variable, if any, is the thread's whole frame, and addresses are offsets in their space. Its only warp operations are
/// `Shuffle(Index)` of a lane in range, `Vote(Ballot)` not yet cut to the members, `Sync` and
/// `ActiveMask`. Matrix operations stay, for [`matrix::expand`] or the target.
pub fn prepare(
    program: &Program,
    block: Option<[u32; 3]>,
    stack: StackRoom,
) -> Result<Kernel, CompileError> {
    let (mut kernel, owners) = inline::inline(program, stack)?;
    warp_primitives::expand(&mut kernel);
    if let Some(block) = block {
        specialise::block_shape(&mut kernel, block);
    }
    reducible::make_reducible(&mut kernel);
    construct::construct(&mut kernel);
    contract::fuse(&mut kernel);
    optimise(&mut kernel);
    // Promoting one variable can free another, whose address it held.
    while promote_locals::promote(&mut kernel) {
        construct::construct(&mut kernel);
        optimise(&mut kernel);
    }
    layout_locals::lay_out(&mut kernel, &owners)?;
    origins::resolve(&mut kernel, program)?;
    optimise(&mut kernel);
    offsets::fold(&mut kernel);
    optimise(&mut kernel);
    matrix::gather_warps(&mut kernel);
    Ok(kernel)
}

/// Folds, merges and removes what it can. Leaves the blocks in reverse postorder.
pub fn optimise(kernel: &mut Kernel) {
    loop {
        kernel.sort();
        let mut changed = simplify::simplify(kernel);
        changed |= clean_flow::clean(kernel);
        changed |= construct::remove_trivial_phis(kernel, None);
        dead_code::remove(kernel);
        if !changed {
            return;
        }
    }
}
