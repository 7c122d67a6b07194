//! Virtual memory management: reserved addresses, physical memory, and mappings that join them.

use super::{Allocation, Kind, RANGES, Source, find, peers};
use crate::handle::{self, Handle};
use crate::{Context, DeviceSlot, Result, Status, driver, fail};
use anywarp_device::{self as device, Access, Memory, Pages, VirtualMemory};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

const HOST_PAGE: usize = 4096;

/// Its lock is held while mappings come and go.
static RESERVATIONS: Mutex<BTreeMap<u64, Arc<Reservation>>> = Mutex::new(BTreeMap::new());

/// What the program holds, and how many times.
static HELD: Mutex<BTreeMap<Handle, (usize, Arc<Physical>)>> = Mutex::new(BTreeMap::new());

struct Reservation {
    range: Range<u64>,
    _addresses: Box<dyn Memory>,
}

pub struct Physical {
    pub handle: Handle,
    pub ordinal: usize,
    pub exportable: bool,
    /// A hint, which is only reported back.
    pub compressible: bool,
    pages: Arc<dyn Pages>,
}

pub struct Mapping {
    pub physical: Arc<Physical>,
    /// By a device's ordinal.
    access: Mutex<BTreeMap<usize, Access>>,
    view: Arc<dyn device::Mapping>,
    /// After the view, which must go first.
    reservation: Arc<Reservation>,
}

impl DeviceSlot {
    pub fn has_virtual_memory(&self) -> bool {
        self.backend.virtual_memory().is_some()
    }

    pub(super) fn virtual_memory(&self) -> Result<&dyn VirtualMemory> {
        let Some(manager) = self.backend.virtual_memory() else {
            fail!(NotSupported, "virtual memory management is not supported on this device");
        };
        Ok(manager)
    }

    pub fn granularity(&self) -> Result<usize> {
        Ok(self.virtual_memory()?.granularity())
    }
}

/// All devices are of one kind, and share the addresses.
fn any_device() -> Result<&'static DeviceSlot> {
    driver::device(0)
}

fn check_multiples(unit: usize, bytes: usize, others: [u64; 2]) -> Result<()> {
    if bytes == 0 {
        fail!(InvalidValue, "the size is 0");
    }
    let mut numbers = others.into_iter().chain([bytes as u64]);
    if let Some(odd) = numbers.find(|number| !number.is_multiple_of(unit as u64)) {
        fail!(InvalidValue, "{odd:#x} is not a multiple of the granularity, {unit}");
    }
    Ok(())
}

/// An `alignment` or a `hint` of 0 is none.
pub fn reserve(bytes: usize, alignment: usize, hint: u64) -> Result<u64> {
    let manager = any_device()?.virtual_memory()?;
    check_multiples(manager.granularity(), bytes, [0; 2])?;
    check_multiples(HOST_PAGE, bytes, [hint, 0])?;
    if alignment.count_ones() > 1 {
        fail!(InvalidValue, "the alignment, {alignment}, is not a power of two");
    }
    let addresses = manager.reserve(bytes, alignment.max(manager.granularity()), hint)?;
    let start = addresses.address();
    let reservation = Reservation { range: start..start + bytes as u64, _addresses: addresses };
    RESERVATIONS.lock().insert(start, Arc::new(reservation));
    Ok(start)
}

pub fn free_reservation(start: u64, bytes: usize) -> Result<()> {
    driver::get()?;
    let mut reservations = RESERVATIONS.lock();
    let Some(it) = reservations.get(&start).filter(|it| it.range.end - start == bytes as u64)
    else {
        fail!(InvalidValue, "{bytes} bytes at {start:#x} are not a whole reservation");
    };
    if let Some((mapped, _)) = RANGES.read().range(it.range.clone()).next() {
        fail!(InvalidValue, "the reservation is still mapped at {mapped:#x}");
    }
    reservations.remove(&start);
    Ok(())
}

/// Whether an address is reserved, and so cannot be pageable memory.
pub(super) fn is_reserved(address: u64) -> bool {
    reservation_end(address).is_some()
}

pub(super) fn reservation_end(address: u64) -> Option<u64> {
    let end = RESERVATIONS.lock().range(..=address).next_back()?.1.range.end;
    (address < end).then_some(end)
}

