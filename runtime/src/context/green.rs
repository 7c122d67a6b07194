//! Green contexts. Each is a second name for a primary context, with streams of its own and a share
//! of the multiprocessors. The share is a hint: CUDA lets work run on more.

use crate::handle::{self, Handle, Table};
use crate::timeline::Timeline;
use crate::{DeviceSlot, Error, Result, Status, driver};
use anywarp_device::Event;
use parking_lot::Mutex;
use std::sync::Arc;

static GREENS: Table<Arc<Green>> = Table::new("green context");

/// By the handle that each has as a context.
static AS_CONTEXTS: Table<Arc<Green>> = Table::new("context");

pub struct Green {
    pub handle: Handle,
    pub as_context: Handle,
    pub device: &'static DeviceSlot,
    pub multiprocessors: u32,
    /// What its streams were told to wait for, which those that are yet to be made must too.
    pub(crate) awaited: Mutex<Vec<Arc<dyn Event>>>,
}

impl Green {
    pub(crate) fn list(device: &'static DeviceSlot, multiprocessors: u32) -> Handle {
        let (handle, as_context, awaited) = (handle::fresh(), handle::fresh(), Mutex::default());
        let green = Arc::new(Self { handle, as_context, device, multiprocessors, awaited });
        AS_CONTEXTS.insert(as_context, green.clone());
        GREENS.insert(handle, green);
        handle
    }

    /// Fails if another thread was first.
    pub(crate) fn unlist(&self) -> Result<()> {
        AS_CONTEXTS.remove(self.as_context).and(GREENS.remove(self.handle)).map(drop)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get()?;
        let status = if handle == 0 { Status::InvalidValue } else { Status::InvalidContext };
        GREENS.get(handle).map_err(|error| Error { status, ..error })
    }

    /// The one that a context's handle stands for, if any.
    pub fn behind(context: Handle) -> Option<Arc<Self>> {
        AS_CONTEXTS.find(context)
    }

    pub(crate) fn of(timeline: &Timeline) -> Option<Arc<Self>> {
        GREENS.find(*timeline.green.get()?)
    }
}
