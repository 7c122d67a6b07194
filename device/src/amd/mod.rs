//! AMD GPUs, through the HIP runtime of ROCm 6.3 and later.

mod discover;
mod environment;
mod hip;
mod launch;
mod leaks;
mod native;
mod properties;

pub use discover::{discover, has_kernel_driver};

use crate::Native;
use crate::gpu::memory::Allocation;
use crate::gpu::queue::GpuQueue;
use crate::gpu::{self, Notify};
use crate::{Code, Device, Error, Memory, MemoryKind, Monitor, Properties, Queue, Result};
use anywarp_contract::{CompiledKernel, Target};
use parking_lot::Mutex;
use std::ffi::c_int;
use std::sync::Arc;

/// One GPU. HIP cannot be unloaded, so this is never freed.
struct Gpu {
    api: &'static hip::Api,
    /// HIP's number for it.
    index: c_int,
    properties: Properties,
    notify: Notify,
    pools: gpu::Pools,
    /// The stream for halting, made at its first use.
    urgent: Mutex<Option<hip::Handle<hip::ihipStream_t>>>,
}

impl Gpu {
    fn enter(&self) -> Result<hip::Current> {
        self.api.enter(self.index)
    }

    fn mention(&self, outcome: Result<()>) {
        <dyn gpu::Gpu>::mention(self, outcome);
    }
}

pub struct Amd(&'static Gpu);

impl Device for Amd {
    fn properties(&self) -> &Properties {
        &self.0.properties
    }

    fn free_bytes(&self) -> u64 {
        gpu::Gpu::free_bytes(self.0)
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Allocation::new(self.0, bytes, kind)?))
    }

    fn trim(&self) {
        gpu::Gpu::pools(self.0).trim();
    }

    fn map(&self, host_address: u64, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Allocation::register(self.0, host_address, bytes)?))
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Arc<dyn Code>> {
        let CompiledKernel::Amd(image) = kernel else {
            return Err(Error::Unsupported("code for another target".into()));
        };
        Ok(Arc::new(launch::HipKernel::load(self.0, image.clone())?))
    }

    fn launches_cooperatively(&self) -> bool {
        true
    }

    fn queue(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(GpuQueue::new(self.0, monitor)))
    }

    fn native(&self) -> Native {
        let Target::Amd(processor) = &self.0.properties.target else {
            unreachable!("an AMD GPU's target is its processor");
        };
        let mut version: c_int = 0;
        // SAFETY: the call writes one number.
        unsafe { self.0.api.hipRuntimeGetVersion(&mut version) };
        let (release, processor) = (version as u32 / 10_000_000, processor.to_string());
        Native::Hip { release, processor, folders: discover::library_folders() }
    }
}
