//! Pools: memory that is taken and given back in stream order, without the host waiting.

use super::spare::{Piece, Spare, Users};
use super::{Allocation, Kind, Sharing, Source};
use crate::handle::{self, Handle};
use crate::{Context, DeviceSlot, Error, Result, Status, driver, fail, process};
use anywarp_device::{ALLOCATION_ALIGNMENT, Access, Event};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A pool grows by multiples of this.
const CHUNK: usize = 2 << 20;

/// NVIDIA's pools grow by this much, so programs get at least as much under a lower limit.
const LIMIT_UNIT: usize = 32 << 20;

/// How many streams an allocation asks whether their frees have happened.
const POLLED_STREAMS: usize = 16;

/// The built-in ones come first. A destroyed pool stays until it holds nothing.
static POOLS: RwLock<BTreeMap<(Role, Handle), Arc<Pool>>> = RwLock::new(BTreeMap::new());

/// Those that the program has chosen in place of a default pool.
static CURRENT: RwLock<Vec<Arc<Pool>>> = RwLock::new(Vec::new());

/// What kind of memory a pool has, and which device allocates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home {
    pub kind: Kind,
    pub ordinal: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Default,
    /// Backs the allocation nodes of graphs.
    Graphs,
    /// Holds the temporary results of our libraries.
    Library,
    /// Holds ordinary allocations that were freed in stream order, until that has happened.
    Retired,
    Created,
}

