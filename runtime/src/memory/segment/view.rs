//! A segment's addresses, and what is mapped there at the moment.

use crate::memory::peers;
use crate::{DeviceSlot, Result, driver};
use anywarp_device::{self as device, Access, Mapping, Memory, Pages};
use parking_lot::Mutex;
use std::sync::Arc;

pub struct View {
    pub device: &'static DeviceSlot,
    pub bytes: usize,
    /// Before the addresses, which must go last.
    pub mappings: Mutex<Vec<Arc<dyn Mapping>>>,
    addresses: Box<dyn Memory>,
}

impl View {
    pub fn reserve(device: &'static DeviceSlot, bytes: usize) -> Result<Self> {
        let unit = device.granularity()?;
        let bytes = bytes.next_multiple_of(unit);
        let addresses = device.virtual_memory()?.reserve(bytes, unit, 0)?;
        Ok(Self { device, bytes, mappings: Mutex::default(), addresses })
    }

    pub fn start(&self) -> u64 {
        self.addresses.address()
    }

    /// The devices that may use its device's memory, with that one.
    pub fn guests(&self) -> impl Iterator<Item = &'static DeviceSlot> {
        let (all, owner) = (driver::get().into_iter().flat_map(|it| &it.devices), self.device);
        all.filter(move |it| peers::may_use(it.ordinal, owner.ordinal))
    }

    pub fn open(&self, mapping: &dyn Mapping) -> device::Result<()> {
        self.guests().try_for_each(|guest| mapping.protect(&*guest.backend, Access::ReadWrite))
    }

    /// Maps the slabs one after another, and of the last as much as is needed.
    ///
    /// # Safety
    /// No work uses the addresses.
    pub unsafe fn map(&self, slabs: &[Arc<dyn Pages>]) -> device::Result<()> {
        let (mut mappings, mut done) = (self.mappings.lock(), 0);
        mappings.clear();
        for slab in slabs {
            let bytes = slab.bytes().min(self.bytes - done);
            // SAFETY: the addresses are reserved, and their mappings have just ended.
            let mapping = unsafe { slab.clone().map(self.start() + done as u64, 0, bytes) }?;
            self.open(&*mapping)?;
            mappings.push(mapping);
            done += bytes;
        }
        Ok(())
    }
}

impl Memory for View {
    fn address(&self) -> u64 {
        self.start()
    }
}
