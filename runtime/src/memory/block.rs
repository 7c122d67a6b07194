//! The memory of graphs' allocation nodes.

use super::spare::Users;
use super::{Allocation, Home, Pool, RANGES, Source};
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
        // Other nodes name the memory before it is allocated, so it is listed from now on.
        let taken = pool.take(bytes, None, |_| Ok(()))?;
        let start = Allocation::list(Allocation { source: Source::Graph, ..taken });
        let block = Arc::new(Self { start, bytes, pool, state: Mutex::default() });
        BLOCKS.lock().insert(start, Arc::downgrade(&block));
        Ok(block)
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
        state.allocated = Some(self.clone());
        std::mem::take(&mut state.users)
    }

    pub(crate) fn free(self: &Arc<Self>, users: Users) -> Result<()> {
        let (mut state, start) = (self.state.lock(), self.start);
        if state.allocated.take().is_none() {
            fail!(InvalidValue, "{start:#x} was freed already, or its graph was never launched");
        }
        state.users = users;
        Ok(())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        BLOCKS.lock().remove(&self.start);
        RANGES.write().remove(&self.start);
        let users = std::mem::take(&mut self.state.get_mut().users);
        // Blocks do not end in the order of their frees, as a pool expects of one stream's.
        self.pool.give_back(self.start, self.bytes, Users { stream: None, ..users });
    }
}
