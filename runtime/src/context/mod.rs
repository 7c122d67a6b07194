//! A context owns streams, events, modules and memory, and shares one sticky error among them.

pub mod current;
mod descriptors;
mod green;
mod limits;
mod mailboxes;
mod provided;
mod storage;

pub(crate) use descriptors::Slot;
pub use green::Green;
pub use limits::Limit;
pub(crate) use mailboxes::Mailbox;
pub use storage::StorageDestructor;

use crate::handle::{self, Handle, Table};
use crate::objects::Objects;
use crate::observer::{self, Resource};
use crate::timeline::{self, Timelines};
use crate::{DeviceSlot, Error, Result, Status, driver, fail, process, trace};
use anywarp_device::{Monitor, Queue};
use parking_lot::Mutex;
use provided::Provided;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use storage::Stored;

static CONTEXTS: Table<Arc<Context>> = Table::new("context");

/// `CU_CTX_MAP_HOST`
pub(crate) const MAP_HOST: u32 = 0x08;

pub struct Context {
    pub handle: Handle,
    /// Unlike a primary context's handle, this changes with each reset.
    pub id: usize,
    pub device: &'static DeviceSlot,
    /// The cache and shared-memory bank preferences: hints that are only reported back.
    pub cache_config: AtomicU32,
    pub bank_config: AtomicU32,
    pub(crate) objects: Objects,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) timelines: Timelines,
    /// For the runtime's own transfers, which no stream may hold up.
    pub(crate) setup_queue: Box<dyn Queue>,
    pub(crate) launches: AtomicU64,
    /// The ids of the contexts to which peer access is enabled.
    pub(crate) peers: Mutex<BTreeSet<usize>>,
    flags: AtomicU32,
    /// How often `attach` was called without a `detach`.
    pub(crate) attachments: AtomicU32,
    limits: Mutex<[usize; limits::DEFAULTS.len()]>,
    provided: Provided,
    descriptors: descriptors::Descriptors,
    storage: Mutex<Vec<Stored>>,
    fault_reported: AtomicBool,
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
            objects: Objects::new()?,
            cache_config: 0.into(),
            bank_config: 1.into(),
            timelines: Timelines::new(timeline::wrap(
                device.backend.queue(monitor.clone())?,
                &monitor,
            )),
            setup_queue: device.backend.queue(monitor.clone())?,
            monitor,
            launches: 0.into(),
            peers: Mutex::default(),
            flags: flags.into(),
            attachments: 0.into(),
            limits: Mutex::new(limits::DEFAULTS),
            provided: Provided::default(),
            descriptors: Default::default(),
            storage: Mutex::default(),
            fault_reported: false.into(),
        });
        CONTEXTS.insert(handle, context.clone());
        observer::tell(Resource::ContextCreated(handle));
        Ok(context)
    }

    /// The context if it is active.
    pub fn find(handle: Handle) -> Option<Arc<Self>> {
        CONTEXTS
            .find(handle)
            .or_else(|| CONTEXTS.find(Green::behind(handle)?.device.primary_handle))
    }

    pub(crate) fn all() -> Vec<Arc<Self>> {
        CONTEXTS.filter(|_| true)
    }

    pub(crate) fn all_on(ordinal: usize) -> Vec<Arc<Self>> {
        CONTEXTS.filter(|context| context.device.ordinal == ordinal)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get()?;
        match Self::find(handle) {
            Some(context) => Ok(context),
            None => {
                Self::device_of(handle)?;
                fail!(ContextIsDestroyed, "the primary context was reset or released: retain it")
            }
        }
    }

    /// Also answers for a primary context that is not active.
    pub fn device_of(handle: Handle) -> Result<&'static DeviceSlot> {
        let device =
            driver::get()?.with_primary(handle).or_else(|| Some(CONTEXTS.find(handle)?.device));
        let device = device.or_else(|| Some(Green::behind(handle)?.device));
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

    pub(crate) fn unlist(&self) {
        observer::tell(Resource::ContextClosing(self.handle));
        let _ = CONTEXTS.remove(self.handle);
    }

    /// Lets the work end, then invalidates and frees all that the context owns. Says whether it could.
    pub(crate) fn close(self: Arc<Self>) -> bool {
        if !self.settle() {
            // Its kernels may still use any of it.
            std::mem::forget(self);
            return false;
        }
        self.monitor.cancel();
        self.objects.close();
        self.provided.close();
        true
    }

    /// Waits until the context's memory can be freed, and says whether it can: an exiting process
    /// does not wait for kernels that may never end.
    pub(crate) fn settle(&self) -> bool {
        let idle = match process::is_exiting() {
            true => self.timelines.are_idle(),
            false => self.timelines.finish().is_ok(),
        };
        self.monitor.flush();
        idle
    }

    /// The sticky error's status, if a kernel has faulted.
    pub(crate) fn fault_status(&self) -> Option<Status> {
        Some(self.monitor.fault()?.fault.into())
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
        trace::faulted(kernel);
        let outlook = match self.monitor.is_lost() {
            true => "the GPU runs nothing more for this process",
            false => "its context fails until reset",
        };
        Err(Error::new(status, format!("kernel {kernel} stopped: {cause}; {outlook}")))
    }

    pub fn flags(&self) -> u32 {
        let is_primary = self.handle == self.device.primary_handle;
        self.flags.load(Relaxed) | if is_primary { MAP_HOST } else { 0 }
    }

    pub fn set_flags(&self, flags: u32) -> Result<()> {
        check_flags(flags).map(|()| self.flags.store(flags, Relaxed))
    }
}