fn reservation_around(
    reservations: &BTreeMap<u64, Arc<Reservation>>,
    start: u64,
    bytes: usize,
) -> Result<Arc<Reservation>> {
    match reservations.range(..=start).next_back() {
        Some((_, it)) if start.saturating_add(bytes as u64) <= it.range.end => Ok(it.clone()),
        _ => fail!(InvalidValue, "{bytes} bytes at {start:#x} are not inside one reservation"),
    }
}

impl Physical {
    fn held(
        device: &DeviceSlot,
        pages: Arc<dyn Pages>,
        exportable: bool,
        compressible: bool,
    ) -> Handle {
        Arc::new(Self {
            handle: handle::fresh(),
            ordinal: device.ordinal,
            exportable,
            compressible,
            pages,
        })
        .hold()
    }

    pub fn create(
        device: &DeviceSlot,
        bytes: usize,
        exportable: bool,
        compressible: bool,
    ) -> Result<Handle> {
        check_multiples(device.granularity()?, bytes, [0; 2])?;
        Ok(Self::held(device, device.virtual_memory()?.create(bytes)?, exportable, compressible))
    }

    pub fn import(file: OwnedFd) -> Result<Handle> {
        let device = any_device()?;
        match device.virtual_memory()?.import(file) {
            Some(pages) => Ok(Self::held(device, pages, true, false)),
            None => fail!(Unknown, "the file descriptor is not exported memory"),
        }
    }

    pub fn export(&self) -> Result<OwnedFd> {
        if !self.exportable {
            fail!(InvalidValue, "the memory was not created for export as a file descriptor");
        }
        Ok(self.pages.export()?)
    }

    pub fn hold(self: Arc<Self>) -> Handle {
        let handle = self.handle;
        HELD.lock().entry(handle).or_insert((0, self)).0 += 1;
        handle
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get()?;
        match HELD.lock().get(&handle) {
            Some((_, physical)) => Ok(physical.clone()),
            None => fail!(InvalidValue, "{handle:#x} is not a live handle of physical memory"),
        }
    }

    /// The memory stays until its mappings have gone too.
    pub fn release(&self) {
        let mut held = HELD.lock();
        match held.get_mut(&self.handle) {
            Some((count @ 2.., _)) => *count -= 1,
            _ => drop(held.remove(&self.handle)),
        }
    }

    pub fn map(self: Arc<Self>, start: u64, bytes: usize, offset: usize) -> Result<()> {
        let (ordinal, size) = (self.ordinal, self.pages.bytes());
        let unit = driver::device(ordinal as i32)?.granularity()?;
        check_multiples(unit, bytes, [start, offset as u64])?;
        if offset.saturating_add(bytes) > size {
            fail!(NotSupported, "{bytes} bytes from byte {offset} exceed the memory's {size}");
        }
        let (reservations, end) = (RESERVATIONS.lock(), start.saturating_add(bytes as u64));
        let reservation = reservation_around(&reservations, start, bytes)?;
        if let Some((at, _)) =
            RANGES.read().range(..end).next_back().filter(|it| it.1.end() > start)
        {
            fail!(InvalidValue, "the addresses at {at:#x} are already mapped");
        }
        // SAFETY: the mapping holds the reservation, and no other overlaps it.
        let view = unsafe { self.pages.clone().map(start, offset, bytes) }?;
        let mapping =
            Arc::new(Mapping { physical: self, access: Mutex::default(), view, reservation });
        let source = Source::Mapped(mapping.clone());
        Allocation::list(Allocation::new(ordinal, mapping, start, bytes, Kind::Device, source));
        Ok(())
    }
}

impl Memory for Mapping {
    fn address(&self) -> u64 {
        self.view.address()
    }
}

impl Mapping {
    pub fn around(address: u64) -> Result<Arc<Self>> {
        driver::get()?;
        match find(address).as_ref().map(|it| &it.source) {
            Some(Source::Mapped(mapping)) => Ok(mapping.clone()),
            _ => fail!(InvalidValue, "no physical memory is mapped at {address:#x}"),
        }
    }

    /// The most that any device has.
    pub fn access(&self) -> Access {
        self.access.lock().values().copied().max().unwrap_or(Access::None)
    }

    pub fn access_of(&self, device: &DeviceSlot) -> Access {
        self.access.lock().get(&device.ordinal).copied().unwrap_or(Access::None)
    }

    pub fn reservation(&self) -> Range<u64> {
        self.reservation.range.clone()
    }
}

