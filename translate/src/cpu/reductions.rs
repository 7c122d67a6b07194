//! Makes each ladder of shuffles one reduction, whose result is a scalar.

use crate::ir::{Body, LaneOp, Op};
use crate::passes::reductions::{self, Hardware};
use crate::passes::structure;

/// A ladder has this many steps.
const STEPS: usize = 5;

/// Leaves the kernel as it is unless its warps are converged at every ladder.
pub fn recognise(kernel: &mut Body, threads: u32) {
    if kernel.instructions().filter(|it| it.op.reads_lane()).count() < STEPS {
        return;
    }
    let mut reduced = kernel.clone();
    if !reductions::recognise(&mut reduced, Hardware { has_scans: false, scalars: 1 }) {
        return;
    }
    let mut arranged = reduced.clone();
    structure::arrange(&mut arranged);
    let analysis = super::analyse(&arranged, threads, crate::ir::WARP_SIZE);
    let reduces = |op| matches!(op, Op::Lanes(LaneOp::ReadConverged | LaneOp::Reduce(_)));
    let mut blocks = arranged.blocks.iter().zip(&analysis.flow);
    if blocks.all(|(block, flow)| {
        flow.others.converged() || !block.instructions.iter().any(|it| reduces(it.op))
    }) {
        *kernel = reduced;
    }
}
