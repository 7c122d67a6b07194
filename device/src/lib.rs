//! The devices that run compiled kernels. Nothing here knows CUDA.

pub mod amd;
mod command;
pub mod cpu;
mod descriptor;
mod fault;
mod gpu;
pub mod intel;
mod location;
mod mapping;
mod monitor;
mod outside;
mod overlap;
pub mod printf;

pub use anywarp_interop::{Native, Outside};
pub use command::{BadAccess, Checker, Command, Fill, Launch, Place, Transfer};
pub use descriptor::Descriptor;
pub use fault::Fault;
pub use gpu::halt::watch_for_exit;
pub use gpu::{Found, Notify, Unavailable};
pub use location::{mapped_file, own_file};
pub use mapping::{Access, Mapping, Pages, VirtualMemory};
pub use monitor::{FailedAssertion, KernelFault, Monitor, Record};

use anywarp_contract::launch::Header;
use anywarp_contract::{CompiledKernel, Target, Variant};
use std::any::Any;
use std::sync::Arc;

/// The alignment of every allocation.
pub const ALLOCATION_ALIGNMENT: usize = 512;

/// The shared memory that a block can have on every device, in hardware or not.
pub const MAX_SHARED_BYTES: u32 = anywarp_contract::cpu::SHARED_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    OutOfMemory(String),
    #[error("{0} is not supported by this device")]
    Unsupported(String),
    #[error("{0}")]
    Failed(String),
    #[error("the process is exiting, and the device's runtime has shut down")]
    Exiting,
}

pub type Result<T> = std::result::Result<T, Error>;

/// What a device is, and its true limits.
#[derive(Clone, Debug)]
pub struct Properties {
    pub name: String,
    pub target: Target,
    pub memory_bytes: u64,
    pub multiprocessors: u32,
    /// How many blocks, and how many threads, one multiprocessor keeps resident.
    pub resident_blocks: u32,
    pub resident_threads: u32,
    /// The most shared memory that the hardware gives a block. See [`MAX_SHARED_BYTES`].
    pub shared_bytes: u32,
    pub clock_khz: u32,
    pub cache_bytes: u32,
    /// Whether the host may touch [`MemoryKind::Host`] memory while kernels run.
    pub coherent: bool,
    /// Whether [`Device::map`] works.
    pub registers_memory: bool,
    /// `None` for the CPU.
    pub board: Option<Board>,
}

/// What only a GPU has.
#[derive(Clone, Copy, Debug)]
pub struct Board {
    /// The domain, the bus and the device.
    pub pci_address: [u32; 3],
    pub memory_clock_khz: u32,
    pub memory_bus_bits: u32,
    /// The threads that a multiprocessor keeps resident however many registers they use.
    pub assured_threads: u32,
    /// How many times as fast `f32` arithmetic is as `f64`.
    pub f64_ratio: u32,
    /// Whether its memory is the host's.
    pub is_integrated: bool,
    pub has_ecc: bool,
}

impl Board {
    /// A number that Linux keeps about the PCI device, such as `numa_node` or `vendor`.
    pub fn pci_fact(&self, name: &str) -> Option<i32> {
        let [domain, bus, slot] = self.pci_address;
        let path = format!("/sys/bus/pci/devices/{domain:04x}:{bus:02x}:{slot:02x}.0/{name}");
        let text = std::fs::read_to_string(path).ok()?;
        match text.trim().strip_prefix("0x") {
            Some(digits) => i32::from_str_radix(digits, 16).ok(),
            None => text.trim().parse().ok(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    /// The host and the device both reach it, at one address.
    Host,
}

pub trait Device: Send + Sync {
    fn properties(&self) -> &Properties;

    fn free_bytes(&self) -> u64;

    /// `bytes` is not zero. The contents are undefined.
    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Box<dyn Memory>>;

    /// Whether dropping a [`Memory`] waits for all the device's work.
    fn waits_to_free(&self) -> bool {
        true
    }

    /// Frees the memory that it only keeps for reuse.
    fn trim(&self);

    /// Lets the device reach memory that the host owns.
    fn map(&self, host_address: u64, bytes: usize) -> Result<Box<dyn Memory>>;

    /// `None` if the device cannot map memory at addresses of the caller's choice.
    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        None
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Arc<dyn Code>>;

    /// Whether a [`Launch`] that fits the multiprocessors may be cooperative. Such launches run one
    /// at a time, whatever their queues.
    fn launches_cooperatively(&self) -> bool {
        false
    }

    /// A queue whose kernels report to `monitor`.
    fn queue(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Queue>>;

    /// What a library needs to know to make a [`Command::Outside`] for it.
    fn native(&self) -> Native;
}

/// An allocation or a mapping, released on drop. Its owner first waits for commands that use it.
pub trait Memory: Send + Sync {
    /// Where the device sees it.
    fn address(&self) -> u64;
}

/// A kernel that one device has loaded.
pub trait Code: Any + Send + Sync {
    /// The variant of the kernel that a launch needs, if this one cannot run it.
    fn variant_needed(&self, _: &Header) -> Option<Variant> {
        None
    }
}

/// Runs commands in order, apart from the host and from other queues.
///
/// Dropping a queue does not wait, and its commands still run.
pub trait Queue: Send + Sync {
    /// # Safety
    /// The memory that the command names, or that its kernel touches, stays valid until it has run.
    unsafe fn submit(&self, command: Command) -> Result<()>;

    /// Submits a transfer and waits for it.
    ///
    /// # Safety
    /// Both sides are valid memory.
    unsafe fn transfer_now(&self, transfer: Transfer) -> Result<()> {
        // SAFETY: the memory is valid until this call returns, by when the transfer has run.
        unsafe { self.submit(Command::Transfer(transfer)) }?;
        self.finish()
    }

    /// Reads a transfer's pageable source now and submits the rest, or returns false and does
    /// nothing if the device has no buffer for that.
    ///
    /// # Safety
    /// The source is valid memory, and the destination stays valid until the transfer has run.
    unsafe fn upload(&self, _: Transfer) -> Result<bool> {
        Ok(false)
    }

    /// An event that happens when everything submitted so far has run.
    fn mark(&self) -> Result<Arc<dyn Event>>;

    fn is_idle(&self) -> bool;

    /// Waits for everything submitted so far.
    fn finish(&self) -> Result<()>;
}

/// A point in a queue.
pub trait Event: Any + Send + Sync {
    fn has_happened(&self) -> bool;

    /// Both events have happened, on one device. The time is negative if `end` came first.
    fn milliseconds_until(&self, end: &dyn Event) -> Result<f32>;

    fn wait(&self);
}
