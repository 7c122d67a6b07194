//! Allocating, registering and freeing memory.

mod block;
mod copy;
mod hints;
pub(crate) mod imported;
pub mod mapped;
mod peers;
mod pool;
mod quarantine;
mod ranges;
mod segment;
mod spare;

pub use anywarp_device::{ALLOCATION_ALIGNMENT, Access, Scope, open_to_system_call};
pub use block::Block;
pub use copy::{CheckedCopy, CheckedSet, Location, Side};
pub use hints::{Hints, Managed, Site, Topic};
pub use imported::Sharing;
pub(crate) use pool::give_back_spare;
pub use pool::{Gauge, Home, Pool};
pub(crate) use quarantine::freed_around;
pub use ranges::{Allocation, Kind, Source, containing, find, registered_as};
pub(crate) use ranges::{add_variable, around, bytes_on, forget_variable};
pub(crate) use segment::{Segment, Tenancy};
pub(crate) use spare::Users;

use crate::{Context, Result, driver, fail};
use ranges::{HAS_ALIASES, RANGES};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What `cuMemAllocPitch` rounds a row up to.
pub const PITCH_ALIGNMENT: usize = 512;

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
        obtain().or_else(|error| if quarantine::release_held() { obtain() } else { Err(error) })?;
    let start = memory.address();
    Ok(Allocation::list(Allocation::owned_by(&context, memory, start, bytes, kind)))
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
    let kind = Kind::Registered(flags);
    ranges.insert(start, Allocation::owned_by(&context, memory.into(), start, bytes, kind));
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
fn starting_at(start: u64) -> Result<Arc<Allocation>> {
    match find(start).filter(|it| it.start == start && !matches!(it.source, Source::Module)) {
        Some(it) if matches!(it.source, Source::Mapped(_)) => {
            fail!(InvalidValue, "{start:#x} is a mapping, which only cuMemUnmap ends")
        }
        Some(it) if matches!(it.source, Source::Opened(..)) => {
            fail!(
                InvalidValue,
                "{start:#x} is another process's, which cuIpcCloseMemHandle lets go"
            )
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
            free_soon(allocation)
        }
        (Kind::Device | Kind::Managed, false) | (Kind::Pinned(_), true) => release(allocation),
        (Kind::Device | Kind::Managed, true) => fail!(InvalidValue, "{start:#x} is device memory"),
        (Kind::Pinned(_), false) => fail!(InvalidValue, "{start:#x} is pinned host memory"),
        (Kind::Registered(_), _) => fail!(InvalidValue, "{start:#x} is registered host memory"),
    }
}

/// Waits for the work that may still use the allocation: that of any context that reaches it.
fn release(allocation: Arc<Allocation>) -> Result<()> {
    let mut outcome = Ok(());
    for context in allocation.users()? {
        context.timelines.finish()?;
        if allocation.belongs_to(&context) {
            outcome = after_work(&context);
        }
    }
    Context::revoke_descriptors(allocation.id, true);
    quarantine::note_free(&allocation, &Users::default());
    allocation.unlist();
    outcome
}

/// Frees memory once the work that `users` gives has run.
pub(crate) fn free_after(start: u64, users: impl FnOnce() -> Result<Users>) -> Result<()> {
    let allocation = starting_at(start)?;
    if allocation.kind != Kind::Device && matches!(allocation.source, Source::Context(_)) {
        if allocation.kind == Kind::Managed {
            fail!(NotSupported, "{start:#x} is managed memory, which only cuMemFree frees");
        }
        fail!(InvalidValue, "{start:#x} is neither device memory nor from a pool");
    }
    give_up(allocation, users()?)
}

/// Frees memory of a pool or a graph without waiting. It is reused only after the present work.
fn free_soon(allocation: Arc<Allocation>) -> Result<()> {
    let mut ends = Vec::new();
    for context in allocation.users()? {
        ends.extend(context.timelines.ends()?);
    }
    give_up(allocation, Users { stream: None, ends })
}

fn give_up(allocation: Arc<Allocation>, users: Users) -> Result<()> {
    let Allocation { start, bytes, .. } = *allocation;
    if let Source::Graph = allocation.source {
        return Block::at(start)?.free(users);
    }
    Context::revoke_descriptors(allocation.id, false);
    quarantine::note_free(&allocation, &users);
    if !allocation.unlist() {
        fail!(InvalidValue, "{start:#x} was freed twice");
    }
    match &allocation.source {
        Source::Pool(pool) => pool.give_back(start, bytes, users),
        _ => Pool::retire(allocation, users)?,
    }
    Ok(())
}

/// For the end of any wait: delivers what kernels have printed, lets the pools shrink, and gives
/// the context's fault.
pub(crate) fn after_work(context: &Context) -> Result<()> {
    context.monitor.flush();
    pool::shrink_pools(context.device);
    segment::tidy();
    context.check()
}
