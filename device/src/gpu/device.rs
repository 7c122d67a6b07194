//! The `Device` of every GPU.

use super::driver::GpuDriver;
use super::memory::Allocation;
use super::native::Gpu;
use super::queue::{GpuQueue, Orphans};
use super::state::GpuState;
use crate::{Advice, Code, Device, Error, Memory, MemoryKind, Monitor, Native, Properties};
use crate::{Importer, Queue, Result, Translate, VirtualMemory};
use anywarp_contract::{CompiledKernel, Target};
use std::sync::Arc;

pub struct GpuDevice {
    state: &'static GpuState,
    orphans: &'static Orphans,
    importer: Option<Box<dyn Importer>>,
}

impl GpuDevice {
    /// Drivers cannot be unloaded, so the GPU is never freed.
    pub fn boxed(driver: impl GpuDriver) -> Box<dyn Device> {
        let state = GpuState::new(Box::leak(Box::new(driver)));
        Box::new(Self {
            state,
            orphans: Box::leak(Box::default()),
            importer: state.driver.importer(),
        })
    }
}

impl Drop for GpuDevice {
    fn drop(&mut self) {
        self.state.driver.hide();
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

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        self.state.driver.virtual_memory()
    }

    fn importer(&self) -> Option<&dyn Importer> {
        self.importer.as_deref()
    }

    fn advise(&self, address: u64, bytes: usize, advice: Advice) -> Result<()> {
        self.state.driver.advise(address, bytes, advice)
    }

    fn reaches(&self, other: &dyn Device) -> bool {
        let gpu: &dyn Gpu = self.state.driver;
        other.as_gpu().is_some_and(|other| other != gpu && gpu.reaches(other))
    }

    fn connect(&self, other: &dyn Device) -> Result<()> {
        match other.as_gpu().filter(|_| self.reaches(other)) {
            Some(other) => self.state.driver.connect(other),
            None => Err(Error::Unsupported("access to that GPU's memory".into())),
        }
    }

    fn as_gpu(&self) -> Option<&'static dyn Gpu> {
        Some(self.state.driver)
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Arc<dyn Code>> {
        let foreign = || Err(Error::Unsupported("code for another target".into()));
        self.state.driver.load(kernel).unwrap_or_else(foreign)
    }

    fn matrix_target(&self, translate: Translate) -> Option<Target> {
        self.state.driver.matrix_target(translate)
    }

    fn launches_cooperatively(&self) -> bool {
        self.state.driver.launches_cooperatively()
    }

    fn queue(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(GpuQueue::new(self.state, self.orphans, monitor)))
    }

    fn queue_apart(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(GpuQueue::new(self.state, self.orphans, monitor).apart()))
    }

    fn native(&self) -> Native {
        self.state.driver.native()
    }
}
