//! The shape of a kernel's control flow: order, dominators and loops.

use super::{BlockId, Body};
use smallvec::SmallVec;

pub fn reverse_postorder(kernel: &Body) -> Vec<BlockId> {
    let successors = |id: BlockId| kernel.blocks[id.index()].terminator.successors();
    let mut seen = vec![false; kernel.blocks.len()];
    let mut order = Vec::new();
    let mut stack = vec![(BlockId(0), successors(BlockId(0)))];
    seen[0] = true;
    while let Some((id, remaining)) = stack.last_mut() {
        match remaining.pop() {
            Some(next) if !std::mem::replace(&mut seen[next.index()], true) => {
                stack.push((next, successors(next)))
            }
            Some(_) => {}
            None => {
                order.push(*id);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

pub type Predecessors = Vec<SmallVec<[BlockId; 2]>>;

pub fn predecessors(kernel: &Body) -> Predecessors {
    let mut predecessors = vec![SmallVec::new(); kernel.blocks.len()];
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        for successor in block.terminator.successors() {
            predecessors[successor.index()].push(id);
        }
    }
    predecessors
}

/// For a kernel whose blocks are all reachable, with only loops' edges leading backwards.
pub struct Dominators {
    parents: Vec<BlockId>,
    /// Each block's subtree, as a range of preorder numbers.
    subtrees: Vec<(u32, u32)>,
}

impl Dominators {
    /// Cooper, Harvey and Kennedy's iteration.
    pub fn new(predecessors: &Predecessors) -> Self {
        const UNKNOWN: BlockId = BlockId(u32::MAX);
        let mut parents = vec![UNKNOWN; predecessors.len()];
        parents[0] = BlockId(0);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for index in 1..parents.len() {
                let common = |mut a: BlockId, mut b: BlockId| {
                    while a != b {
                        (a, b) = (a.min(b), parents[a.max(b).index()]);
                    }
                    a
                };
                let known = predecessors[index]
                    .iter()
                    .copied()
                    .filter(|from| parents[from.index()] != UNKNOWN);
                let parent = known.reduce(common).expect("a block follows one of its predecessors");
                changed |= std::mem::replace(&mut parents[index], parent) != parent;
            }
        }
        let mut sizes = vec![1; parents.len()];
        for index in (1..parents.len()).rev() {
            sizes[parents[index].index()] += sizes[index];
        }
        let mut subtrees = vec![(0, sizes[0]); parents.len()];
        let mut next_child = vec![1; parents.len()];
        for index in 1..parents.len() {
            let start = next_child[parents[index].index()];
            next_child[parents[index].index()] += sizes[index];
            (subtrees[index], next_child[index]) = ((start, start + sizes[index]), start + 1);
        }
        Self { parents, subtrees }
    }

    pub fn parent(&self, id: BlockId) -> BlockId {
        self.parents[id.index()]
    }

    /// A block dominates itself.
    pub fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        let (start, end) = self.subtrees[above.index()];
        (start..end).contains(&self.subtrees[below.index()].0)
    }
}

/// The loops of a reducible kernel, ordered as for [`Dominators`]. A header names its loop.
pub struct Loops {
    innermost: Vec<Option<BlockId>>,
    /// For a header, the loop around its own.
    outer: Vec<Option<BlockId>>,
}

impl Loops {
    pub fn new(predecessors: &Predecessors) -> Self {
        let mut loops = Self {
            innermost: vec![None; predecessors.len()],
            outer: vec![None; predecessors.len()],
        };
        for header in (0..predecessors.len() as u32).rev().map(BlockId) {
            let mut work: Vec<BlockId> = predecessors[header.index()]
                .iter()
                .copied()
                .filter(|&from| from >= header)
                .collect();
            if !work.is_empty() {
                loops.innermost[header.index()] = Some(header);
            }
            while let Some(id) = work.pop() {
                match loops.around(id).last() {
                    Some(outermost) if outermost == header => {}
                    Some(inner) => {
                        loops.outer[inner.index()] = Some(header);
                        work.extend(&predecessors[inner.index()]);
                    }
                    None => {
                        loops.innermost[id.index()] = Some(header);
                        work.extend(&predecessors[id.index()]);
                    }
                }
            }
        }
        loops
    }

    pub fn innermost(&self, id: BlockId) -> Option<BlockId> {
        self.innermost[id.index()]
    }

    /// The loops that hold the block, the innermost first.
    pub fn around(&self, id: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(self.innermost(id), |header| self.outer[header.index()])
    }

    /// Whether getting from one block to the other leaves a loop.
    pub fn leaves(&self, from: BlockId, to: BlockId) -> bool {
        self.innermost(from).is_some_and(|header| !self.around(to).any(|other| other == header))
    }
}
