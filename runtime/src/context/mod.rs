//! A context owns streams, events, modules and memory, and shares one sticky error among them.

pub mod current;

use crate::handle::{self, Handle, Table};
use crate::stream::Timelines;
use crate::{DeviceSlot, Error, Primary, Result, Status};
use crate::{array, driver, event, fail, memory, module, stream, trace};
use anywarp_device::{Fault, Monitor, Queue};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

static CONTEXTS: Table<Arc<Context>> = Table::new("context");

/// `CU_CTX_MAP_HOST`
pub(crate) const MAP_HOST: u32 = 0x08;

/// NVIDIA's driver raises a smaller limit to this.
const SMALLEST_HEAP: usize = 4 << 20;
const LARGEST_STACK: usize = 512 << 10;

pub struct Context {
    pub handle: Handle,
    /// Unlike a primary context's handle, this changes with each reset.
    pub id: usize,
    pub device: &'static DeviceSlot,
    /// The cache and shared-memory bank preferences: hints that are only reported back.
    pub cache_config: AtomicU32,
    pub bank_config: AtomicU32,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) timelines: Timelines,
    /// For the runtime's own transfers, which no stream may hold up.
    pub(crate) setup_queue: Box<dyn Queue>,
    pub(crate) launches: AtomicU64,
    flags: AtomicU32,
    /// How often `attach` was called without a `detach`.
    attachments: AtomicU32,
    limits: Mutex<[usize; 5]>,
    storage: Mutex<Vec<Stored>>,
    fault_reported: AtomicBool,
}

#[derive(Clone, Copy)]
pub enum Limit {
    StackBytes,
    PrintfBytes,
    HeapBytes,
    FetchBytes,
    PendingLaunches,
}

/// Gets the context's handle, the key and the value.
pub type StorageDestructor = extern "C" fn(Handle, usize, usize);

struct Stored {
    key: usize,
    value: usize,
    destructor: Option<StorageDestructor>,
}

pub(crate) fn check_flags(flags: u32) -> Result<()> {
    const KNOWN: u32 = 0xff;
    const SCHEDULING: u32 = 0x07;
    if flags & !KNOWN != 0 || (flags & SCHEDULING).count_ones() > 1 {
        fail!(InvalidValue, "{flags:#x} is not a valid set of context flags");
    }
    Ok(())
}

impl Context {
    pub(crate) fn open(
        handle: Handle,
        device: &'static DeviceSlot,
        flags: u32,
    ) -> Result<Arc<Self>> {
        let monitor = Arc::<Monitor>::default();
        if let Some(limit) = crate::settings::stall_limit()? {
            monitor.stall_limit.get_or_init(|| limit);
        }
        let context = Arc::new(Self {
            handle,
            id: handle::fresh(),
            device,
            cache_config: 0.into(),
            bank_config: 1.into(),
            timelines: Timelines::new(trace::timed(device.backend.queue(monitor.clone())?)),
            setup_queue: device.backend.queue(monitor.clone())?,
            monitor,
            launches: 0.into(),
            flags: flags.into(),
            attachments: 0.into(),
            limits: Mutex::new([1024, 1 << 20, anywarp_augment::heap::DEFAULT_BYTES, 64, 2048]),
            storage: Mutex::default(),
            fault_reported: false.into(),
        });
        CONTEXTS.insert(handle, context.clone());
        Ok(context)
    }

    /// Makes a context, and makes it current.
    pub fn create(device: &'static DeviceSlot, flags: u32) -> Result<Handle> {
        check_flags(flags)?;
        let handle = Self::open(handle::fresh(), device, flags)?.handle;
        current::push(handle).map(|()| handle)
    }

    /// The context if it is active.
    pub fn find(handle: Handle) -> Option<Arc<Self>> {
        CONTEXTS.find(handle)
    }

    pub(crate) fn all_on(ordinal: usize) -> Vec<Arc<Self>> {
        CONTEXTS.filter(|context| context.device.ordinal == ordinal)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get()?;
        match CONTEXTS.find(handle) {
            Some(context) => Ok(context),
            None => {
                Self::device_of(handle)?;
                fail!(ContextIsDestroyed, "the primary context was reset or released: retain it")
            }
        }
    }

