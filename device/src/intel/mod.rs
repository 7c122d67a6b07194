//! Intel GPUs, and Intel's CPU runtime, through OpenCL with unified shared memory.

mod builder;
mod discover;
mod drivers;
mod launch;
mod native;
mod opencl;
mod point;
mod program;
mod properties;
mod stream;

pub use builder::Builder;
pub use discover::discover;

use crate::Native;
use crate::gpu::memory::Allocation;
use crate::gpu::queue::GpuQueue;
use crate::gpu::{self, Notify};
use crate::{Code, Device, Error, Memory, MemoryKind, Monitor, Properties, Queue, Result};
use anywarp_contract::CompiledKernel;
use anywarp_contract::intel::Build;
use opencl::{Handle, Platform, SharedMemory, cl_device_id};
use parking_lot::Mutex;
use properties::{Abilities, Description};
use std::ffi::c_void;
use std::sync::Arc;

/// Which of Intel's OpenCL devices to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Gpu,
    /// The CPU runtime, which executes the same SPIR-V.
    Cpu,
}

/// Where the driver's binaries come from.
pub trait Binaries: Sync {
    /// What an earlier build gave under this key. It may be forgotten, but is never damaged.
    fn cached(&self, key: &[u8]) -> Option<Vec<u8>>;

    /// Has a [`Builder`] in another process make the binary, and caches it.
    fn build(&self, key: &[u8], build: &Build) -> Result<Vec<u8>>;
}

/// What the device needs of its user.
#[derive(Clone, Copy)]
pub struct Host {
    pub notify: Notify,
    pub binaries: &'static dyn Binaries,
}

/// One platform, with one context for all its devices.
struct Driver {
    platform: Platform,
    context: Handle<c_void>,
    usm: SharedMemory,
}

/// One device. Drivers cannot be unloaded, so this is never freed.
struct Gpu {
    driver: &'static Driver,
    device: Handle<c_void>,
    properties: Properties,
    abilities: Abilities,
    host: Host,
    pools: gpu::Pools,
    heap: Mutex<native::Heap>,
    /// Each is made at its first use: the stream for halting, and the kernel that copies rows.
    urgent: Mutex<Option<&'static stream::Stream>>,
    row_copier: Mutex<Option<program::Program>>,
}

impl Gpu {
    fn new(
        driver: &'static Driver,
        id: cl_device_id,
        description: Description,
        host: Host,
    ) -> Self {
        let (Description { properties, abilities, .. }, device) = (description, Handle(id));
        let (pools, heap, urgent, row_copier) = Default::default();
        Self { driver, device, properties, abilities, host, pools, heap, urgent, row_copier }
    }

    fn mention(&self, outcome: Result<()>) {
        <dyn gpu::Gpu>::mention(self, outcome);
    }
}

pub struct Intel(&'static Gpu);

impl Device for Intel {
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
        match kernel {
            CompiledKernel::Spirv(image) => {
                Ok(Arc::new(launch::OpenClKernel::load(self.0, image)?))
            }
            _ => Err(Error::Unsupported("code for another target".into())),
        }
    }

    fn queue(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(GpuQueue::new(self.0, monitor)))
    }

    fn native(&self) -> Native {
        let Gpu { driver, device, abilities, .. } = self.0;
        let (context, device) = (driver.context.0 as usize, device.0 as usize);
        Native::OpenCl { context, device, has_f64: abilities.has_f64 }
    }
}
