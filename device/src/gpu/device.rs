//! The `Device` of every GPU.

use super::driver::GpuDriver;
use super::memory::Allocation;
use super::queue::{GpuQueue, Orphans};
use super::state::GpuState;
use crate::{Code, Device, Error, Memory, MemoryKind, Monitor, Native, Properties, Queue, Result};
use anywarp_contract::CompiledKernel;
use std::sync::Arc;

pub struct GpuDevice {
    state: &'static GpuState,
    orphans: &'static Orphans,
}

impl GpuDevice {
    /// Drivers cannot be unloaded, so the GPU is never freed.
    pub fn boxed(driver: impl GpuDriver) -> Box<dyn Device> {
        let state = GpuState::new(Box::leak(Box::new(driver)));
        Box::new(Self { state, orphans: Box::leak(Box::default()) })
    }
}

impl Device for GpuDevice {
    fn properties(&self) -> &Properties {
        self.state.driver.properties()
    }

    fn free_bytes(&self) -> u64 {
        self.state.driver.free_bytes()
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Allocation::new(self.state.driver, bytes, kind)?))
    }

    /// This may wait for the GPU.
    fn trim(&self) {
        self.orphans.sweep(usize::MAX);
        self.state.streams.trim();
        self.state.staging.trim();
    }

    fn map(&self, host_address: u64, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Allocation::register(self.state.driver, host_address, bytes)?))
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Arc<dyn Code>> {
        let foreign = || Err(Error::Unsupported("code for another target".into()));
        self.state.driver.load(kernel).unwrap_or_else(foreign)
    }

    fn launches_cooperatively(&self) -> bool {
        self.state.driver.launches_cooperatively()
    }

    fn queue(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(GpuQueue::new(self.state, self.orphans, monitor)))
    }

    fn native(&self) -> Native {
        self.state.driver.native()
    }
}
