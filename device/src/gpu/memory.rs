//! Allocations and registered memory, and a map of them for transfers.

use super::native::{Gpu, Origin};
use crate::{Error, Event, Memory, MemoryKind, Result};
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// More than any machine has. A driver's own arithmetic overflows on the largest sizes.
const IMPOSSIBLE_BYTES: usize = 1 << 46;

/// What the driver knows of, on any GPU, by its first address.
static RANGES: Mutex<BTreeMap<u64, Range>> = Mutex::new(BTreeMap::new());

struct Range {
    end: u64,
    home: Home,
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

pub fn home(address: u64, bytes: usize) -> Home {
    match RANGES.lock().range(..=address).next_back() {
        Some((_, range)) if address + bytes as u64 <= range.end => range.home,
        Some((_, range)) if address < range.end => Home::Mixed,
        _ => Home::Pageable,
    }
}

/// Keeps the allocation around `address` until `end`.
pub fn keep_until(address: u64, end: Arc<dyn Event>) {
    if let Some((_, range)) = RANGES.lock().range_mut(..=address).next_back() {
        while range.visitors.pop_front_if(|visitor| visitor.has_happened()).is_some() {}
        range.visitors.push_back(end);
    }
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
}

impl Allocation {
    pub fn new(gpu: &'static dyn Gpu, bytes: usize, kind: MemoryKind) -> Result<Self> {
        let outcome = match bytes < IMPOSSIBLE_BYTES {
            true => gpu.allocate(bytes, kind),
            false => Err(Error::OutOfMemory(String::new())),
        };
        let start = outcome.map_err(|error| match (error, kind) {
            (Error::OutOfMemory(_), MemoryKind::Device) => {
                let (free, total) = (gpu.free_bytes(), gpu.properties().memory_bytes);
                Error::OutOfMemory(format!(
                    "cannot allocate {bytes} bytes: {free} of the device's {total} are free"
                ))
            }
            (Error::OutOfMemory(_), MemoryKind::Host) => {
                Error::OutOfMemory(format!("cannot allocate {bytes} bytes of pinned memory"))
            }
            (other, _) => other,
        })?;
        Ok(Self { gpu, start, address: start, bytes, origin: Origin::Allocated(kind) }.listed())
    }

    pub fn register(gpu: &'static dyn Gpu, start: u64, bytes: usize) -> Result<Self> {
        let address = gpu.register(start, bytes)?;
        Ok(Self { gpu, start, address, bytes, origin: Origin::Registered }.listed())
    }

    fn listed(self) -> Self {
        let home = match self.origin {
            Origin::Allocated(MemoryKind::Device) => Home::Gpu(self.gpu),
            _ => Home::Pinned,
        };
        let end = self.start + self.bytes as u64;
        RANGES.lock().insert(self.start, Range { end, home, visitors: VecDeque::new() });
        self
    }
}

impl Memory for Allocation {
    fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let range = RANGES.lock().remove(&self.start);
        range.iter().flat_map(|range| &range.visitors).for_each(|visitor| visitor.wait());
        // SAFETY: the memory was obtained in this way, and nothing uses it any more.
        self.gpu.mention(unsafe { self.gpu.release(self.start, self.bytes, self.origin) });
    }
}
