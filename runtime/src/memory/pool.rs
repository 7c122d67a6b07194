//! Pools: memory that is taken and given back in stream order, without the host waiting.

use super::spare::{Piece, Spare, Users};
use super::{Allocation, Kind, Source};
use crate::handle::{self, Handle};
use crate::{Context, DeviceSlot, Error, Result, Status, Stream, driver, fail};
use anywarp_device::{ALLOCATION_ALIGNMENT, Access, Command, MemoryKind};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A pool grows by multiples of this.
const CHUNK: usize = 2 << 20;

/// NVIDIA's pools grow by this much, so programs get at least as much under a lower limit.
const LIMIT_UNIT: usize = 32 << 20;

/// A destroyed pool stays until it holds nothing.
static POOLS: RwLock<Vec<Arc<Pool>>> = RwLock::new(Vec::new());

/// What kind of memory a pool has, and which device allocates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home {
    pub kind: Kind,
    pub ordinal: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Default,
    Created,
    /// Backs the allocation nodes of graphs.
    Graphs,
    /// Holds the temporary results of BLAS routines.
    Library,
}

pub struct Pool {
    pub handle: Handle,
    pub home: Home,
    role: Role,
    most_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    spare: Spare,
    settings: Settings,
    is_current: bool,
    destroyed: bool,
}

#[derive(Clone)]
pub struct Settings {
    /// Only reported back: an event's wait never makes memory reusable sooner.
    pub follow_events: bool,
    /// Whether an allocation looks for other streams' frees that have happened.
    pub opportunistic: bool,
    /// Whether a stream may be made to wait for another's free, when the pool cannot grow.
    pub add_dependencies: bool,
    pub release_threshold: usize,
    pub used: Gauge,
    pub reserved: Gauge,
    /// What the program has granted, by a device's ordinal or `None` for the host.
    pub access: BTreeMap<Option<usize>, Access>,
}

#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub now: usize,
    pub highest: usize,
}

impl Gauge {
    fn add(&mut self, bytes: usize) {
        self.now += bytes;
        self.highest = self.highest.max(self.now);
    }
}

impl Default for Settings {
    fn default() -> Self {
        let (release_threshold, used, reserved, access) = Default::default();
        let [follow_events, opportunistic, add_dependencies] = [true; 3];
        Self {
            follow_events,
            opportunistic,
            add_dependencies,
            release_threshold,
            used,
            reserved,
            access,
        }
    }
}

impl Home {
    pub fn of(device: &DeviceSlot) -> Self {
        Self { kind: Kind::Device, ordinal: device.ordinal }
    }
}

fn rounded(bytes: usize, unit: usize) -> usize {
    bytes.checked_next_multiple_of(unit).unwrap_or(usize::MAX)
}

/// After a synchronisation, lets the pools shrink to their thresholds.
pub(crate) fn shrink_pools(device: &DeviceSlot) {
    let has_excess = |pool: &&Arc<Pool>| pool.role != Role::Graphs && pool.excess() != 0;
    let pools: Vec<_> = POOLS.read().iter().filter(has_excess).cloned().collect();
    // A GPU waits for all its streams before it frees memory.
    let is_idle = |ordinal| Context::all_on(ordinal).iter().all(|it| it.timelines.are_idle());
    for pool in pools.iter().filter(|pool| pool.home.ordinal == device.ordinal) {
        pool.state.lock().spare.tidy(true);
        if !driver::is_exiting() && is_idle(device.ordinal) {
            pool.release(pool.excess(), false);
        }
    }
}

/// Allocates, at the cost of what the pools hold spare if the device is full.
pub(super) fn obtain(
    device: &DeviceSlot,
    bytes: usize,
    kind: Kind,
) -> Result<Arc<dyn anywarp_device::Memory>> {
    let place = if kind == Kind::Device { MemoryKind::Device } else { MemoryKind::Host };
    let memory = device.backend.allocate(bytes, place).or_else(|_| {
        let pools = POOLS.read().clone();
        pools.iter().for_each(|pool| pool.trim(0));
        device.backend.allocate(bytes, place)
    })?;
    Ok(memory.into())
}

impl Pool {
    fn new(home: Home, role: Role, most_bytes: usize) -> Arc<Self> {
        let most_bytes = if most_bytes == 0 { usize::MAX } else { rounded(most_bytes, LIMIT_UNIT) };
        Arc::new(Self { handle: handle::fresh(), home, role, most_bytes, state: Mutex::default() })
    }

    /// A `most_bytes` of 0 is no limit.
    pub fn create(home: Home, most_bytes: usize) -> Handle {
        let pool = Self::new(home, Role::Created, most_bytes);
        POOLS.write().push(pool.clone());
        pool.handle
    }

    fn built_in(home: Home, role: Role) -> Arc<Self> {
        let mut pools = POOLS.write();
        pools.iter().find(|it| it.home == home && it.role == role).cloned().unwrap_or_else(|| {
            let pool = Self::new(home, role, 0);
            pools.push(pool.clone());
            pool
        })
    }

    pub fn default_at(home: Home) -> Arc<Self> {
        Self::built_in(home, Role::Default)
    }

    pub fn for_graphs(home: Home) -> Arc<Self> {
        Self::built_in(home, Role::Graphs)
    }

    /// It keeps up to `kept_bytes` for the next call.
    pub(crate) fn for_library(home: Home, kept_bytes: usize) -> Arc<Self> {
        let pool = Self::built_in(home, Role::Library);
        pool.settings(|it| it.release_threshold = kept_bytes);
        pool
    }

