//! The CPU device's memory: slabs for small allocations, huge pages for large ones.

use super::budget::{Budget, Charge, Place};
use super::sharing::Region;
use super::slabs::{SLACK, Slot};
use crate::{Exported, Memory, MemoryKind, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const HUGE_PAGE: usize = 2 << 20;

pub struct Allocation {
    address: usize,
    _charge: Charge,
    backing: Backing,
}

/// Released on drop.
enum Backing {
    Slot(Slot),
    Pages(Region),
}

impl Budget {
    pub fn allocate(self: &Arc<Self>, bytes: usize, kind: MemoryKind) -> Result<Allocation> {
        let (charge, is_small) = (self.charge(bytes)?, bytes < HUGE_PAGE);
        let Some((address, backing)) = (if is_small { slot(bytes, kind) } else { pages(bytes) })
        else {
            drop(charge);
            return Err(self.refusal(bytes));
        };
        let place = if is_small { Place::Touched } else { Place::Lazy(address) };
        Ok(Allocation { address, _charge: charge.at(place), backing })
    }
}

fn pages(bytes: usize) -> Option<(usize, Backing)> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    // Arrays that all began on a huge page would compete for the same cache sets.
    let colour = COUNT.fetch_add(1, Relaxed) % 16 * (4096 + 512);
    let len = SLACK + HUGE_PAGE + colour + bytes + SLACK;
    let region = Region::zeroed(len).ok()?;
    let start = region.pages.start();
    // SAFETY: the pages are ours. Advice that is not taken costs only speed.
    unsafe { libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE) };
    Some(((start as usize + SLACK).next_multiple_of(HUGE_PAGE) + colour, Backing::Pages(region)))
}

fn slot(bytes: usize, kind: MemoryKind) -> Option<(usize, Backing)> {
    Slot::new(bytes, kind).map(|slot| (slot.address, Backing::Slot(slot)))
}

impl Memory for Allocation {
    fn address(&self) -> u64 {
        self.address as u64
    }

    fn export(&self) -> Result<Exported> {
        match &self.backing {
            Backing::Slot(slot) => slot.slab().export(self.address),
            Backing::Pages(region) => region.export(self.address),
        }
    }
}

/// The host's own memory, which this device already reaches.
pub struct Borrowed(pub u64);

impl Memory for Borrowed {
    fn address(&self) -> u64 {
        self.0
    }
}
