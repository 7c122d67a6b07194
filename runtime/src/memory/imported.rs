//! Allocations whose memory is another process's.

use super::{Allocation, Kind, Pool, Source, find, release};
use crate::{Context, DeviceSlot, Result, fail};
use anywarp_device::{Exported, Memory};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The name of a process, and of an object there.
pub type Origin = [u64; 2];

/// By context and origin: the address, and how often it has been opened and not closed.
static OPEN: Mutex<BTreeMap<(usize, Origin), (u64, usize)>> = Mutex::new(BTreeMap::new());

/// What a pool has to do with other processes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Private,
    Exportable,
    Imported(Origin),
}

impl Allocation {
    pub(crate) fn export(&self) -> Result<Exported> {
        let Exported { file, offset } = self.memory.export()?;
        Ok(Exported { file, offset: offset + (self.start - self.memory.address()) })
    }
}

impl Pool {
    pub(crate) fn check_is_own(&self) -> Result<()> {
        if let Sharing::Imported(_) = self.sharing {
            fail!(InvalidValue, "an imported pool cannot allocate");
        }
        Ok(())
    }
}

pub(crate) fn open(
    context: &Context,
    origin: Origin,
    bytes: usize,
    import: impl FnOnce() -> Result<Arc<dyn Memory>>,
) -> Result<u64> {
    let mut open = OPEN.lock();
    if let Some((start, count)) = open.get_mut(&(context.id, origin)) {
        *count += 1;
        return Ok(*start);
    }
    let memory = import()?;
    let (start, source) = (memory.address(), Source::Opened(context.id, origin));
    open.insert((context.id, origin), (start, 1));
    Ok(Allocation::list(Allocation::owned_as(source, context, memory, start, bytes, Kind::Device)))
}

pub(crate) fn close(start: u64) -> Result<()> {
    let mut open = OPEN.lock();
    if let Some(allocation) = find(start)
        && let Source::Opened(context, origin) = allocation.source
        && let Some((_, count)) = open.get_mut(&(context, origin)).filter(|it| it.0 == start)
    {
        *count -= 1;
        if *count != 0 {
            return Ok(());
        }
        open.remove(&(context, origin));
        drop(open);
        return release(allocation);
    }
    fail!(InvalidValue, "{start:#x} is not from cuIpcOpenMemHandle, or has been closed")
}

/// For the end of its context.
pub(super) fn forget(allocation: &Allocation) {
    if let Source::Opened(context, origin) = allocation.source {
        OPEN.lock().remove(&(context, origin));
    }
}

pub(crate) fn add_to(
    pool: Arc<Pool>,
    device: &DeviceSlot,
    memory: Arc<dyn Memory>,
    bytes: usize,
) -> u64 {
    let (start, source) = (memory.address(), Source::ImportedPool(pool));
    Allocation::list(Allocation::new(device.ordinal, memory, start, bytes, Kind::Device, source))
}