    pub fn current_at(home: Home) -> Arc<Self> {
        let is_it = |pool: &&Arc<Self>| pool.home == home && pool.state.lock().is_current;
        let chosen = POOLS.read().iter().find(is_it).cloned();
        chosen.unwrap_or_else(|| Self::default_at(home))
    }

    pub fn make_current(&self, home: Home) -> Result<()> {
        if home != self.home {
            fail!(InvalidValue, "the pool's memory is in another place");
        }
        for pool in POOLS.write().iter().filter(|pool| pool.home == home) {
            pool.state.lock().is_current = pool.handle == self.handle;
        }
        Ok(())
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get()?;
        match POOLS.read().iter().find(|it| it.handle == handle && !it.state.lock().destroyed) {
            Some(pool) => Ok(pool.clone()),
            None => fail!(InvalidValue, "{handle:#x} is not a live pool handle"),
        }
    }

    /// Its allocations stay valid, and its memory goes once they are freed.
    pub fn destroy(&self) -> Result<()> {
        if self.role != Role::Created {
            fail!(InvalidValue, "a default pool cannot be destroyed");
        }
        let mut state = self.state.lock();
        (state.destroyed, state.is_current, state.settings.release_threshold) = (true, false, 0);
        drop(state);
        shrink_pools(driver::device(self.home.ordinal as i32)?);
        // That passes over a pool that never grew.
        self.release(0, false);
        Ok(())
    }

    /// Takes over an ordinary allocation, to free it when its users are done.
    pub(super) fn retire(allocation: Allocation, users: Users) {
        let Allocation { kind, ordinal, bytes, memory, .. } = allocation;
        let pool = Self::new(Home { kind, ordinal }, Role::Created, 0);
        let mut state = pool.state.lock();
        state.spare.add_chunk(memory, bytes, users);
        state.settings.reserved.add(bytes);
        state.destroyed = true;
        drop(state);
        POOLS.write().push(pool);
    }

    pub fn settings<T>(&self, action: impl FnOnce(&mut Settings) -> T) -> T {
        action(&mut self.state.lock().settings)
    }

    fn excess(&self) -> usize {
        self.settings(|it| it.reserved.now.saturating_sub(it.used.now.max(it.release_threshold)))
    }

    /// Frees idle chunks, but keeps at least `keep` bytes.
    pub fn trim(&self, keep: usize) {
        self.release(self.settings(|it| it.reserved.now.saturating_sub(keep)), true);
    }

    fn release(&self, mut most: usize, poll: bool) {
        let (mut state, mut chunks) = (self.state.lock(), Vec::new());
        state.spare.tidy(poll);
        while let Some((bytes, chunk)) = state.spare.release(most) {
            most -= bytes;
            state.settings.reserved.now -= bytes;
            chunks.push(chunk);
        }
        let is_over = state.destroyed && state.settings.reserved.now == 0;
        drop(state);
        if is_over {
            POOLS.write().retain(|pool| pool.handle != self.handle);
        }
    }

    /// Adds a chunk, and takes the first `bytes` of it.
    fn grow(&self, bytes: usize) -> Result<Piece> {
        let (size, most) = (rounded(bytes, CHUNK), self.most_bytes);
        let claim = |it: &mut Settings| {
            let total = it.reserved.now.checked_add(size).filter(|&total| total <= most);
            total.map(|total| it.reserved.now = total).is_some()
        };
        if !(self.settings(claim) || (self.trim(0), self.settings(claim)).1) {
            fail!(OutOfMemory, "cannot allocate {bytes} bytes: the pool's limit is {most}");
        }
        let chunk = obtain(driver::device(self.home.ordinal as i32)?, size, self.home.kind);
        let mut state = self.state.lock();
        state.settings.reserved.now -= size;
        let chunk = chunk?;
        state.settings.reserved.add(size);
        state.spare.add_chunk(chunk, size, Users::default());
        let piece = state.spare.take(bytes, Users::are_done);
        piece.ok_or_else(|| Error::new(Status::Unknown, "a pool lost its new chunk"))
    }

    /// Memory for the later work of `stream`, or else for use at once. `bytes` is not zero.
    pub(crate) fn take(
        self: &Arc<Self>,
        bytes: usize,
        stream: Option<&Stream>,
    ) -> Result<Allocation> {
        let (size, id) = (rounded(bytes, ALLOCATION_ALIGNMENT), stream.map(Stream::id));
        let is_safe = |users: &Users| users.are_done() || id.is_some() && users.stream == id;
        let mut state = self.state.lock();
        let Settings { opportunistic, add_dependencies, .. } = state.settings;
        state.spare.tidy(opportunistic);
        let found = state.spare.take(size, is_safe);
        drop(state);
        let Piece { start, chunk, users } = match found.map_or_else(|| self.grow(size), Ok) {
            Err(error) if add_dependencies && stream.is_some() => {
                self.state.lock().spare.take(size, |_| true).ok_or(error)?
            }
            outcome => outcome?,
        };
        self.settings(|it| it.used.add(bytes));
        let ends = users.iter().filter(|users| !is_safe(users)).flat_map(|users| &users.ends);
        for (stream, end) in stream.into_iter().cycle().zip(ends) {
            // SAFETY: a wait names no memory.
            unsafe { stream.submit(Command::Wait(end.clone())) }?;
        }
        let Home { kind, ordinal } = self.home;
        Ok(Allocation::new(ordinal, chunk, start, bytes, kind, Source::Pool(self.clone())))
    }

    pub(crate) fn give_back(&self, start: u64, bytes: usize, users: Users) {
        let (mut state, size) = (self.state.lock(), rounded(bytes, ALLOCATION_ALIGNMENT));
        state.settings.used.now -= bytes;
        state.spare.put(start, size, users);
    }
}
