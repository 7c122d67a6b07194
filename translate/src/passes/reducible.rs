//! Gives every loop one header, by routing the ways into an irreducible one through a dispatcher.
//!
//! Each edge into the loop first notes which entry it was bound for. The dispatcher branches on
//! that, and so becomes the only header. No code is copied.
//!
//! ```text
//! entry -> A, entry -> B             entry -> (choice = A) -> D, entry -> (choice = B) -> D
//! A -> B, B -> A                =>   A -> (choice = B) -> D, B -> (choice = A) -> D, D -> A or B
//! ```

use crate::ir::cfg::{self, Dominators};
use crate::ir::{Block, BlockId, Body, IntegerOp, Operand, Relation, Terminator, Width};

/// Runs before SSA construction.
pub fn make_reducible(kernel: &mut Body) {
    loop {
        kernel.sort();
        let predecessors = cfg::predecessors(kernel);
        let dominators = Dominators::new(&predecessors);
        let entered_sideways = |&id: &BlockId| {
            predecessors[id.index()]
                .iter()
                .any(|&from| from > id && !dominators.dominates(id, from))
        };
        let Some(entry) = kernel.ids().find(entered_sideways) else { return };

        // The entries of an irreducible loop are siblings in the dominator tree.
        let parent = dominators.parent(entry);
        let inside = |id| id != parent && dominators.dominates(parent, id);
        let forwards = reach(kernel, entry, |id| {
            kernel.blocks[id.index()].terminator.successors().into_iter().filter(|&id| inside(id))
        });
        let backwards = reach(kernel, entry, |id| {
            predecessors[id.index()].iter().copied().filter(|&id| inside(id))
        });
        let entries: Vec<BlockId> = kernel
            .ids()
            .filter(|&id| {
                forwards[id.index()] && backwards[id.index()] && dominators.parent(id) == parent
            })
            .collect();

        let choice = kernel.new_register(Width::B32);
        let mut dispatcher = entries[0];
        for &entry in &entries[1..] {
            let test = kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
            let condition = kernel.append_to(test).u32(
                IntegerOp::Compare(Relation::Eq),
                choice.into(),
                Operand::Imm(entry.0.into()),
            );
            kernel.blocks[test.index()].terminator =
                Terminator::Branch { condition, if_true: entry, if_false: dispatcher };
            dispatcher = test;
        }
        for &entry in &entries {
            for &from in predecessors[entry.index()]
                .iter()
                .filter(|&&from| !dominators.dominates(entry, from))
            {
                let edge = kernel.add_block(Block::new(Vec::new(), Terminator::Jump(dispatcher)));
                kernel.append_to(edge).assign(choice, Operand::Imm(entry.0.into()));
                kernel.blocks[from.index()]
                    .retarget(|target| if target == entry { edge } else { target });
            }
        }
    }
}

fn reach<I: Iterator<Item = BlockId>>(
    kernel: &Body,
    start: BlockId,
    next: impl Fn(BlockId) -> I,
) -> Vec<bool> {
    let mut reached = vec![false; kernel.blocks.len()];
    let mut work = vec![start];
    while let Some(id) = work.pop() {
        if !std::mem::replace(&mut reached[id.index()], true) {
            work.extend(next(id));
        }
    }
    reached
}
