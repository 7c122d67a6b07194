//! How much memory the CPU device has left. Linux would promise more than it has, and later kill.
//!
//! Free memory is a capacity less what is allocated, so it follows the program's allocations to the
//! byte. The capacity is what the limits leave, plus what the allocations have taken from them, less
//! a margin. It moves only when that is off by the margin, as programs compare two answers.

use super::kernel::STACK_BYTES;
use super::limits::Limits;
use super::pages;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// No program touches a margin's worth of pages in less.
const FRESH: Duration = Duration::from_millis(10);

pub struct Budget {
    pub total: u64,
    margin: u64,
    /// The address space that threads need for their stacks and heaps.
    thread_bytes: u64,
    limits: Limits,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    capacity: u64,
    used: u64,
    /// The part of that which is in files.
    in_files: u64,
    /// By each large allocation's start, the part of it that may still be untouched.
    lazy: BTreeMap<usize, Range<usize>>,
    /// Until this time, or until so much has been mapped, the capacity needs no new measurement.
    fresh_until: Option<Instant>,
    mapped_until: u64,
}

/// Part of a budget, returned on drop.
pub struct Charge {
    budget: Arc<Budget>,
    bytes: u64,
    place: Place,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// Pages that are touched at once.
    Touched,
    /// Pages from this address, which Linux provides at their first use.
    Lazy(usize),
    File,
}

impl Budget {
    pub fn new(limits: Limits, workers: u32) -> Self {
        let total = limits.on_mappings().fold(limits.on_pages().total, |all, it| all.min(it.total));
        let margin = (total / 64).clamp(8 << 20, 256 << 20);
        let thread_bytes = (u64::from(workers) + 2) * 2 * STACK_BYTES as u64;
        Self { total, margin, thread_bytes, limits, state: Mutex::default() }
    }

    fn measure(&self, state: &mut State) {
        let mut untouched = state.in_files.saturating_sub(self.limits.own_bytes("RssShmem"));
        state.lazy.retain(|_, range| {
            untouched += pages::untouched(range) as u64;
            range.start < range.end
        });
        let mut room = (self.limits.on_pages().left + state.used).saturating_sub(untouched);
        state.fresh_until = Some(Instant::now() + FRESH);
        for limit in self.limits.on_mappings() {
            let left = limit.left.saturating_sub(self.thread_bytes.min(limit.total / 4));
            (room, state.fresh_until) = (room.min(left + state.used - state.in_files), None);
        }
        room = room.min(self.total);
        if !(state.capacity..state.capacity + 2 * self.margin).contains(&room) {
            state.capacity = room.saturating_sub(self.margin);
        }
        state.mapped_until = pages::ever_mapped() + self.margin;
    }

    pub fn left(&self) -> u64 {
        let mut state = self.state.lock();
        self.measure(&mut state);
        state.left()
    }

    pub fn refusal(&self, bytes: usize) -> Error {
        let (left, total) = (self.state.lock().left(), self.total);
        Error::OutOfMemory(format!(
            "cannot allocate {bytes} bytes: {left} of the device's {total} are free"
        ))
    }

    /// For memory that is not mapped yet.
    pub fn charge(self: &Arc<Self>, wanted: usize) -> Result<Charge> {
        let (mut state, bytes) = (self.state.lock(), wanted as u64);
        if bytes > state.left()
            || pages::ever_mapped() + bytes > state.mapped_until
                && state.fresh_until.is_none_or(|time| Instant::now() > time)
        {
            self.measure(&mut state);
        }
        if bytes > state.left() {
            drop(state);
            return Err(self.refusal(wanted));
        }
        state.used += bytes;
        Ok(Charge { budget: self.clone(), bytes, place: Place::Touched })
    }
}

impl State {
    fn left(&self) -> u64 {
        self.capacity.saturating_sub(self.used)
    }
}

impl Charge {
    /// Lazy pages stay mapped until the charge is dropped.
    pub fn at(mut self, place: Place) -> Self {
        match place {
            Place::Touched => {}
            Place::Lazy(start) => {
                self.budget.state.lock().lazy.insert(start, start..start + self.bytes as usize);
            }
            Place::File => {
                let mut state = self.budget.state.lock();
                state.in_files += self.bytes;
                state.mapped_until = state.mapped_until.saturating_sub(self.bytes);
            }
        }
        self.place = place;
        self
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut state = self.budget.state.lock();
        state.used -= self.bytes;
        match self.place {
            Place::Touched => {}
            Place::Lazy(start) => _ = state.lazy.remove(&start),
            Place::File => state.in_files -= self.bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::limits::tests::machine;
    use super::*;
    use crate::{ALLOCATION_ALIGNMENT, Memory, MemoryKind::Device};

    const MIB: u64 = 1 << 20;

    #[test]
    fn free_memory_follows_allocations_and_other_processes() {
        let (root, limits) = machine(&[("meminfo", "MemTotal: 524288 kB")]);
        let leave = |mib: u64| {
            let text = format!("MemAvailable: {} kB", mib << 10);
            std::fs::write(root.path().join("meminfo"), text).unwrap();
        };
        let budget = Arc::new(Budget::new(limits, 1));
        leave(408);
        assert_eq!((budget.total, budget.left()), (512 * MIB, 400 * MIB));
        let held =
            [1, 1023, (1 << 20) - 1024, 99 << 20].map(|it| budget.allocate(it, Device).unwrap());
        assert!(held.iter().all(|it| it.address().is_multiple_of(ALLOCATION_ALIGNMENT as u64)));
        assert_eq!(budget.left(), 300 * MIB);

        // Pages that have been touched are not counted twice, and a small change does not show.
        // SAFETY: the allocation is longer.
        unsafe { (held[3].address() as *mut u8).write_bytes(1, 50 << 20) };
        leave(408 - 50 - 3);
        assert_eq!(budget.left(), 300 * MIB);

        leave(100);
        assert!((42 * MIB..=46 * MIB).contains(&budget.left()), "{}", budget.left());
        for bytes in [50 << 20, usize::MAX] {
            assert!(matches!(budget.allocate(bytes, Device), Err(Error::OutOfMemory(_))));
        }
        leave(408 - 50);
        assert!(budget.allocate(250 << 20, Device).is_ok());
        drop(held);
        leave(208);
        assert_eq!(budget.left(), 200 * MIB);
    }
}
