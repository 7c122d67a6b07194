//! Small allocations. They stay off the program's heap, which a kernel's overrun would corrupt.

use super::pages::Pages;
use crate::ALLOCATION_ALIGNMENT;
use parking_lot::Mutex;

/// Kernels often read a little past an array's end, which a GPU's large pages forgive.
pub const SLACK: usize = 4096;

const SLAB_BYTES: usize = 2 << 20;
/// A freed slot of this size gives its memory back.
const LARGE_SLOT: usize = 256 << 10;

/// The free slots of each power of two. Slabs are never unmapped.
static FREE: [Mutex<Vec<usize>>; usize::BITS as usize] = [const { Mutex::new(Vec::new()) }; _];

pub struct Slot {
    pub address: usize,
    size: usize,
}

impl Slot {
    /// Zeroed.
    pub fn new(bytes: usize) -> Option<Self> {
        let size = bytes.max(ALLOCATION_ALIGNMENT).next_power_of_two();
        let mut free = FREE[size.ilog2() as usize].lock();
        if free.is_empty() {
            // Not a power of two, or like arrays would compete for the same cache sets.
            let stride = size + size.min(SLACK) + ALLOCATION_ALIGNMENT;
            let count = SLAB_BYTES.div_ceil(stride);
            let slab = Pages::zeroed(SLACK + count * stride + SLACK).ok()?;
            free.extend(
                (0..count).rev().map(|index| slab.start() as usize + SLACK + index * stride),
            );
            std::mem::forget(slab);
        }
        let address = free.pop()?;
        drop(free);
        // SAFETY: the slot is ours now, and this long.
        unsafe { (address as *mut u8).write_bytes(0, bytes) };
        Some(Self { address, size })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if self.size >= LARGE_SLOT {
            let start = self.address.next_multiple_of(SLACK);
            // SAFETY: these pages lie within the slot.
            unsafe { libc::madvise(start as _, self.size - SLACK, libc::MADV_DONTNEED) };
        }
        FREE[self.size.ilog2() as usize].lock().push(self.address);
    }
}
