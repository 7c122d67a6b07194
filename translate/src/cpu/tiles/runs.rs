//! Runs: blocks that follow each other with no branch, join or wait between them. No other warp runs
//! during one, so the warps can share the memory for what lives no longer.

use crate::cpu::Analysis;
use crate::ir::{BlockId, Body, Terminator, cfg};

pub type Run = Vec<BlockId>;

pub fn find(kernel: &Body, analysis: &Analysis) -> Vec<Run> {
    let predecessors = cfg::predecessors(kernel);
    let mut runs: Vec<Run> = Vec::new();
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let follows = |run: &&mut Run| {
            let last = run[run.len() - 1];
            kernel.blocks[last.index()].terminator == Terminator::Jump(id)
                && predecessors[id.index()].len() == 1
                && block.phis.is_empty()
                && analysis.flow[id.index()].wait.is_none()
        };
        match runs.last_mut().filter(follows) {
            Some(run) => run.push(id),
            None => runs.push(vec![id]),
        }
    }
    runs
}
