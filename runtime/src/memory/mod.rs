//! Every range of memory that the driver knows, in the one address space that all contexts share.

mod copy;
mod hints;
pub mod mapped;
mod ordered;
mod peer;
mod pool;
pub mod scratch;
mod spare;
mod staged;

pub use anywarp_device::{ALLOCATION_ALIGNMENT, Access};
pub use copy::{CheckedCopy, CheckedSet, Location, Side, Timing, copy, fill};
pub use hints::{Hints, Managed, Site, Topic};
pub use ordered::{Block, allocate_in_order, free_in_order};
pub use pool::{Gauge, Home, Pool};
pub(crate) use pool::{give_back_spare, shrink_pools};
pub(crate) use spare::Users;

use crate::{Context, Handle, Result, check, driver, fail, handle};
use anywarp_device::Memory;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What `cuMemAllocPitch` rounds a row up to.
pub const PITCH_ALIGNMENT: usize = 512;

static RANGES: RwLock<BTreeMap<u64, Allocation>> = RwLock::new(BTreeMap::new());

/// Whether a device has ever seen registered memory at an address of its own.
static HAS_ALIASES: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    Managed,
    /// With the flags that it was made with.
    Pinned(u32),
    Registered(u32),
}

impl Kind {
    pub fn is_host(self) -> bool {
        matches!(self, Self::Pinned(_) | Self::Registered(_))
    }
}

/// What an allocation belongs to, which says how it ends.
#[derive(Clone)]
pub enum Source {
    /// The context with this id.
    Context(usize),
    Module,
    Pool(Arc<Pool>),
    Graph,
    Mapped(Arc<mapped::Mapping>),
}

#[derive(Clone)]
pub struct Allocation {
    pub start: u64,
    pub bytes: usize,
    pub kind: Kind,
    /// Where kernels see `start`.
    device_start: u64,
    pub id: usize,
    /// 0 for memory that belongs to a device and to no context.
    pub context: Handle,
    pub ordinal: usize,
    pub source: Source,
    pub hints: Arc<Hints>,
    /// Freed with the last range in it.
    memory: Arc<dyn Memory>,
}

impl Allocation {
    fn new(
        ordinal: usize,
        memory: Arc<dyn Memory>,
        start: u64,
        bytes: usize,
        kind: Kind,
        source: Source,
    ) -> Self {
        let (id, hints) = (handle::fresh(), Arc::default());
        Self {
            start,
            bytes,
            kind,
            device_start: start,
            id,
            context: 0,
            ordinal,
            source,
            hints,
            memory,
        }
    }

    fn of(context: &Context, memory: Arc<dyn Memory>, bytes: usize, kind: Kind) -> Self {
        let (start, source) = (memory.address(), Source::Context(context.id));
        let whole = Self::new(context.device.ordinal, memory, start, bytes, kind, source);
        Self { context: context.handle, ..whole }
    }

    fn list(self) -> u64 {
        let start = self.start;
        RANGES.write().insert(start, self);
        start
    }

    fn belongs_to(&self, context: &Context) -> bool {
        matches!(self.source, Source::Context(id) if id == context.id)
    }

    /// Where kernels see an address in the allocation.
    pub fn on_device(&self, address: u64) -> u64 {
        self.device_start + (address - self.start)
    }

    fn end(&self) -> u64 {
        self.start + self.bytes as u64
    }

    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.end()
    }

    /// A range that starts in a mapping may go on through its neighbours.
    pub(crate) fn check_holds(&self, address: u64, bytes: usize, needed: Access) -> Result<()> {
        if let Source::Mapped(_) = self.source {
            return mapped::check_access(address, bytes, needed);
        }
        if bytes as u64 > self.end() - address {
            let (size, start) = (self.bytes, self.start);
            fail!(
                InvalidValue,
                "{bytes} bytes at {address:#x} run past the end of the {size}-byte allocation \
                 at {start:#x}"
            );
        }
        Ok(())
    }
}

/// The allocation that contains `address`.
pub fn find(address: u64) -> Option<Allocation> {
    let ranges = RANGES.read();
    let (_, allocation) = ranges.range(..=address).next_back()?;
    (address < allocation.end()).then(|| allocation.clone())
}

/// The last allocation that starts at or before `address`, and the first after it.
pub(crate) fn around(address: u64) -> [Option<Range<u64>>; 2] {
    let ranges = RANGES.read();
    let above = ranges.range(address..).find(|(start, _)| **start != address);
    [ranges.range(..=address).next_back(), above].map(|found| Some(found?.1.range()))
}

/// The host's address for registered memory that a GPU sees at a different `address`.
pub fn registered_as(address: u64) -> Option<u64> {
    if !HAS_ALIASES.load(Relaxed) || find(address).is_some() {
        return None;
    }
    let ranges = RANGES.read();
    let offset = |it: &Allocation| address.wrapping_sub(it.device_start);
    ranges.values().find(|it| offset(it) < it.bytes as u64).map(|it| it.start + offset(it))
}

/// The allocation that contains all of a range, or the first of the mappings that do.
pub fn containing(address: u64, bytes: usize) -> Result<Allocation> {
    let Some(allocation) = find(address) else {
        fail!(InvalidValue, "{address:#x} is not in any allocation: it was freed, or never made");
    };
    allocation.check_holds(address, bytes, Access::Read).map(|()| allocation)
}

