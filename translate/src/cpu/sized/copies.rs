//! Copies blocks. The copies assign the same registers, so SSA form must be built anew.

use crate::ir::{BlockId, Body, Phi};
use rustc_hash::FxHashMap;

/// Edges between the blocks lead to the copies, but for those back to the first, which dominates
/// the rest. Nothing leads to its copy yet, whose phis are empty.
pub fn copy(kernel: &mut Body, blocks: &[BlockId]) -> FxHashMap<BlockId, BlockId> {
    let fresh = (kernel.blocks.len() as u32..).map(BlockId);
    let copies = FxHashMap::from_iter(blocks.iter().copied().zip(fresh));
    let inner = |id: BlockId| copies.get(&id).copied().filter(|_| id != blocks[0]);
    for &id in blocks {
        let mut block = kernel.blocks[id.index()].clone();
        for Phi { incoming, .. } in &mut block.phis {
            incoming.retain(|_| id != blocks[0]);
            incoming.iter_mut().for_each(|(from, _)| *from = copies[from]);
        }
        for exit in block.terminator.successors().into_iter().filter(|&it| inner(it).is_none()) {
            for phi in &mut kernel.blocks[exit.index()].phis {
                phi.incoming.push((copies[&id], phi.from(id)));
            }
        }
        block.retarget(|target| inner(target).unwrap_or(target));
        kernel.add_block(block);
    }
    copies
}
