//! Allocating and freeing in stream order, now or as nodes of a graph.

use super::spare::Users;
use super::{Allocation, Home, Kind, Pool, RANGES, Source, starting_at};
use crate::graph::Work;
use crate::{Context, Result, Stream, check, fail};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

static BLOCKS: Mutex<BTreeMap<u64, Weak<Block>>> = Mutex::new(BTreeMap::new());

/// The memory of allocation nodes. Its address is fixed, so it lasts as long as they do.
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

/// Zero bytes give the address 0.
pub fn allocate_in_order(stream: &Stream, pool: &Arc<Pool>, bytes: usize) -> Result<u64> {
    stream.context.check()?;
    if bytes == 0 {
        return Ok(0);
    }
    if let Some(start) = stream.capture_allocation(pool.home, bytes)? {
        return Ok(start);
    }
    Ok(pool.take(bytes, Some(stream))?.list())
}

pub fn free_in_order(stream: &Stream, start: u64) -> Result<()> {
    if start == 0 {
        return Ok(());
    }
    if stream.is_capturing() {
        return stream.capture(Work::Free(Block::at(start)?));
    }
    let allocation = starting_at(start)?;
    if allocation.kind != Kind::Device && matches!(allocation.source, Source::Context(_)) {
        if allocation.kind == Kind::Managed {
            fail!(NotSupported, "{start:#x} is managed memory, which only cuMemFree frees");
        }
        fail!(InvalidValue, "{start:#x} is neither device memory nor from a pool");
    }
    give_up(allocation, Users::of(stream)?)
}

/// Frees memory of a pool or a graph without waiting. It is reused only after the present work.
pub(super) fn free_soon(allocation: Allocation) -> Result<()> {
    let mut ends = Vec::new();
    for context in allocation.users()? {
        ends.extend(context.timelines.ends()?);
    }
    give_up(allocation, Users { stream: None, ends })
}

fn give_up(allocation: Allocation, users: Users) -> Result<()> {
    let Allocation { start, bytes, .. } = allocation;
    if let Source::Graph = allocation.source {
        return Block::at(start)?.free(users);
    }
    check::note_free(&allocation, &users);
    if RANGES.write().remove(&start).is_none() {
        fail!(InvalidValue, "{start:#x} was freed twice");
    }
    match &allocation.source {
        Source::Pool(pool) => pool.give_back(start, bytes, users),
        _ => Pool::retire(allocation, users)?,
    }
    Ok(())
}

impl Users {
    /// The stream's work so far.
    fn of(stream: &Stream) -> Result<Self> {
        let queue = stream.ordered_queue()?;
        let end = (!queue.is_idle()).then(|| queue.mark()).transpose()?;
        Ok(Self { stream: Some(stream.id()), ends: end.into_iter().collect() })
    }
}

impl Allocation {
    /// The contexts whose work may reach it.
    pub(super) fn users(&self) -> Result<Vec<Arc<Context>>> {
        let devices = 0..crate::driver::get()?.devices.len();
        let reach = devices.filter(|&it| it == self.ordinal || self.kind != Kind::Device);
        Ok(reach.flat_map(Context::all_on).collect())
    }
}

impl Block {
    pub(crate) fn new(home: Home, bytes: usize) -> Result<Arc<Self>> {
        let pool = Pool::for_graphs(home);
        // Other nodes name the memory before it is allocated, so it is listed from now on.
        let start = Allocation { source: Source::Graph, ..pool.take(bytes, None)? }.list();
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

    /// Makes the stream's later work follow the last free.
    pub(crate) fn allocate_in(self: &Arc<Self>, stream: &Stream) -> Result<()> {
        let mut state = self.state.lock();
        state.allocated = Some(self.clone());
        let Users { stream: last, ends } = std::mem::take(&mut state.users);
        drop(state);
        for end in ends.into_iter().filter(|_| last != Some(stream.id())) {
            // SAFETY: a wait names no memory.
            unsafe { stream.submit(anywarp_device::Command::Wait(end)) }?;
        }
        Ok(())
    }

    pub(crate) fn free_in(self: &Arc<Self>, stream: &Stream) -> Result<()> {
        self.free(Users::of(stream)?)
    }

    fn free(self: &Arc<Self>, users: Users) -> Result<()> {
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