/// Whether the process has pages for a range. It catches most wild pointers and wild lengths.
pub(crate) fn is_mapped(address: u64, bytes: usize) -> bool {
    const PAGE: u64 = 4096;
    let start = address / PAGE * PAGE;
    address.checked_add(bytes as u64).filter(|&end| end <= i64::MAX as u64).is_some_and(|end| {
        // SAFETY: with `MS_ASYNC` Linux only checks that the range is mapped.
        let status =
            unsafe { libc::msync(start as *mut _, (end - start) as usize, libc::MS_ASYNC) };
        status == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ENOMEM)
    })
}

/// Zero bytes give the address 0.
pub fn allocate(bytes: usize, kind: Kind) -> Result<u64> {
    let context = Context::current()?;
    context.check()?;
    if bytes == 0 {
        return Ok(0);
    }
    let obtain = || pool::obtain(context.device, bytes, kind);
    let memory =
        obtain().or_else(|error| if check::release_held() { obtain() } else { Err(error) })?;
    Ok(Allocation::of(&context, memory, bytes, kind).list())
}

pub fn register(start: u64, bytes: usize, flags: u32) -> Result<()> {
    let context = Context::current()?;
    context.check()?;
    let Some(end) = start.checked_add(bytes as u64).filter(|_| start != 0 && bytes != 0) else {
        fail!(InvalidValue, "{bytes} bytes at {start:#x} are not a range of host memory");
    };
    if !is_mapped(start, bytes) {
        fail!(InvalidValue, "{bytes} bytes at {start:#x} are not all in host memory");
    }
    let mut ranges = RANGES.write();
    if let Some((_, other)) = ranges.range(..end).next_back().filter(|(_, it)| it.end() > start) {
        if let Kind::Registered(_) = other.kind {
            fail!(
                HostMemoryAlreadyRegistered,
                "memory at {:#x} is already registered",
                other.start
            );
        }
        fail!(InvalidValue, "the range overlaps the allocation at {:#x}", other.start);
    }
    let memory = context.device.backend.map(start, bytes)?;
    HAS_ALIASES.fetch_or(memory.address() != start, Relaxed);
    let allocation = Allocation::of(&context, memory.into(), bytes, Kind::Registered(flags));
    ranges.insert(start, Allocation { start, ..allocation });
    Ok(())
}

pub fn unregister(start: u64) -> Result<()> {
    driver::get()?;
    match find(start) {
        Some(it) if it.start == start && matches!(it.kind, Kind::Registered(_)) => release(it),
        _ => fail!(HostMemoryNotRegistered, "no registered host memory starts at {start:#x}"),
    }
}

/// The allocation that a free of `start` means.
fn starting_at(start: u64) -> Result<Allocation> {
    match find(start).filter(|it| it.start == start && !matches!(it.source, Source::Module)) {
        Some(Allocation { source: Source::Mapped(_), .. }) => {
            fail!(InvalidValue, "{start:#x} is a mapping, which only cuMemUnmap ends")
        }
        Some(allocation) => Ok(allocation),
        None => fail!(
            InvalidValue,
            "no allocation starts at {start:#x}: a double free, or a wrong pointer"
        ),
    }
}

/// Frees pinned memory if `pinned`, else device or managed memory.
pub fn free(start: u64, pinned: bool) -> Result<()> {
    driver::get()?;
    if start == 0 {
        return Ok(());
    }
    let allocation = starting_at(start)?;
    match (allocation.kind, pinned) {
        (Kind::Pinned(_), _) | (_, false) if !matches!(allocation.source, Source::Context(_)) => {
            ordered::free_soon(allocation)
        }
        (Kind::Device | Kind::Managed, false) | (Kind::Pinned(_), true) => release(allocation),
        (Kind::Device | Kind::Managed, true) => fail!(InvalidValue, "{start:#x} is device memory"),
        (Kind::Pinned(_), false) => fail!(InvalidValue, "{start:#x} is pinned host memory"),
        (Kind::Registered(_), _) => fail!(InvalidValue, "{start:#x} is registered host memory"),
    }
}

/// Waits for the work that may still use the allocation: that of any context that reaches it.
fn release(allocation: Allocation) -> Result<()> {
    let mut outcome = Ok(());
    for context in allocation.users()? {
        context.timelines.finish()?;
        if allocation.belongs_to(&context) {
            outcome = context.after_work();
        }
    }
    check::note_free(&allocation, &Users::default());
    RANGES.write().remove(&allocation.start);
    outcome
}

/// Makes part of a module's block known as one variable, until [`forget_variable`].
pub(crate) fn add_variable(
    context: &Context,
    block: &Arc<dyn Memory>,
    start: u64,
    bytes: usize,
    kind: Kind,
) {
    let whole = Allocation::of(context, block.clone(), bytes, kind);
    Allocation { start, device_start: start, source: Source::Module, ..whole }.list();
}

pub(crate) fn forget_variable(start: u64) {
    RANGES.write().remove(&start);
}

pub(crate) fn forget_context(context: &Context) {
    RANGES.write().retain(|_, allocation| !allocation.belongs_to(context));
}

/// The device memory that the process has allocated on one device.
pub(crate) fn bytes_on(ordinal: usize) -> usize {
    let is_there = |it: &&Allocation| it.ordinal == ordinal && it.kind == Kind::Device;
    RANGES.read().values().filter(is_there).map(|it| it.bytes).sum()
}
