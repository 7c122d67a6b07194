//! Small allocations. They stay off the program's heap, which a kernel's overrun would corrupt.
//!
//! A freed slot stays warm, with its pages, for the next allocation of its size. Once too many are
//! warm they all give their pages back, and slabs that are then empty are unmapped.

use super::pages::PAGE;
use super::sharing::Region;
use crate::{ALLOCATION_ALIGNMENT, MemoryKind};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Kernels often read a little past an array's end, which a GPU's large pages forgive.
pub const SLACK: usize = 4096;

const SLAB_BYTES: usize = 2 << 20;
const MAX_WARM_BYTES: usize = 32 << 20;

/// Two for each power of two. An export shares a whole slab, so the host's memory has its own.
static CLASSES: [[Mutex<Class>; 2]; usize::BITS as usize] =
    [const { [const { Mutex::new(Class::new()) }; _] }; _];
static WARM_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Class {
    warm: Vec<usize>,
    /// The other free slots. The lowest go first, which lets the rest of the slabs empty.
    cold: BTreeSet<usize>,
    /// By its start, each with the number of its slots that are not cold.
    slabs: BTreeMap<usize, (Arc<Region>, usize)>,
}

pub struct Slot {
    pub address: usize,
    size: usize,
    class: &'static Mutex<Class>,
}

impl Class {
    const fn new() -> Self {
        Self { warm: Vec::new(), cold: BTreeSet::new(), slabs: BTreeMap::new() }
    }

    fn slab_of(&mut self, address: usize) -> (usize, &mut (Arc<Region>, usize)) {
        let (&start, slab) = self.slabs.range_mut(..address).next_back().expect("it is in a slab");
        (start, slab)
    }

    fn take(&mut self, size: usize) -> Option<usize> {
        if let Some(address) = self.warm.pop() {
            WARM_BYTES.fetch_sub(size, Relaxed);
            return Some(address);
        }
        if self.cold.is_empty() {
            // Not a power of two, or like arrays would compete for the same cache sets.
            let stride = size + size.min(SLACK) + ALLOCATION_ALIGNMENT;
            let count = SLAB_BYTES.div_ceil(stride);
            let slab = Region::zeroed(SLACK + count * stride + SLACK).ok()?;
            let start = slab.pages.start() as usize;
            self.cold = (0..count).map(|index| start + SLACK + index * stride).collect();
            self.slabs.insert(start, (Arc::new(slab), 0));
        }
        let address = self.cold.pop_first()?;
        self.slab_of(address).1.1 += 1;
        Some(address)
    }

    fn cool(&mut self, size: usize) {
        WARM_BYTES.fetch_sub(self.warm.len() * size, Relaxed);
        for address in std::mem::take(&mut self.warm) {
            let (start, (slab, taken)) = self.slab_of(address);
            *taken -= 1;
            if *taken == 0 {
                let slots = start..start + slab.pages.len();
                self.cold.extract_if(slots, |_| true).for_each(drop);
                self.slabs.remove(&start);
                continue;
            }
            let advice = if slab.is_shared() { libc::MADV_REMOVE } else { libc::MADV_DONTNEED };
            self.cold.insert(address);
            if size >= PAGE {
                let first = address.next_multiple_of(PAGE);
                let len = (address + size + SLACK) / PAGE * PAGE - first;
                // SAFETY: these pages lie within the slot and the gap after it.
                unsafe { libc::madvise(first as _, len, advice) };
            }
        }
    }
}

/// Gives back the memory of all free slots.
pub fn trim() {
    for (power, classes) in CLASSES.iter().enumerate() {
        classes.iter().for_each(|class| class.lock().cool(1 << power));
    }
}

impl Slot {
    /// Zeroed.
    pub fn new(bytes: usize, kind: MemoryKind) -> Option<Self> {
        let size = bytes.max(ALLOCATION_ALIGNMENT).next_power_of_two();
        let class = &CLASSES[size.ilog2() as usize][usize::from(kind == MemoryKind::Device)];
        let address = class.lock().take(size)?;
        // SAFETY: the slot is ours now, and this long.
        unsafe { (address as *mut u8).write_bytes(0, bytes) };
        Some(Self { address, size, class })
    }

    pub fn slab(&self) -> Arc<Region> {
        self.class.lock().slab_of(self.address).1.0.clone()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let warm_bytes = WARM_BYTES.fetch_add(self.size, Relaxed);
        self.class.lock().warm.push(self.address);
        if warm_bytes > MAX_WARM_BYTES {
            trim();
        }
    }
}