    /// Also answers for a primary context that is not active.
    pub fn device_of(handle: Handle) -> Result<&'static DeviceSlot> {
        let device = Primary::owner(handle)?.or_else(|| Some(CONTEXTS.find(handle)?.device));
        device.ok_or_else(|| Error { status: Status::InvalidContext, ..CONTEXTS.unknown(handle) })
    }

    pub fn current() -> Result<Arc<Self>> {
        driver::get()?;
        match current::handle() {
            0 => fail!(InvalidContext, "this thread has no current context"),
            handle => Self::get(handle).map_err(|error| match error.status {
                Status::InvalidContext => {
                    Error::new(Status::ContextIsDestroyed, "the current context was destroyed")
                }
                _ => error,
            }),
        }
    }

    pub fn destroy(handle: Handle) -> Result<()> {
        if Primary::owner(handle)?.is_some() {
            fail!(InvalidContext, "a primary context is released, not destroyed");
        }
        let context = Self::get(handle)?;
        context.run_destructors();
        context.unlist();
        context.close();
        if current::handle() == handle {
            current::pop()?;
        }
        Ok(())
    }

    /// Counts one more user beside the context's creator.
    pub fn attach(&self) -> Handle {
        self.attachments.fetch_add(1, Relaxed);
        self.handle
    }

    /// The last user destroys the context.
    pub fn detach(&self) -> Result<()> {
        let counted = self.attachments.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1));
        counted.map(drop).or_else(|_| Self::destroy(self.handle))
    }

    pub(crate) fn run_destructors(&self) {
        loop {
            let Some(stored) = self.storage.lock().pop() else { return };
            if let Some(destructor) = stored.destructor {
                destructor(self.handle, stored.key, stored.value);
            }
        }
    }

    pub(crate) fn unlist(&self) {
        let _ = CONTEXTS.remove(self.handle);
    }

    /// Lets the work end, then invalidates and frees all that the context owns.
    pub(crate) fn close(self: Arc<Self>) {
        if !self.settle() {
            return;
        }
        self.monitor.cancel();
        stream::forget_context(&self);
        event::forget_context(&self);
        module::forget_context(&self);
        array::forget_context(&self);
        memory::forget_context(&self);
        // Its queues leave their buffers to the device.
        let device = self.device;
        drop(self);
        memory::give_back_spare(device);
    }

    /// Waits until the context's memory can be freed, and says whether it can: an exiting process
    /// does not wait for kernels that may never end.
    pub(crate) fn settle(&self) -> bool {
        let idle = match driver::is_exiting() {
            true => self.timelines.are_idle(),
            false => self.timelines.finish().is_ok(),
        };
        self.monitor.flush();
        idle
    }

    pub fn synchronize(&self) -> Result<()> {
        self.timelines.forbid_capture("synchronising the context")?;
        self.timelines.finish()?;
        self.after_waiting()
    }

    /// For a wait whose purpose is the work's results.
    pub(crate) fn after_waiting(&self) -> Result<()> {
        self.after_work().and_then(|()| module::refusal::check())
    }

    /// Delivers what kernels have printed, and their fault.
    pub(crate) fn after_work(&self) -> Result<()> {
        self.monitor.flush();
        memory::shrink_pools(self.device);
        self.check()
    }

    /// The sticky error's status, if a kernel has faulted.
    pub(crate) fn fault_status(&self) -> Option<Status> {
        Some(match self.monitor.fault()?.fault {
            Fault::Assert => Status::Assert,
            Fault::IllegalAddress(_) => Status::IllegalAddress,
            Fault::MisalignedAddress => Status::MisalignedAddress,
            Fault::OutOfMemory => Status::LaunchOutOfResources,
            Fault::Starvation => Status::LaunchTimeout,
            _ => Status::LaunchFailed,
        })
    }

    /// Fails with the sticky error, if there is one.
    pub fn check(&self) -> Result<()> {
        let Some((status, fault)) = self.fault_status().zip(self.monitor.fault()) else {
            return Ok(());
        };
        self.monitor.flush();
        if self.fault_reported.swap(true, Relaxed) {
            return Err(status.into());
        }
        let (kernel, cause) = (&fault.kernel, fault.fault);
        module::Kernel::save_for_trace(kernel);
        let message = format!("kernel {kernel} stopped: {cause}; its context fails until reset");
        Err(Error::new(status, message))
    }

    pub fn flags(&self) -> u32 {
        let is_primary = self.handle == self.device.primary.handle;
        self.flags.load(Relaxed) | if is_primary { MAP_HOST } else { 0 }
    }

    pub fn set_flags(&self, flags: u32) -> Result<()> {
        check_flags(flags).map(|()| self.flags.store(flags, Relaxed))
    }

    pub fn limit(&self, limit: Limit) -> usize {
        self.limits.lock()[limit as usize]
    }

    pub fn set_limit(&self, limit: Limit, value: usize) -> Result<()> {
        let value =
            if matches!(limit, Limit::HeapBytes) { value.max(SMALLEST_HEAP) } else { value };
        match limit {
            Limit::StackBytes if value > LARGEST_STACK => {
                fail!(InvalidValue, "a thread's stack cannot exceed {LARGEST_STACK} bytes")
            }
            Limit::PrintfBytes => self.monitor.print_bytes.store(value, Relaxed),
            Limit::HeapBytes if module::has_heap(self) && value != self.limit(limit) => {
                fail!(InvalidValue, "the heap's size is fixed once a kernel has used `malloc`")
            }
            _ => {}
        }
        self.limits.lock()[limit as usize] = value;
        Ok(())
    }

    /// Keeps a library's value until the context ends.
    pub fn store(&self, key: usize, value: usize, destructor: Option<StorageDestructor>) {
        self.unstore(key);
        self.storage.lock().push(Stored { key, value, destructor });
    }

    pub fn unstore(&self, key: usize) {
        self.storage.lock().retain(|stored| stored.key != key);
    }

    pub fn stored(&self, key: usize) -> Option<usize> {
        self.storage.lock().iter().find(|stored| stored.key == key).map(|stored| stored.value)
    }
}
