//! The devices that run compiled kernels. Nothing here knows CUDA.

mod amd;
pub mod back_end;
pub mod cards;
mod command;
pub mod cpu;
mod deferred;
mod descriptor;
pub mod driver_compiler;
mod family;
mod fault;
mod gpu;
mod intel;
mod location;
mod mapping;
mod monitor;
mod outside;
mod overlap;
pub mod printf;
mod properties;
pub mod sharing;
mod workspace;

pub use anywarp_interop::{Native, Outside, observer};
pub use back_end::{Notify, Unavailable};
pub use command::{BadAccess, Checker, Command, Fill, Launch, Place, Prefetch};
pub use command::{Scope, Sequence, Transfer};
pub use deferred::{Deferring, Steer};
pub use descriptor::Descriptor;
pub use family::{Family, Steps};
pub use fault::Fault;
pub use gpu::halt::watch_for_exit;
pub use intel::open_to_system_call;
pub use location::{mapped_file, own_file};
pub use mapping::{Access, Mapping, Pages, VirtualMemory};
pub use monitor::{FailedAssertion, KernelFault, Monitor, Record};
pub use properties::{Board, Properties, WordAccess};
pub use sharing::{Exported, Importer};
pub use workspace::Workspace;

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
    /// A kernel's fault has stopped the GPUs for good. Every monitor has it too.
    #[error("a kernel stopped: {0}")]
    Lost(Fault),
}

pub type Result<T> = std::result::Result<T, Error>;

/// An environment variable. An empty one counts as not set.
pub fn setting(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    /// The host and the device both reach it, at one address.
    Host,
    /// As `Host`, but the device may move it to where it is used.
    Managed,
}

/// What is known of some [`MemoryKind::Managed`] memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Whether kernels should use it where the host has it.
    PreferHost(bool),
    /// A queue or the host polls it while the other writes it.
    Polled,
    /// It is new, and no kernel uses it until a [`Command::Attach`].
    MadeForHost,
}

/// Compiles the only kernel of some PTX for a target, and for blocks of one warp.
pub type Translate<'a> = &'a dyn Fn(&str, Target) -> Result<CompiledKernel>;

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

    /// `None` if the device cannot share its memory with other processes.
    fn importer(&self) -> Option<&dyn Importer> {
        None
    }

    /// The bytes lie in one allocation.
    fn advise(&self, _address: u64, _bytes: usize, _: Advice) -> Result<()> {
        Ok(())
    }

    /// Whether its kernels can use another device's memory, after [`Self::connect`].
    fn reaches(&self, _: &dyn Device) -> bool {
        false
    }

    /// Opens to its kernels, for good, all that a device within reach allocates, but for mappings.
    fn connect(&self, _: &dyn Device) -> Result<()> {
        Err(Error::Unsupported("peer access".into()))
    }

    /// Whether blocks that wait make room for more than its occupancy says.
    fn holds_waiting_blocks(&self) -> bool {
        false
    }

    /// How one GPU knows another.
    fn as_gpu(&self) -> Option<&'static dyn gpu::Gpu> {
        None
    }

    fn load(&self, kernel: &CompiledKernel) -> Result<Arc<dyn Code>>;

    /// A better target than [`Properties::target`] for kernels with matrix products, if it has one.
    /// The first call may compile and run kernels, to check that.
    fn matrix_target(&self, _: Translate) -> Option<Target> {
        None
    }

    /// Whether a [`Launch`] that fits the multiprocessors may be cooperative. Such launches run one
    /// at a time, whatever their queues.
    fn launches_cooperatively(&self) -> bool {
        false
    }

    /// A queue whose kernels report to `monitor`.
    fn queue(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Queue>>;

    /// As [`Self::queue`], for commands that must not stand behind those of another queue.
    fn queue_apart(&self, monitor: Arc<Monitor>) -> Result<Box<dyn Queue>> {
        self.queue(monitor)
    }

    /// What a library needs to know to make a [`Command::Outside`] for it.
    fn native(&self) -> Native;
}

/// An allocation or a mapping, released on drop. Its owner first waits for commands that use it.
pub trait Memory: Send + Sync {
    /// Where the device sees it.
    fn address(&self) -> u64;

    /// For an allocation of [`MemoryKind::Device`], which commands may be using.
    fn export(&self) -> Result<Exported> {
        Err(Error::Unsupported("sharing memory between processes".into()))
    }
}

pub type Delivery = Box<dyn FnOnce(&CompiledKernel) + Send>;

/// Compiles one kernel's [unrolled forms](anywarp_contract::Tier::Unrolled).
pub trait Unroller: Send + Sync {
    /// How long the kernel must have run with the same sizes.
    fn patience(&self) -> std::time::Duration;

    /// Delivers the form now or later, or never if the kernel has none for these sizes.
    fn request(&self, sizes: anywarp_contract::cpu::Sizes, deliver: Delivery);
}

/// A kernel that one device has loaded.
pub trait Code: Any + Send + Sync {
    /// Says where its unrolled forms come from, if it can have any.
    fn unroll_with(&self, _: Box<dyn Unroller>) {}

    /// The variant of the kernel that a launch needs, if this one cannot run it.
    fn variant_needed(&self, _: &Header) -> Option<Variant> {
        None
    }

    /// For the blocks that it was compiled for, which have so many threads. `None` if the device
    /// cannot tell.
    fn footprint(&self, _threads: u32, _dynamic_shared_bytes: u32) -> Option<Footprint> {
        None
    }

    /// The same code, which gives way to its successor as soon as there is one, even in the middle
    /// of a launch. `None` if the device cannot do that.
    fn until(self: Arc<Self>, _: Arc<dyn Succession>) -> Option<Arc<dyn Code>> {
        None
    }
}

/// Decides when some code is replaced by better code for the same kernel.
pub trait Succession: Send + Sync {
    /// One worker has spent this much more time in the code. It waits for the call.
    fn ran(&self, time: std::time::Duration);

    fn successor(&self) -> Option<&Arc<dyn Code>>;
}

/// What a kernel's machine code takes of a multiprocessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// Of 32 bits, for each thread.
    pub registers: u32,
    /// Each thread's local memory, with its spills.
    pub local_bytes: u32,
    /// How many blocks are certain to be resident together.
    pub blocks: u32,
}

/// Runs commands in order, apart from the host and from other queues.
///
/// Dropping a queue does not wait, and its commands still run.
pub trait Queue: Send + Sync {
    /// # Safety
    /// The memory that the command names, or that its kernel touches, stays valid until it has run.
    unsafe fn submit(&self, command: Command) -> Result<()>;

    /// Submits a command, and gives the events of its start and its end.
    ///
    /// # Safety
    /// As for [`Self::submit`].
    unsafe fn submit_timed(&self, command: Command) -> Result<[Arc<dyn Event>; 2]>;

    /// Submits all the launches at once, or returns false and submits none if that is no cheaper.
    ///
    /// # Safety
    /// As for [`Self::submit`].
    unsafe fn replay(&self, _: &mut Sequence) -> Result<bool> {
        Ok(false)
    }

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

    /// Only a [`Deferring`] queue can.
    fn steer(&self, _: Steer) -> Result<()> {
        Err(Error::Unsupported("steering this queue".into()))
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