/// The adjacent mappings that cover a range.
fn covering(start: u64, bytes: usize) -> Result<Vec<(Range<u64>, Arc<Mapping>)>> {
    let (mut mappings, mut at) = (Vec::new(), start);
    while mappings.is_empty() || at - start < bytes as u64 {
        let found = find(at);
        let Some(allocation @ Allocation { source: Source::Mapped(mapping), .. }) =
            found.as_deref()
        else {
            fail!(InvalidValue, "of {bytes} bytes at {start:#x}, those at {at:#x} are not mapped");
        };
        at = allocation.end();
        mappings.push((allocation.range(), mapping.clone()));
    }
    Ok(mappings)
}

fn whole_mappings(start: u64, bytes: usize) -> Result<Vec<Arc<Mapping>>> {
    driver::get()?;
    let (ranges, mappings): (Vec<_>, Vec<_>) = covering(start, bytes)?.into_iter().unzip();
    if ranges[0].start != start || ranges[ranges.len() - 1].end - start != bytes as u64 {
        fail!(InvalidValue, "{bytes} bytes at {start:#x} cover only part of a mapping");
    }
    Ok(mappings)
}

pub(super) fn check_access(start: u64, bytes: usize, needed: Access) -> Result<()> {
    if let Some((range, _)) = covering(start, bytes)?.iter().find(|it| it.1.access() < needed) {
        let (at, action) = (range.start, if needed == Access::Read { "read" } else { "write" });
        fail!(
            InvalidValue,
            "cuMemSetAccess has not let the device {action} the mapping at {at:#x}"
        );
    }
    Ok(())
}

/// Waits for the work that may use a device's mappings.
fn settle(ordinal: usize) -> Result<()> {
    let mut users =
        Context::all().into_iter().filter(|it| peers::may_use(it.device.ordinal, ordinal));
    match users.all(|context| context.settle()) {
        true => Ok(()),
        false => Err(Status::Deinitialized.into()),
    }
}

/// The start and the device of each mapping in a range, which may have gaps but cuts no mapping.
fn within(start: u64, bytes: usize) -> Result<Vec<(u64, usize)>> {
    let end = start.saturating_add(bytes as u64);
    if [start, end].into_iter().any(|at| find(at).is_some_and(|it| it.start != at)) {
        fail!(InvalidValue, "{bytes} bytes at {start:#x} cover only part of a mapping");
    }
    Ok(RANGES.read().range(start..end).map(|(&at, it)| (at, it.ordinal)).collect())
}

pub fn unmap(start: u64, bytes: usize) -> Result<()> {
    check_multiples(any_device()?.granularity()?, bytes, [start, 0])?;
    let reserved = |reservations: &_| {
        // Mappings without a gap may run on into the next reservation.
        let inside = reservation_around(reservations, start, bytes).map(drop);
        inside.or_else(|error| covering(start, bytes).map(drop).or(Err(error)))?;
        within(start, bytes)
    };
    let owners = BTreeSet::from_iter(reserved(&RESERVATIONS.lock())?.iter().map(|it| it.1));
    owners.into_iter().try_for_each(settle)?;
    let reservations = RESERVATIONS.lock();
    for (at, _) in reserved(&reservations)? {
        // A GPU's driver may wait as it unmaps, so not under this lock.
        let mapping = RANGES.write().remove(&at);
        drop(mapping);
    }
    Ok(())
}

pub fn set_access(start: u64, bytes: usize, device: &DeviceSlot, access: Access) -> Result<()> {
    let mappings = whole_mappings(start, bytes)?;
    let owners = BTreeSet::from_iter(mappings.iter().map(|it| it.physical.ordinal));
    for &ordinal in owners.iter().filter(|&&it| it != device.ordinal && access != Access::None) {
        let owner = driver::device(ordinal as i32)?;
        if !device.reaches(owner) {
            let guest = device.ordinal;
            fail!(NotSupported, "device {guest} has no peer access to device {ordinal}'s mapping");
        }
        device.note_use_of(owner);
    }
    if mappings.iter().any(|mapping| mapping.access_of(device) > access) {
        owners.into_iter().try_for_each(settle)?;
    }
    for mapping in mappings.iter().filter(|mapping| mapping.access_of(device) != access) {
        let mut current = mapping.access.lock();
        mapping.view.protect(&*device.backend, access)?;
        current.insert(device.ordinal, access);
    }
    Ok(())
}