pub struct Pool {
    pub handle: Handle,
    pub home: Home,
    pub sharing: Sharing,
    role: Role,
    most_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    spare: Spare,
    settings: Settings,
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
    pub(super) fn add(&mut self, bytes: usize) {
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

fn pools_where(test: impl Fn(&Pool) -> bool) -> Vec<Arc<Pool>> {
    POOLS.read().values().filter(|pool| test(pool)).cloned().collect()
}

/// Whether freeing memory now would not make the host wait.
pub(super) fn may_free(device: &DeviceSlot) -> bool {
    let is_idle = || Context::all_on(device.ordinal).iter().all(|it| it.timelines.are_idle());
    !process::is_exiting() && (!device.backend.waits_to_free() || is_idle())
}

/// After a synchronisation, lets the pools shrink to their thresholds.
pub(super) fn shrink_pools(device: &DeviceSlot) {
    let is_there = |pool: &Pool| pool.home.ordinal == device.ordinal && pool.role != Role::Graphs;
    for pool in pools_where(|pool| is_there(pool) && pool.excess() != 0) {
        pool.shrink(device, usize::MAX);
    }
}

/// After a context's end, gives back what was only kept for reuse.
pub(crate) fn give_back_spare(device: &DeviceSlot) {
    shrink_pools(device);
    if may_free(device) {
        let is_kept = |it: &Pool| it.home.ordinal == device.ordinal && it.role == Role::Library;
        pools_where(is_kept).iter().for_each(|pool| pool.trim(0));
        device.backend.trim();
    }
}

/// For a device that is full.
pub(super) fn give_back_all(device: &DeviceSlot) {
    pools_where(|_| true).iter().for_each(|pool| pool.trim(0));
    device.backend.trim();
}

/// Allocates, at the cost of what the pools hold spare if the device is full.
pub(super) fn obtain(
    device: &DeviceSlot,
    bytes: usize,
    kind: Kind,
) -> Result<Arc<dyn anywarp_device::Memory>> {
    let place = kind.on_device();
    let memory = device.backend.allocate(bytes, place).or_else(|_| {
        give_back_all(device);
        device.backend.allocate(bytes, place)
    })?;
    Ok(memory.into())
}

impl Pool {
    fn new(home: Home, role: Role, most_bytes: usize, sharing: Sharing) -> Arc<Self> {
        let most_bytes = if most_bytes == 0 { usize::MAX } else { rounded(most_bytes, LIMIT_UNIT) };
        Arc::new(Self {
            handle: handle::fresh(),
            home,
            sharing,
            role,
            most_bytes,
            state: Mutex::default(),
        })
    }

    /// A `most_bytes` of 0 is no limit.
    pub fn create(home: Home, most_bytes: usize, sharing: Sharing) -> Handle {
        let pool = Self::new(home, Role::Created, most_bytes, sharing);
        POOLS.write().insert((pool.role, pool.handle), pool.clone());
        pool.handle
    }

    fn built_in(home: Home, role: Role) -> Arc<Self> {
        let mut pools = POOLS.write();
        let mut alike = pools.range((role, 0)..=(role, Handle::MAX)).map(|(_, pool)| pool);
        alike.find(|it| it.home == home).cloned().unwrap_or_else(|| {
            let pool = Self::new(home, role, 0, Sharing::Private);
            pools.insert((role, pool.handle), pool.clone());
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
        let chosen = CURRENT.read().iter().find(|pool| pool.home == home).cloned();
        chosen.unwrap_or_else(|| Self::default_at(home))
    }

    pub fn make_current(self: &Arc<Self>, home: Home) -> Result<()> {
        self.check_is_own()?;
        if home != self.home {
            fail!(InvalidValue, "the pool's memory is in another place");
        }
        let mut current = CURRENT.write();
        current.retain(|pool| pool.home != home);
        current.push(self.clone());
        Ok(())
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get()?;
        let pools = POOLS.read();
        let roles = [Role::Created, Role::Default, Role::Graphs];
        let found = roles.into_iter().find_map(|role| pools.get(&(role, handle)));
        match found.filter(|pool| !pool.state.lock().destroyed) {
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
        (state.destroyed, state.settings.release_threshold) = (true, 0);
        drop(state);
        CURRENT.write().retain(|pool| pool.handle != self.handle);
        self.shrink(driver::device(self.home.ordinal as i32)?, usize::MAX);
        Ok(())
    }

    /// Takes over an ordinary allocation, to free it when its users are done.
    pub(super) fn retire(allocation: Arc<Allocation>, users: Users) -> Result<()> {
        let Allocation { kind, ordinal, bytes, .. } = *allocation;
        let memory = allocation.memory.clone();
        drop(allocation);
        let pool = Self::built_in(Home { kind, ordinal }, Role::Retired);
        let mut state = pool.state.lock();
        state.spare.add_chunk(memory, bytes, users);
        state.settings.reserved.add(bytes);
        drop(state);
        pool.shrink(driver::device(ordinal as i32)?, POLLED_STREAMS);
        Ok(())
    }

    pub fn settings<T>(&self, action: impl FnOnce(&mut Settings) -> T) -> T {
        action(&mut self.state.lock().settings)
    }

    fn excess(&self) -> usize {
        self.settings(|it| it.reserved.now.saturating_sub(it.used.now.max(it.release_threshold)))
    }

    /// Frees idle chunks, but keeps at least `keep` bytes.
    pub fn trim(&self, keep: usize) {
        if self.role == Role::Graphs && self.home.kind == Kind::Device {
            super::segment::trim(self.home.ordinal);
        }
        self.state.lock().spare.poll(usize::MAX);
        self.release(self.settings(|it| it.reserved.now.saturating_sub(keep)));
    }

    fn shrink(&self, device: &DeviceSlot, polled_streams: usize) {
        self.state.lock().spare.poll(polled_streams);
        self.release(if may_free(device) { self.excess() } else { 0 });
    }

    fn release(&self, mut most: usize) {
        let (mut state, mut chunks) = (self.state.lock(), Vec::new());
        while let Some((bytes, chunk)) = state.spare.release(most) {
            most -= bytes;
            state.settings.reserved.now -= bytes;
            chunks.push(chunk);
        }
        let is_over = state.destroyed && state.settings.reserved.now == 0;
        drop(state);
        if is_over {
            POOLS.write().remove(&(self.role, self.handle));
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
        let piece = state.spare.take(bytes, None);
        piece.ok_or_else(|| Error::new(Status::Unknown, "a pool lost its new chunk"))
    }

    /// Allocates for the later work of the stream with this id, which `follow` makes wait for an
    /// event. `bytes` is not zero.
    pub(crate) fn allocate(
        self: &Arc<Self>,
        bytes: usize,
        stream: usize,
        follow: impl Fn(&Arc<dyn Event>) -> Result<()>,
    ) -> Result<u64> {
        self.take(bytes, Some(stream), follow).map(Allocation::list)
    }

    /// Without a stream, the memory can be used at once.
    pub(super) fn take(
        self: &Arc<Self>,
        bytes: usize,
        id: Option<usize>,
        follow: impl Fn(&Arc<dyn Event>) -> Result<()>,
    ) -> Result<Allocation> {
        let size = rounded(bytes, ALLOCATION_ALIGNMENT);
        let is_safe = |users: &Users| users.are_done() || id.is_some() && users.stream == id;
        let mut state = self.state.lock();
        let Settings { opportunistic, add_dependencies, .. } = state.settings;
        if opportunistic {
            state.spare.poll(POLLED_STREAMS);
        }
        let found = state.spare.take(size, id);
        drop(state);
        let last_resort = |error| {
            let (spare, may_wait) =
                (&mut self.state.lock().spare, add_dependencies && id.is_some());
            let safe = spare.take(size, id).or_else(|| spare.scrape(size, is_safe));
            safe.or_else(|| spare.scrape(size, |_| may_wait)).ok_or(error)
        };
        let Piece { start, chunk, users } =
            found.map_or_else(|| self.grow(size).or_else(last_resort), Ok)?;
        self.settings(|it| it.used.add(bytes));
        users
            .iter()
            .filter(|users| !is_safe(users))
            .flat_map(|users| &users.ends)
            .try_for_each(follow)?;
        let Home { kind, ordinal } = self.home;
        Ok(Allocation::new(ordinal, chunk, start, bytes, kind, Source::Pool(self.clone())))
    }

    pub(crate) fn give_back(&self, start: u64, bytes: usize, users: Users) {
        let (mut state, size) = (self.state.lock(), rounded(bytes, ALLOCATION_ALIGNMENT));
        state.settings.used.now -= bytes;
        state.spare.put(start, size, users);
    }
}
