//! The memory of graphs' allocation nodes.

use super::spare::Users;
use super::{Allocation, Home, Pool, RANGES, Segment, Source};
use crate::{Result, fail};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

static BLOCKS: Mutex<BTreeMap<u64, Weak<Block>>> = Mutex::new(BTreeMap::new());

/// Its address is fixed, so it lasts as long as they do.
pub struct Block {
    pub start: u64,
    pub(crate) bytes: usize,
    pub pool: Arc<Pool>,
    /// Without one, the block has memory of the pool for all its life.
    pub(crate) segment: Option<Arc<Segment>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// From the launch that allocates it to its free, which may come after its graph's end.
    allocated: Option<Arc<Block>>,
    users: Users,
}

impl Block {
    pub(crate) fn new(home: Home, bytes: usize) -> Result<Arc<Self>> {
        let pool = Pool::for_graphs(home);
        let taken = pool.take(bytes, None, |_| Ok(()))?;
        Ok(Self::list(Allocation { source: Source::Graph, ..taken }, pool, None))
    }

    /// No other block has these bytes of the segment.
    pub(crate) fn within(segment: Arc<Segment>, offset: usize, bytes: usize) -> Arc<Self> {
        let (view, start) = (segment.view.clone(), segment.start + offset as u64);
        let home = Home::of(view.device);
        let allocation =
            Allocation::new(home.ordinal, view, start, bytes, home.kind, Source::Graph);
        Self::list(allocation, Pool::for_graphs(home), Some(segment))
    }

    /// Other nodes name the memory before it is allocated, so it is listed from now on.
    fn list(allocation: Allocation, pool: Arc<Pool>, segment: Option<Arc<Segment>>) -> Arc<Self> {
        let (bytes, start) = (allocation.bytes, Allocation::list(allocation));
        let block = Arc::new(Self { start, bytes, pool, segment, state: Mutex::default() });
        BLOCKS.lock().insert(start, Arc::downgrade(&block));
        block
    }

    /// A block that is not allocated may have no memory, or another graph's.
    pub(crate) fn check_has_memory(start: u64) -> Result<()> {
        let block = Self::at(start)?;
        if block.segment.is_some() && !block.is_allocated() {
            fail!(InvalidValue, "{start:#x} was freed, or its graph was never launched");
        }
        Ok(())
    }

    pub fn at(start: u64) -> Result<Arc<Self>> {
        match BLOCKS.lock().get(&start).and_then(Weak::upgrade) {
            Some(block) => Ok(block),
            None => fail!(InvalidValue, "{start:#x} is not the address of an allocation node"),
        }
    }

    pub(crate) fn is_allocated(&self) -> bool {
        self.state.lock().allocated.is_some()
    }

    /// Gives the work before the last free, which the new user must follow.
    pub(crate) fn allocate(self: &Arc<Self>) -> Users {
        let mut state = self.state.lock();
        if state.allocated.replace(self.clone()).is_none() {
            self.segment.iter().for_each(|segment| segment.keep());
        }
        std::mem::take(&mut state.users)
    }

    pub(crate) fn free(self: &Arc<Self>, users: Users) -> Result<()> {
        let (mut state, start) = (self.state.lock(), self.start);
        if state.allocated.take().is_none() {
            fail!(InvalidValue, "{start:#x} was freed already, or its graph was never launched");
        }
        self.segment.iter().for_each(|segment| segment.release(users.clone()));
        state.users = users;
        Ok(())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        BLOCKS.lock().remove(&self.start);
        RANGES.write().remove(&self.start);
        if self.segment.is_some() {
            return;
        }
        let users = std::mem::take(&mut self.state.get_mut().users);
        // Blocks do not end in the order of their frees, as a pool expects of one stream's.
        self.pool.give_back(self.start, self.bytes, Users { stream: None, ..users });
    }
}
