//! Resolves constant branches, bypasses empty blocks, and joins straight runs of blocks.

use crate::ir::{Block, Body, Operand, Terminator, cfg};
use crate::passes::ssa::Aliases;

/// Leaves the blocks in reverse postorder, and returns whether anything changed.
pub fn clean(kernel: &mut Body) -> bool {
    let mut changed = resolve_branches(kernel);
    kernel.sort();
    changed |= join_runs(kernel);
    kernel.sort();
    changed |= bypass_empty_blocks(kernel);
    kernel.sort();
    changed
}

fn resolve_branches(kernel: &mut Body) -> bool {
    let mut changed = false;
    for id in kernel.ids() {
        if let Terminator::Branch { condition: Operand::Imm(condition), if_true, if_false } =
            kernel.blocks[id.index()].terminator
        {
            let (taken, dropped) =
                if condition != 0 { (if_true, if_false) } else { (if_false, if_true) };
            kernel.blocks[id.index()].terminator = Terminator::Jump(taken);
            kernel.blocks[dropped.index()]
                .phis
                .iter_mut()
                .for_each(|phi| phi.incoming.retain(|&(from, _)| from != id));
            changed = true;
        }
    }
    changed
}

fn join_runs(kernel: &mut Body) -> bool {
    let predecessors = cfg::predecessors(kernel);
    let mut aliases = Aliases::new(kernel);
    let mut changed = false;
    for id in kernel.ids() {
        while let Terminator::Jump(next) = kernel.blocks[id.index()].terminator
            && predecessors[next.index()].len() == 1
        {
            let tail = std::mem::replace(
                &mut kernel.blocks[next.index()],
                Block::new(Vec::new(), Terminator::Exit),
            );
            tail.phis.iter().for_each(|phi| aliases.set(phi.dst, phi.incoming[0].1));
            let block = &mut kernel.blocks[id.index()];
            block.instructions.extend(tail.instructions);
            block.terminator = tail.terminator;
            kernel.rename_predecessor(next, id);
            changed = true;
        }
    }
    aliases.apply(kernel);
    changed
}

fn bypass_empty_blocks(kernel: &mut Body) -> bool {
    let mut changed = false;
    for id in kernel.ids().rev() {
        for empty in kernel.blocks[id.index()].terminator.successors() {
            let Block { phis, instructions, terminator: Terminator::Jump(target) } =
                &kernel.blocks[empty.index()]
            else {
                continue;
            };
            // Edges that lead backwards stay, so loops keep their headers and their nesting.
            if !phis.is_empty() || !instructions.is_empty() || empty <= id || *target <= empty {
                continue;
            }
            let target = *target;
            if kernel.blocks[id.index()].terminator.successors().contains(&target) {
                if kernel.blocks[target.index()]
                    .phis
                    .iter()
                    .any(|phi| phi.from(id) != phi.from(empty))
                {
                    continue;
                }
                kernel.blocks[id.index()].terminator = Terminator::Jump(target);
            } else {
                kernel.blocks[id.index()].retarget(|old| if old == empty { target } else { old });
                kernel.blocks[target.index()]
                    .phis
                    .iter_mut()
                    .for_each(|phi| phi.incoming.push((id, phi.from(empty))));
            }
            changed = true;
        }
    }
    changed
}
