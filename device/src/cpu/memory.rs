//! The CPU device's memory: slabs for small allocations, huge pages for large ones.

use super::pages::Pages;
use super::slabs::{SLACK, Slot};
use crate::{Error, Memory, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

pub const HUGE_PAGE: usize = 2 << 20;

/// Counts what is allocated, since Linux would promise more than the machine has.
pub struct Budget {
    total: u64,
    used: AtomicU64,
    large_allocations: AtomicUsize,
}

pub struct Allocation {
    address: usize,
    _backing: Backing,
    _charge: Charge,
}

/// Part of a budget, returned on drop.
pub struct Charge {
    budget: Arc<Budget>,
    bytes: u64,
}

/// Released on drop.
type Backing = Box<dyn Send + Sync>;

impl Budget {
    pub fn new(total: u64) -> Self {
        Self { total, used: 0.into(), large_allocations: 0.into() }
    }

    pub fn left(&self) -> u64 {
        self.total - self.used.load(Relaxed)
    }

    fn refusal(&self, bytes: usize) -> Error {
        let (left, total) = (self.left(), self.total);
        Error::OutOfMemory(format!(
            "cannot allocate {bytes} bytes: {left} of the device's {total} are free"
        ))
    }

    pub fn charge(self: &Arc<Self>, bytes: usize) -> Result<Charge> {
        let reserve = |used: u64| used.checked_add(bytes as u64).filter(|&sum| sum <= self.total);
        self.used.fetch_update(Relaxed, Relaxed, reserve).map_err(|_| self.refusal(bytes))?;
        Ok(Charge { budget: self.clone(), bytes: bytes as u64 })
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Allocation> {
        let charge = self.charge(bytes)?;
        let obtained = if bytes < HUGE_PAGE { slot(bytes) } else { self.pages(bytes) };
        let Some((address, backing)) = obtained else {
            drop(charge);
            return Err(self.refusal(bytes));
        };
        Ok(Allocation { address, _backing: backing, _charge: charge })
    }

    fn pages(&self, bytes: usize) -> Option<(usize, Backing)> {
        // Arrays that all began on a huge page would compete for the same cache sets.
        let colour = self.large_allocations.fetch_add(1, Relaxed) % 16 * (4096 + 512);
        let len = SLACK + HUGE_PAGE + colour + bytes + SLACK;
        let pages = Pages::zeroed(len).ok()?;
        // SAFETY: the pages are ours. Advice that is not taken costs only speed.
        unsafe { libc::madvise(pages.start().cast(), len, libc::MADV_HUGEPAGE) };
        Some((
            (pages.start() as usize + SLACK).next_multiple_of(HUGE_PAGE) + colour,
            Box::new(pages),
        ))
    }
}

fn slot(bytes: usize) -> Option<(usize, Backing)> {
    Slot::new(bytes).map(|slot| (slot.address, Box::new(slot) as _))
}

impl Memory for Allocation {
    fn address(&self) -> u64 {
        self.address as u64
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// The host's own memory, which this device already reaches.
pub struct Borrowed(pub u64);

impl Memory for Borrowed {
    fn address(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocations_are_aligned_and_bounded_by_the_budget() {
        let budget = Arc::new(Budget::new(8 << 20));
        let held = [1, 1000, 3 << 20, 4 << 20].map(|bytes| budget.allocate(bytes).unwrap());
        assert!(held.iter().all(|allocation| allocation.address() % 512 == 0));
        for bytes in [1 << 20, usize::MAX] {
            assert!(matches!(budget.allocate(bytes), Err(Error::OutOfMemory(_))));
        }
        drop(held);
        assert_eq!(budget.left(), 8 << 20);
    }
}
