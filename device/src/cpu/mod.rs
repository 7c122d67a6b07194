//! The CPU device.

mod affinity;
mod budget;
mod caches;
mod host;
mod job;
pub mod kernel;
mod launch;
mod limits;
mod mapping;
mod memory;
mod order;
mod pace;
mod pages;
mod placement;
mod pool;
mod private_pages;
mod queue;
mod settings;
mod sharing;
mod signal;
mod slabs;
mod transfer;

pub use pool::spawn;
pub(crate) use signal::Signal;

use crate::Native;
use crate::WordAccess;
use crate::back_end::{BackEnd, Found, Host, Outcome};
use crate::{Code, Device, Error, Memory, MemoryKind, Monitor, Notify, Properties, Queue, Result};
use anywarp_contract::{CompiledKernel, CpuFeatures, Target};
use budget::Budget;
use limits::Limits;
use memory::Borrowed;
use order::Order;
use parking_lot::Mutex;
use pool::Pool;
use std::num::NonZeroU32;
use std::sync::Arc;

pub(crate) static BACK_END: BackEnd = BackEnd {
    name: "cpu",
    devices: "the CPU",
    is_gpu: false,
    open,
    probe: |host| Some(open(host)),
    pci: None,
    libraries: &[],
    parse_target: |name| (name == "cpu").then(|| settings::features().map(Target::Cpu)),
    code_name: |target| if let Target::Cpu(it) = target { Some(it.level.name()) } else { None },
    code_extension: "bin",
};

fn open(host: Host) -> Outcome {
    let cpu = Cpu::new(settings::features()?, settings::threads()?, host.notify);
    Ok(Found { devices: vec![Box::new(cpu)], unusable: Vec::new() })
}

pub struct Cpu {
    properties: Properties,
    machine: Arc<Machine>,
    budget: Arc<Budget>,
    processor: anywarp_interop::Processor,
}

/// What all queues share.
struct Machine {
    pool: Pool,
    order: Order,
    /// Held during a cooperative launch.
    cooperating: Mutex<()>,
    workspace_bytes: usize,
    notify: Notify,
}

impl Cpu {
    /// A device that runs code with `features` that the host has. It starts no thread yet.
    pub fn new(features: CpuFeatures, workers: NonZeroU32, notify: Notify) -> Self {
        let budget = Arc::new(Budget::new(Limits::find("/proc".as_ref()), workers.get()));
        let properties = Properties {
            name: host::processor_name(),
            target: Target::Cpu(features),
            memory_bytes: budget.total,
            multiprocessors: workers.get(),
            resident_blocks: 1,
            resident_threads: 1024,
            shared_bytes: anywarp_contract::cpu::SHARED_BYTES,
            resident_shared_bytes: anywarp_contract::cpu::SHARED_BYTES,
            clock_khz: host::clock_khz(),
            cache_bytes: host::cache_bytes(),
            coherent: true,
            registers_memory: true,
            compiles_on_load: false,
            word_access: WordAccess::Host,
            board: None,
        };
        let (order, cooperating) = Default::default();
        let (pool, workspace_bytes) =
            (Pool::new(workers.get()), crate::Workspace::bytes(&properties));
        let machine = Machine { pool, order, cooperating, workspace_bytes, notify };
        Self { properties, machine: machine.into(), budget, processor: host::processor(features) }
    }
}

impl Device for Cpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn free_bytes(&self) -> u64 {
        self.budget.left()
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Box<dyn Memory>> {
        Ok(Box::new(self.budget.allocate(bytes, kind)?))
    }

    fn waits_to_free(&self) -> bool {
        false
    }

    fn trim(&self) {
        slabs::trim();
    }

    fn map(&self, host_address: u64, _: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Borrowed(host_address)))
    }

    fn virtual_memory(&self) -> Option<&dyn crate::VirtualMemory> {
        Some(&self.budget)
    }

    fn importer(&self) -> Option<&dyn crate::Importer> {
        Some(&*self.budget)
    }

    fn holds_waiting_blocks(&self) -> bool {
        true
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Arc<dyn Code>> {
        let CompiledKernel::Cpu(image) = kernel else {
            return Err(Error::Unsupported("code for another target".into()));
        };
        let kernel = kernel::CpuKernel::load(image)
            .map_err(|error| Error::Failed(format!("cannot map a kernel's code: {error}")))?;
        Ok(Arc::new(kernel))
    }

    fn launches_cooperatively(&self) -> bool {
        true
    }

    fn queue(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(queue::CpuQueue::new(self.machine.clone(), monitor)))
    }

    fn native(&self) -> Native {
        Native::Host { workers: self.machine.pool.workers(), processor: self.processor }
    }
}
