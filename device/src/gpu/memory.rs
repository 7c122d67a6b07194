//! Allocations, mappings and registered memory, and a map of them for transfers.

use super::native::{Gpu, Origin};
use crate::{Error, Event, Exported, Memory, MemoryKind, Result};
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// More than any machine has. A driver's own arithmetic overflows on the largest sizes.
const IMPOSSIBLE_BYTES: usize = 1 << 46;

/// What the driver knows of, on any GPU, by its first address.
static RANGES: Mutex<BTreeMap<u64, Range>> = Mutex::new(BTreeMap::new());

/// Spares other programs' transfers the questions about mappings.
static HAS_MAPPINGS: AtomicBool = AtomicBool::new(false);

struct Range {
    end: u64,
    home: Home,
    /// The GPU whose driver was asked for it.
    maker: &'static dyn Gpu,
    /// For a mapping, the other GPUs that may read and write it.
    guests: Option<Vec<&'static dyn Gpu>>,
    /// The ends of other GPUs' transfers. The owner only waits for its own GPU.
    visitors: VecDeque<Arc<dyn Event>>,
}

/// Where some bytes lie.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Gpu(&'static dyn Gpu),
    Pinned,
    Pageable,
    /// They start in registered memory and go on beyond it, which a driver may refuse.
    Mixed,
}

impl Home {
    pub fn other_than(self, gpu: &'static dyn Gpu) -> Option<&'static dyn Gpu> {
        match self {
            Self::Gpu(other) if other != gpu => Some(other),
            _ => None,
        }
    }
}

fn around(ranges: &BTreeMap<u64, Range>, address: u64) -> Option<&Range> {
    Some(ranges.range(..=address).next_back()?.1).filter(|range| address < range.end)
}

/// Bytes that start in a mapping may go on through its neighbours.
pub fn home(address: u64, bytes: usize) -> Home {
    match around(&RANGES.lock(), address) {
        Some(range) if address + bytes as u64 <= range.end || range.guests.is_some() => range.home,
        Some(_) => Home::Mixed,
        None => Home::Pageable,
    }
}

/// How many bytes lie between an address and the end of its mapping, if it is in one.
pub fn bytes_to_seam(address: u64) -> Option<usize> {
    let ranges = HAS_MAPPINGS.load(Relaxed).then(|| RANGES.lock())?;
    around(&ranges, address).filter(|it| it.guests.is_some()).map(|it| (it.end - address) as usize)
}

/// Whether one address is in a mapping that is closed to the GPU that made the other's memory. A
/// driver may have either GPU do a copy between them.
pub fn is_closed_between(addresses: [u64; 2]) -> bool {
    let Some(ranges) = HAS_MAPPINGS.load(Relaxed).then(|| RANGES.lock()) else { return false };
    let [Some(a), Some(b)] = addresses.map(|it| around(&ranges, it)) else { return false };
    let bars = |it: &Range, gpu| it.guests.as_ref().is_some_and(|guests| !guests.contains(&gpu));
    a.maker != b.maker && (bars(a, b.maker) || bars(b, a.maker))
}

/// Keeps the allocation around `address` until `end`.
pub fn keep_until(address: u64, end: Arc<dyn Event>) {
    if let Some((_, range)) = RANGES.lock().range_mut(..=address).next_back() {
        while range.visitors.pop_front_if(|visitor| visitor.has_happened()).is_some() {}
        range.visitors.push_back(end);
    }
}

/// A range's entry in the map. Dropping one waits for other GPUs' transfers.
pub struct Listing(u64);

impl Listing {
    fn new(maker: &'static dyn Gpu, start: u64, bytes: usize, home: Home, mapped: bool) -> Self {
        let (end, guests) = (start + bytes as u64, mapped.then(Vec::new));
        RANGES.lock().insert(start, Range { end, home, maker, guests, visitors: VecDeque::new() });
        Self(start)
    }

    pub fn of_mapping(gpu: &'static dyn Gpu, start: u64, bytes: usize) -> Self {
        HAS_MAPPINGS.store(true, Relaxed);
        Self::new(gpu, start, bytes, Home::Gpu(gpu), true)
    }

    /// Names the other GPUs that may read and write a mapping.
    pub fn open_to(&self, guests: Vec<&'static dyn Gpu>) {
        RANGES.lock().entry(self.0).and_modify(|range| range.guests = Some(guests));
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let range = RANGES.lock().remove(&self.0);
        range.iter().flat_map(|range| &range.visitors).for_each(|visitor| visitor.wait());
    }
}

/// Does not ask the driver for a size that cannot be had.
pub fn within_reason<T>(bytes: usize, ask: impl FnOnce() -> Result<T>) -> Result<T> {
    if bytes < IMPOSSIBLE_BYTES { ask() } else { Err(Error::OutOfMemory(String::new())) }
}

/// Asks the driver for memory, and says what has run out.
pub fn obtain<T>(
    gpu: &dyn Gpu,
    bytes: usize,
    kind: MemoryKind,
    ask: impl FnOnce() -> Result<T>,
) -> Result<T> {
    within_reason(bytes, ask).map_err(|error| match (error, kind) {
        (Error::OutOfMemory(_), MemoryKind::Device) => {
            let (free, total) = (gpu.free_bytes(), gpu.properties().memory_bytes);
            Error::OutOfMemory(format!(
                "cannot allocate {bytes} bytes: {free} of the device's {total} are free"
            ))
        }
        (Error::OutOfMemory(_), MemoryKind::Host) => {
            Error::OutOfMemory(format!("cannot allocate {bytes} bytes of pinned memory"))
        }
        (Error::OutOfMemory(_), MemoryKind::Managed) => {
            Error::OutOfMemory(format!("cannot allocate {bytes} bytes of managed memory"))
        }
        (other, _) => other,
    })
}

/// Dropping one may wait for its GPU.
pub struct Allocation {
    gpu: &'static dyn Gpu,
    /// Where it was made or registered.
    start: u64,
    /// Where the GPU sees it.
    address: u64,
    bytes: usize,
    origin: Origin,
    listing: Option<Listing>,
}

impl Allocation {
    pub fn new(gpu: &'static dyn Gpu, bytes: usize, kind: MemoryKind) -> Result<Self> {
        let start = obtain(gpu, bytes, kind, || gpu.allocate(bytes, kind))?;
        Ok(Self::listed(gpu, [start; 2], bytes, Origin::Allocated(kind)))
    }

    pub fn register(gpu: &'static dyn Gpu, start: u64, bytes: usize) -> Result<Self> {
        let address = gpu.register(start, bytes)?;
        Ok(Self::listed(gpu, [start, address], bytes, Origin::Registered))
    }

    fn listed(
        gpu: &'static dyn Gpu,
        [start, address]: [u64; 2],
        bytes: usize,
        origin: Origin,
    ) -> Self {
        let home = match origin {
            Origin::Allocated(kind) if gpu.holds(kind) => Home::Gpu(gpu),
            _ => Home::Pinned,
        };
        let listing = Some(Listing::new(gpu, start, bytes, home, false));
        Self { gpu, start, address, bytes, origin, listing }
    }
}

impl Memory for Allocation {
    fn address(&self) -> u64 {
        self.address
    }

    fn export(&self) -> Result<Exported> {
        self.gpu.export(self.start, self.bytes)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.listing = None;
        // SAFETY: the memory was obtained in this way, and nothing uses it any more.
        self.gpu.mention(unsafe { self.gpu.release(self.start, self.bytes, self.origin) });
    }
}
