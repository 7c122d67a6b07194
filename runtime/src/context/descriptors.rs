//! The slots of a context's table of textures and surfaces. `anywarp_contract::texture` says how
//! kernels use it.
//!
//! Programs destroy an object right after the launch that uses it, and that must not wait. So a
//! slot goes through three states: it is *released* when its last holder lets go, *retired* with the
//! work that was then queued, and zeroed and free once that work has run. [`Context::sweep`] moves
//! slots along. A slot also names the allocation under it, whose free zeroes it first.

use super::Context;
use crate::{Result, fail};
use anywarp_contract::texture::{self, Descriptor, SLOTS};
use anywarp_device::{Event, Place, Transfer};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};

/// Spares the frees of a process that has never had a slot.
static ARE_IN_USE: AtomicBool = AtomicBool::new(false);

/// Ids. Any thread may add one, also a queue's own, which must not mark its queue.
type Released = Arc<Mutex<Vec<u32>>>;

#[derive(Default)]
pub(super) struct Descriptors {
    released: Released,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The last slot that was ever used.
    highest: u16,
    free: VecDeque<u16>,
    /// For each id that is in the table, the allocation under it.
    written: FxHashMap<u32, usize>,
    by_allocation: BTreeSet<(usize, u32)>,
    retired: VecDeque<Retired>,
}

struct Retired {
    ids: Vec<u32>,
    users: Vec<Arc<dyn Event>>,
}

/// Keeps a descriptor in the table.
pub struct Slot {
    /// What kernels are given.
    pub handle: u64,
    released: Released,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.released.lock().push(self.handle as u32);
    }
}

impl State {
    fn over(&self, allocation: usize) -> Vec<u32> {
        let pairs = self.by_allocation.range((allocation, 0)..=(allocation, u32::MAX));
        pairs.map(|&(_, id)| id).collect()
    }
}

impl Context {
    /// The table's address, for a launch.
    pub(crate) fn descriptors(&self) -> Result<u64> {
        self.sweep().and_then(|()| self.descriptor_table())
    }

    /// Writes what `describe` makes of an id. `allocation` is the id of the memory that it reads.
    pub(crate) fn add_descriptor(
        &self,
        allocation: usize,
        describe: impl FnOnce(u32) -> Descriptor,
    ) -> Result<Slot> {
        // Counted for the process, so that another context's handle is as unknown as a stale one.
        static GENERATION: AtomicU16 = AtomicU16::new(0);
        self.check().and_then(|()| self.descriptors())?;
        ARE_IN_USE.store(true, Relaxed);
        let state = &mut *self.descriptors.state.lock();
        let slot = match state.free.pop_front() {
            Some(slot) => slot,
            None if usize::from(state.highest) + 1 < SLOTS => {
                state.highest += 1;
                state.highest
            }
            None => fail!(
                OutOfMemory,
                "a context cannot have more than {} textures and surfaces in use",
                state.highest
            ),
        };
        let id = texture::id(slot, GENERATION.fetch_add(1, Relaxed));
        let descriptor = describe(id);
        self.write_descriptor(slot, &descriptor).inspect_err(|_| state.free.push_back(slot))?;
        state.written.insert(id, allocation);
        state.by_allocation.insert((allocation, id));
        Ok(Slot { handle: descriptor.handle(), released: self.descriptors.released.clone() })
    }

    /// Never waits for the program's work.
    pub(crate) fn sweep(&self) -> Result<()> {
        let ids = std::mem::take(&mut *self.descriptors.released.lock());
        let state = &mut *self.descriptors.state.lock();
        if !ids.is_empty() {
            state.retired.push_back(Retired { ids, users: self.timelines.ends()? });
        }
        let is_unused = |it: &mut Retired| it.users.iter().all(|end| end.has_happened());
        while let Some(retired) = state.retired.pop_front_if(is_unused) {
            self.erase(state, retired.ids)?;
        }
        Ok(())
    }

    /// Ends every context's descriptors over an allocation: at once, or after the work that is queued.
    pub(crate) fn revoke_descriptors(allocation: usize, at_once: bool) {
        for context in ARE_IN_USE.load(Relaxed).then(Self::all).unwrap_or_default() {
            let mut state = context.descriptors.state.lock();
            let ids = state.over(allocation);
            // These fail only on a device that runs no more kernels.
            if at_once {
                _ = context.erase(&mut state, ids);
            } else if !ids.is_empty() {
                drop(state);
                context.descriptors.released.lock().extend(ids);
                _ = context.sweep();
            }
        }
    }

    /// Passes over those that are gone already.
    fn erase(&self, state: &mut State, ids: Vec<u32>) -> Result<()> {
        for id in ids {
            if let Some(allocation) = state.written.remove(&id) {
                state.by_allocation.remove(&(allocation, id));
                state.free.push_back(id as u16);
                self.write_descriptor(id as u16, &Descriptor::default())?;
            }
        }
        Ok(())
    }

    fn write_descriptor(&self, slot: u16, descriptor: &Descriptor) -> Result<()> {
        let bytes = descriptor.to_bytes();
        let address = self.descriptor_table()? + u64::from(slot) * Descriptor::BYTES as u64;
        let (to, from) =
            (Place::linear(address, false), Place::linear(bytes.as_ptr() as u64, true));
        let transfer = Transfer { to, from, extent: [bytes.len(), 1, 1] };
        // SAFETY: the table has a slot for every 16-bit number.
        Ok(unsafe { self.setup_queue.transfer_now(transfer) }?)
    }
}
