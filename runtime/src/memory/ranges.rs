//! Every range of memory that the driver knows, in the one address space that all contexts share.

use super::{Hints, Home, Pool, imported, mapped, peers};
use crate::objects::{self, Object};
use crate::{Context, Handle, Result, driver, fail, handle};
use anywarp_device::{Access, Memory, MemoryKind};
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) static RANGES: RwLock<BTreeMap<u64, Arc<Allocation>>> = RwLock::new(BTreeMap::new());

/// Whether a device has ever seen registered memory at an address of its own.
pub(super) static HAS_ALIASES: AtomicBool = AtomicBool::new(false);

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

    /// What a device is asked for.
    pub(crate) fn on_device(self) -> MemoryKind {
        match self {
            Self::Device => MemoryKind::Device,
            Self::Managed => MemoryKind::Managed,
            Self::Pinned(_) | Self::Registered(_) => MemoryKind::Host,
        }
    }
}

/// What an allocation belongs to, which says how it ends.
pub enum Source {
    /// The context with this id.
    Context(usize),
    Module,
    Pool(Arc<Pool>),
    Graph,
    Mapped(Arc<mapped::Mapping>),
    /// Another process's, which the context with this id has opened.
    Opened(usize, imported::Origin),
    ImportedPool(Arc<Pool>),
}

pub struct Allocation {
    pub start: u64,
    pub bytes: usize,
    pub kind: Kind,
    /// Where kernels see `start`.
    pub(super) device_start: u64,
    pub id: usize,
    /// 0 for memory that belongs to a device and to no context.
    pub context: Handle,
    pub ordinal: usize,
    pub source: Source,
    pub hints: Hints,
    /// Freed with the last range in it.
    pub(super) memory: Arc<dyn Memory>,
}

impl Object for Allocation {
    fn kind() -> objects::Kind {
        objects::Kind::Allocation
    }

    fn close(&self) {
        Context::revoke_descriptors(self.id, true);
        imported::forget(self);
        RANGES.write().remove(&self.start);
    }
}

impl Allocation {
    pub(super) fn new(
        ordinal: usize,
        memory: Arc<dyn Memory>,
        start: u64,
        bytes: usize,
        kind: Kind,
        source: Source,
    ) -> Self {
        let (device_start, id, context, hints) = (start, handle::fresh(), 0, Hints::default());
        Self { start, bytes, kind, device_start, id, context, ordinal, source, hints, memory }
    }

    /// One that the context owns, and whose id is its handle there. It has yet to be listed.
    pub(super) fn owned_by(
        context: &Context,
        memory: Arc<dyn Memory>,
        start: u64,
        bytes: usize,
        kind: Kind,
    ) -> Arc<Self> {
        Self::owned_as(Source::Context(context.id), context, memory, start, bytes, kind)
    }

    pub(super) fn owned_as(
        source: Source,
        context: &Context,
        memory: Arc<dyn Memory>,
        start: u64,
        bytes: usize,
        kind: Kind,
    ) -> Arc<Self> {
        let allocation = Arc::new(Self {
            start,
            bytes,
            kind,
            device_start: memory.address(),
            id: context.objects.fresh(),
            context: context.handle,
            ordinal: context.device.ordinal,
            source,
            hints: Hints::default(),
            memory,
        });
        objects::insert(allocation.id, allocation.clone());
        allocation
    }

    pub(super) fn list(allocation: impl Into<Arc<Self>>) -> u64 {
        let allocation = allocation.into();
        let start = allocation.start;
        RANGES.write().insert(start, allocation);
        start
    }

    /// Says whether it was still listed. The memory goes with the last holder.
    pub(super) fn unlist(&self) -> bool {
        if let Source::Context(_) | Source::Opened(..) = self.source {
            objects::discard::<Self>(self.id);
        }
        RANGES.write().remove(&self.start).is_some()
    }

    pub(super) fn belongs_to(&self, context: &Context) -> bool {
        matches!(self.source, Source::Context(id) | Source::Opened(id, _) if id == context.id)
    }

    /// The contexts whose work may reach it.
    pub(super) fn users(&self) -> Result<Vec<Arc<Context>>> {
        let devices = 0..driver::get()?.devices.len();
        let reach =
            devices.filter(|&it| self.kind != Kind::Device || peers::may_use(it, self.ordinal));
        Ok(reach.flat_map(Context::all_on).collect())
    }

    /// Where kernels see an address in the allocation.
    pub fn on_device(&self, address: u64) -> u64 {
        self.device_start + (address - self.start)
    }

    pub(super) fn end(&self) -> u64 {
        self.start + self.bytes as u64
    }

    /// The end of what a range that starts in it may cover. A mapping may get neighbours.
    pub(crate) fn reach(&self) -> u64 {
        let is_mapping = matches!(self.source, Source::Mapped(_));
        is_mapping.then(|| mapped::reservation_end(self.start)).flatten().unwrap_or(self.end())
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
pub fn find(address: u64) -> Option<Arc<Allocation>> {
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
pub fn containing(address: u64, bytes: usize) -> Result<Arc<Allocation>> {
    let Some(allocation) = find(address) else {
        fail!(InvalidValue, "{address:#x} is not in any allocation: it was freed, or never made");
    };
    allocation.check_holds(address, bytes, Access::Read).map(|()| allocation)
}

/// Makes part of a module's block known as one variable, until [`forget_variable`].
pub(crate) fn add_variable(
    context: &Context,
    block: &Arc<dyn Memory>,
    start: u64,
    bytes: usize,
    kind: Kind,
) {
    let (ordinal, memory) = (context.device.ordinal, block.clone());
    let variable = Allocation::new(ordinal, memory, start, bytes, kind, Source::Module);
    Allocation::list(Allocation { context: context.handle, ..variable });
}

pub(crate) fn forget_variable(start: u64) {
    RANGES.write().remove(&start);
}

/// The device memory that the process has allocated on one device.
pub(crate) fn bytes_on(ordinal: usize) -> usize {
    let is_there = |it: &&Arc<Allocation>| it.ordinal == ordinal && it.kind == Kind::Device;
    let is_own =
        |it: &&Arc<Allocation>| !matches!(it.source, Source::Opened(..) | Source::ImportedPool(_));
    // Graphs' blocks may have no memory, or the same.
    let is_plain = |it: &&Arc<Allocation>| !matches!(it.source, Source::Graph);
    let graphs = Pool::for_graphs(Home { kind: Kind::Device, ordinal }).settings(|it| it.used.now);
    let ranges = RANGES.read();
    let plain = ranges.values().filter(is_there).filter(is_own).filter(is_plain);
    graphs + plain.map(|it| it.bytes).sum::<usize>()
}
