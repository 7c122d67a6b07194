//! The allocation and free nodes of one graph.

use super::{Edge, Graph, NodeType, Owner, State, Work};
use crate::memory::{ALLOCATION_ALIGNMENT, Block, Home, Kind, Segment};
use crate::{Handle, Result, driver, fail};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The steps that each node and each edge add to what searches for memory to reuse may take. It
/// bounds their sum by the graph's size, and a search that is cut short only costs memory.
const CREDIT: usize = 64;

#[derive(Default)]
pub struct Ledger {
    /// Here, or in a child.
    pub has_nodes: bool,
    /// The starts of the blocks that a node of this graph allocates.
    own: FxHashSet<u64>,
    /// By a block's start, the node that frees it, unless a later one allocates it again.
    freed_by: FxHashMap<u64, Handle>,
    /// The sizes and starts of the blocks that are in both.
    reusable: BTreeSet<(usize, u64)>,
    steps_taken: usize,
    /// By a device's ordinal, the segment that small blocks share, and how much of it they have.
    open: FxHashMap<usize, (Arc<Segment>, usize)>,
}

impl Ledger {
    /// A large block has a segment to itself, so that no other keeps its memory from other graphs.
    fn new_block(&mut self, home: Home, bytes: usize) -> Result<Arc<Block>> {
        let device = driver::device(home.ordinal as i32)?;
        if home.kind != Kind::Device || !device.has_virtual_memory() {
            return Block::new(home, bytes);
        }
        if bytes > device.granularity()? / 2 {
            return Ok(Block::within(Segment::new(device, bytes)?, 0, bytes));
        }
        let roomy = self.open.remove(&home.ordinal).filter(|(it, used)| used + bytes <= it.bytes);
        let (segment, offset) = match roomy {
            Some(known) => known,
            None => (Segment::new(device, bytes)?, 0),
        };
        let used = offset + bytes.next_multiple_of(ALLOCATION_ALIGNMENT);
        self.open.insert(home.ordinal, (segment.clone(), used));
        Ok(Block::within(segment, offset, bytes))
    }

    pub fn note(&mut self, work: &Work, node: Handle) {
        match work {
            Work::Allocate(block, _) => {
                self.has_nodes = true;
                self.own.insert(block.start);
                self.freed_by.remove(&block.start);
                self.reusable.remove(&(block.bytes, block.start));
            }
            Work::Free(block) => {
                self.has_nodes = true;
                self.freed_by.insert(block.start, node);
                if self.own.contains(&block.start) {
                    self.reusable.insert((block.bytes, block.start));
                }
            }
            Work::Child(child) => self.has_nodes |= child.state.lock().memory.has_nodes,
            _ => {}
        }
    }
}

impl State {
    fn check_may_have_memory(&self) -> Result<()> {
        if self.owner == Owner::Node {
            fail!(InvalidValue, "allocation and free nodes cannot be added to a child graph");
        }
        Ok(())
    }

    pub(super) fn check_memory(&self, work: &Work) -> Result<()> {
        match work {
            Work::Free(block) => {
                let start = block.start;
                if self.memory.freed_by.contains_key(&start) {
                    fail!(InvalidValue, "the graph frees {start:#x} twice");
                }
                self.check_may_have_memory()
            }
            Work::Child(child) if child.state.lock().memory.has_nodes => {
                self.check_may_have_memory()
            }
            _ => Ok(()),
        }
    }

    /// The smallest of the graph's blocks that is large enough, and free after `dependencies`.
    fn reusable(&mut self, home: Home, bytes: usize, dependencies: &[Edge]) -> Option<Arc<Block>> {
        let (ledger, mut best) = (&mut self.memory, None::<&Arc<Block>>);
        let &(smallest, _) = ledger.reusable.range((bytes, 0)..).next()?;
        let credit = CREDIT * (self.nodes.len() + self.edges.made()) - ledger.steps_taken;
        for node in self.edges.ancestry(dependencies.iter().map(|edge| edge.node)).take(credit) {
            ledger.steps_taken += 1;
            if let Work::Free(block) = &self.nodes[&node].work
                && ledger.freed_by.get(&block.start) == Some(&node)
                && ledger.own.contains(&block.start)
                && block.pool.home == home
                && (bytes..best.map_or(usize::MAX, |it| it.bytes)).contains(&block.bytes)
                && best.insert(block).bytes == smallest
            {
                break;
            }
        }
        best.cloned()
    }
}

impl Graph {
    /// Returns the node, and the address that each launch will allocate.
    pub fn add_allocation(
        self: &Arc<Self>,
        home: Home,
        bytes: usize,
        dependencies: &[Edge],
    ) -> Result<(Handle, u64)> {
        if bytes == 0 {
            fail!(InvalidValue, "cannot allocate 0 bytes");
        }
        let mut state = self.state.lock();
        state.check_may_have_memory()?;
        state.check_dependencies(dependencies, NodeType::MemAlloc)?;
        let reused = state.reusable(home, bytes, dependencies);
        let block = reused.map_or_else(|| state.memory.new_block(home, bytes), Ok)?;
        let (start, work) = (block.start, Work::Allocate(block, bytes));
        let node = state.push(self, work.clone(), dependencies).handle;
        state.memory.note(&work, node);
        Ok((node, start))
    }
}
