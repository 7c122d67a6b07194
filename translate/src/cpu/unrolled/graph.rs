//! The code that is left of a block, as a graph in which each computation occurs once.

use crate::ir::{IntType, IntegerOp, Op, Width};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::ops::Range;

pub type Id = usize;

/// One thread's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cell {
    Constant(u64),
    /// A scalar plus a constant.
    Scalar(Id, u64),
    /// The bytes at this offset in a vector or in [`Node::Memory`]. A predicate counts as a byte.
    Part(Id, i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// At this offset in the argument block.
    Argument(usize, Width),
    BlockId(u8),
    /// What lies around the address `base` after so many stores, or for good if it is read-only.
    Memory {
        base: Id,
        stores: Option<usize>,
    },
    /// A scalar that is loaded only if `condition` is `truth`.
    LoadIf {
        memory: Id,
        offset: i64,
        width: Width,
        condition: Id,
        truth: bool,
    },
    /// One result of arithmetic on scalars, or on vectors of one length.
    Apply {
        op: Op,
        operands: SmallVec<[Id; 3]>,
        result: usize,
    },
    /// A vector that starts with these cells, or the scalar of one.
    Assemble(Width, Vec<Cell>),
}

impl Node {
    pub fn inputs(&self) -> SmallVec<[Id; 4]> {
        match self {
            Self::Argument(..) | Self::BlockId(_) => SmallVec::new(),
            Self::Memory { base, .. } => [*base].into_iter().collect(),
            Self::LoadIf { memory, condition, .. } => [*memory, *condition].into_iter().collect(),
            Self::Apply { operands, .. } => operands.iter().copied().collect(),
            Self::Assemble(_, cells) => {
                let mut ids: SmallVec<[Id; 4]> = cells.iter().filter_map(|it| it.node()).collect();
                ids.dedup();
                ids
            }
        }
    }
}

impl Cell {
    pub fn node(self) -> Option<Id> {
        match self {
            Self::Constant(_) => None,
            Self::Scalar(id, _) | Self::Part(id, _) => Some(id),
        }
    }
}

/// The room that a cell takes in a vector.
pub fn size(width: Width) -> usize {
    width.bits().div_ceil(8) as usize
}

#[derive(Clone, Copy)]
pub struct Facts {
    /// The stretch of straight code that it belongs to.
    pub step: usize,
    /// It may differ between two blocks along x.
    pub varies: bool,
    /// It depends on a vector or follows a store, so no assumption can rest on it.
    pub is_late: bool,
    /// How many of a scalar's low bits are known to be zero.
    pub zeros: u32,
}

/// What the code assumes of a scalar.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Assumption {
    Is(Id, bool),
    /// Read as this type, it lies within the bounds that [`Graph::assumptions`] gives.
    Within(Id, IntType),
}

pub struct Store {
    pub step: usize,
    pub base: Id,
    pub offset: i64,
    pub value: Id,
    /// How many of its cells: a power of two.
    pub count: usize,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: IndexSet<Node, FxBuildHasher>,
    pub facts: Vec<Facts>,
    /// In order, since each may be what makes the loads of the next ones valid.
    pub assumptions: IndexMap<Assumption, (i64, i64), FxBuildHasher>,
    pub stores: Vec<Store>,
    /// The step that each instruction that stores to global memory has ended.
    pub store_steps: Vec<usize>,
    /// For each base, the bytes around it that the block reads.
    pub read: IndexMap<Id, Vec<Range<i64>>, FxBuildHasher>,
    pub step: usize,
}

impl Graph {
    pub fn add(&mut self, node: Node) -> Id {
        if let Some(id) = self.nodes.get_index_of(&node) {
            return id;
        }
        let inputs = node.inputs();
        let mut facts = Facts {
            step: self.step,
            varies: inputs.iter().any(|&it| self.facts[it].varies),
            is_late: inputs.iter().any(|&it| self.facts[it].is_late),
            zeros: self.zeros(&node),
        };
        match node {
            Node::BlockId(0) => facts.varies = true,
            Node::Memory { stores: Some(stores), .. } => {
                (facts.varies, facts.is_late) = (true, facts.is_late || stores > 0)
            }
            Node::Assemble(_, ref cells) => {
                facts.is_late |= cells.len() > 1;
                facts.step = inputs.first().and_then(|&it| self.end_of(it)).unwrap_or(self.step);
            }
            _ => {}
        }
        self.facts.push(facts);
        self.nodes.insert_full(node).0
    }

    /// For memory that a store may have changed since: the last step that could read it.
    fn end_of(&self, id: Id) -> Option<usize> {
        let Node::Memory { stores, .. } = self.nodes[id] else { return None };
        self.store_steps.get(stores?).copied()
    }

    fn zeros(&self, node: &Node) -> u32 {
        let Node::Apply { op: Op::Integer(op, _), operands, .. } = node else { return 0 };
        let &[x, y] = &operands[..] else { return 0 };
        let constant = match &self.nodes[y] {
            Node::Assemble(_, cells) if let [Cell::Constant(bits)] = cells[..] => Some(bits),
            _ => None,
        };
        let (x, y) = (self.facts[x].zeros, self.facts[y].zeros);
        match (op, constant) {
            (IntegerOp::MulLo, Some(factor)) => (x + factor.trailing_zeros()).min(63),
            (IntegerOp::Add | IntegerOp::Sub, _) => x.min(y),
            _ => 0,
        }
    }

    pub fn assemble(&mut self, width: Width, mut cells: Vec<Cell>) -> Id {
        if let [Cell::Scalar(id, 0)] = cells[..] {
            return id;
        }
        // A load from before a store must be a node of its own, to be done in time.
        let is_old = |this: &Self, it: &Cell| it.node().filter(|&id| this.end_of(id).is_some());
        while let Some(old) = cells.iter().find_map(|it| is_old(self, it)) {
            let loaded = Vec::from_iter(cells.iter().copied().filter(|it| it.node() == Some(old)));
            if loaded.len() == cells.len() {
                break;
            }
            let (count, id) = (loaded.len(), self.add(Node::Assemble(width, loaded)));
            for (index, cell) in cells.iter_mut().filter(|it| it.node() == Some(old)).enumerate() {
                *cell = cell_of(id, count, index, width);
            }
        }
        self.add(Node::Assemble(width, cells))
    }

    /// The first result of `op`, as a scalar.
    pub fn scalar(&mut self, op: Op, cells: &[Cell]) -> Id {
        let operands = cells.iter().zip(op.signature().src);
        let operands = operands.map(|(&cell, width)| self.assemble(width, vec![cell])).collect();
        self.add(Node::Apply { op, operands, result: 0 })
    }
}

/// The cell with this index, in a node of `count` cells.
pub fn cell_of(id: Id, count: usize, index: usize, width: Width) -> Cell {
    if count == 1 { Cell::Scalar(id, 0) } else { Cell::Part(id, (index * size(width)) as i64) }
}
