//! Brings control flow into a form in which lanes can run the blocks in order, and be suspended.

use super::{Pass, ssa};
use crate::analysis::spin_loops::{self, SpinLoop};
use crate::analysis::waiting::Wait;
use crate::ir::cfg::{self, Loops};
use crate::ir::{Block, BlockId, Body, Op, Phi, SchedulingOp, Terminator};

/// Afterwards each loop is a run of blocks that ends in its only latch, values leave loops through
/// phis, and an instruction that may wait starts a block that follows its only predecessor.
pub fn arrange(kernel: &mut Body) {
    kernel.run(Pass::SimplifyLoops, simplify_loops);
    kernel.run(Pass::SpinLoops, yield_in_spin_loops);
    kernel.run(Pass::CloseLoops, ssa::close_loops);
    arrange_waits(kernel);
}

/// The same for the loops alone, in a kernel in which no lane waits for another.
pub fn arrange_loops(kernel: &mut Body) {
    kernel.run(Pass::SimplifyLoops, simplify_loops);
    kernel.run(Pass::CloseLoops, ssa::close_loops);
    kernel.run(Pass::OrderBlocks, order_blocks);
}

/// For an arranged kernel to which waits have been added.
pub fn arrange_waits(kernel: &mut Body) {
    kernel.run(Pass::IsolateWaits, isolate_waits);
    kernel.run(Pass::OrderBlocks, order_blocks);
}

fn yield_in_spin_loops(kernel: &mut Body) {
    let predecessors = cfg::predecessors(kernel);
    for SpinLoop { header, .. } in spin_loops::find(kernel) {
        let latch = *predecessors[header.index()].iter().max().expect("a loop has a latch");
        kernel.append_to(latch).emit(Op::Scheduling(SchedulingOp::Yield), &[], &[]);
    }
}

fn isolate_waits(kernel: &mut Body) {
    let predecessors = cfg::predecessors(kernel);
    let jumps: Vec<bool> = kernel.blocks.iter().map(|block| block.condition().is_none()).collect();
    for id in kernel.ids() {
        let block = &kernel.blocks[id.index()];
        let stands_alone = block.phis.is_empty()
            && matches!(predecessors[id.index()][..], [from] if jumps[from.index()]);
        let waits = block
            .instructions
            .iter()
            .enumerate()
            .skip(stands_alone.into())
            .filter(|(_, instruction)| Wait::of(instruction.op).is_some());
        for index in waits.map(|(index, _)| index).rev().collect::<Vec<_>>() {
            kernel.split_block(id, index);
        }
    }
    kernel.sort();
}

/// Gives each header one edge from inside its loop and one from outside. Lanes then mix before the
/// header, and its phis can stay scalar.
fn simplify_loops(kernel: &mut Body) {
    for (header, predecessors) in kernel.ids().zip(cfg::predecessors(kernel)) {
        let (inside, outside): (Vec<BlockId>, Vec<BlockId>) =
            predecessors.into_iter().partition(|&from| from >= header);
        if !inside.is_empty() {
            funnel(kernel, &inside, header);
            funnel(kernel, &outside, header);
        }
    }
    kernel.sort();
}

/// Routes the edges from `sources` to `target` through one new block.
fn funnel(kernel: &mut Body, sources: &[BlockId], target: BlockId) {
    let funnel = kernel.add_block(Block::new(Vec::new(), Terminator::Jump(target)));
    for source in sources {
        kernel.blocks[source.index()].retarget(|old| if old == target { funnel } else { old });
    }
    let mut phis = std::mem::take(&mut kernel.blocks[target.index()].phis);
    for phi in &mut phis {
        let incoming = phi.incoming.extract_if(.., |(from, _)| sources.contains(from)).collect();
        let dst = kernel.new_register(kernel.width(phi.dst));
        kernel.blocks[funnel.index()].phis.push(Phi { dst, incoming });
        phi.incoming.push((funnel, dst.into()));
    }
    kernel.blocks[target.index()].phis = phis;
}

/// Sorts the blocks by the loops around them, the outermost first, and then as they stand.
fn order_blocks(kernel: &mut Body) {
    let predecessors = cfg::predecessors(kernel);
    let loops = Loops::new(&predecessors);
    let mut keys: Vec<Vec<BlockId>> = Vec::new();
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let ends =
            block.terminator.successors().iter().all(|next| kernel.blocks[next.index()].is_exit());
        let fails = block.terminator == Terminator::Trap
            || block.instructions.iter().any(|it| it.op.reports_failure());
        let mut key = match predecessors[id.index()][..] {
            // Lanes on their way out go first, so that the others count as converged again.
            [from] if ends && (fails || !loops.leaves(from, id)) => keys[from.index()].clone(),
            _ => loops.around(id).collect::<Vec<_>>().into_iter().rev().collect(),
        };
        key.push(id);
        keys.push(key);
    }
    let mut order: Vec<BlockId> = kernel.ids().collect();
    order.sort_by_key(|id| (kernel.blocks[id.index()].is_exit() && id.0 != 0, &keys[id.index()]));
    kernel.reorder(&order);
}
