//! The addresses of graphs' allocations, which get physical memory at a launch.
//!
//! An address is fixed when its node is made, and no two graphs have the same. What they share are
//! slabs of physical memory. A segment of addresses holds its slabs from a launch until all its blocks
//! are freed. It then leaves them mapped, and takes them again at no cost if they are still free.
//! Another segment may map them meanwhile, if its stream follows their users or those are done.
//!
//! ```text
//! launch g on s, h on s     // both map slab 1
//! launch g on s, h on t     // g is still running, so h moves to slab 2
//! ```

mod store;
mod tenancy;
mod view;

pub use tenancy::Tenancy;

use super::Users;
use super::pool::may_free;
use crate::{DeviceSlot, Result, fail};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use store::{HAS_RETIRED, STORE};
use view::View;

pub struct Segment {
    pub start: u64,
    pub bytes: usize,
    pub(super) view: Arc<View>,
}

impl Segment {
    /// It has at least `bytes`. The device has virtual memory management.
    pub(crate) fn new(device: &'static DeviceSlot, bytes: usize) -> Result<Arc<Self>> {
        let total = device.properties().memory_bytes;
        if bytes as u64 > total {
            fail!(OutOfMemory, "cannot allocate {bytes} bytes: the device has {total}");
        }
        let view = Arc::new(View::reserve(device, bytes)?);
        STORE.lock().add(view.clone());
        Ok(Arc::new(Self { start: view.start(), bytes: view.bytes, view }))
    }

    /// Keeps the memory that a [`Tenancy`] has now, until [`Self::release`].
    pub(super) fn keep(&self) {
        STORE.lock().tenant(self.start).holds += 1;
    }

    pub(super) fn release(&self, users: Users) {
        let mut store = STORE.lock();
        let known = &mut store.tenant(self.start).users;
        known.retain(|it| it.stream.is_none() || it.stream != users.stream);
        known.push(users);
        store.release(self.start);
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        STORE.lock().retire(self.start);
    }
}

/// Frees the slabs that no allocation and no unfinished work has.
pub(super) fn trim(ordinal: usize) {
    STORE.lock().trim(ordinal);
    sweep(|_| true);
}

/// Ends the mappings of segments that are gone, where that does not make the host wait.
pub(super) fn tidy() {
    if HAS_RETIRED.load(Relaxed) {
        sweep(may_free);
    }
}

fn sweep(is_allowed: impl Fn(&DeviceSlot) -> bool) {
    let mut retired = std::mem::take(&mut STORE.lock().retired);
    retired.retain(|(view, users)| !(store::are_done(users) && is_allowed(view.device)));
    let mut store = STORE.lock();
    store.retired.append(&mut retired);
    HAS_RETIRED.store(!store.retired.is_empty(), Relaxed);
}
