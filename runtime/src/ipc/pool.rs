//! Pools in other processes. A pool's descriptor is a file in memory that holds its ticket.

use super::server::{Offer, Server, failure};
use super::ticket::{Message, Reply, Ticket, Topic};
use super::{client, memory::ticket_for};
use crate::memory::{self, Access, Home, Pool, Sharing, Source};
use crate::{Context, Handle, Result, current, driver, fail};
use anywarp_device::sharing::{memory_file, sealed_bytes};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

fn check_exportable(pool: &Pool) -> Result<()> {
    if pool.sharing != Sharing::Exportable {
        fail!(InvalidValue, "the pool was not created for export as a file descriptor");
    }
    Ok(())
}

pub fn export_pool(pool: &Pool) -> Result<OwnedFd> {
    check_exportable(pool)?;
    let mut ticket = Server::get()?.ticket(Topic::Pool, pool.handle, 0);
    let file = memory_file(size_of::<Ticket>(), libc::F_SEAL_SHRINK | libc::F_SEAL_GROW)
        .and_then(|file| file.write_all_at(ticket.bytes(), 0).map(|()| file));
    Ok(file.map_err(|cause| failure("export the pool", cause))?.into())
}

pub(super) fn offer(ticket: &Ticket) -> Result<Offer> {
    let Ok(pool) = Pool::get(ticket.id as Handle) else { return Ok(None) };
    let device = driver::device(pool.home.ordinal as i32)?.uuid;
    Ok(Some((Reply { device, ..Reply::default() }, None)))
}

pub fn import_pool(file: OwnedFd) -> Result<Handle> {
    let (driver, file, mut ticket) = (driver::get()?, File::from(file), Ticket::default());
    if sealed_bytes(&file).is_none() || file.read_exact_at(ticket.bytes(), 0).is_err() {
        fail!(InvalidValue, "the file descriptor is not an exported pool");
    }
    let (reply, _) = client::ask(&ticket, Topic::Pool)?;
    let Some(device) = driver.devices.iter().find(|it| it.uuid == reply.device) else {
        fail!(InvalidDevice, "the pool is on a device that this process does not have");
    };
    Ok(Pool::create(Home::of(device), 0, Sharing::Imported([ticket.exporter, ticket.id])))
}

pub fn export_pointer(address: u64) -> Result<Ticket> {
    let allocation = driver::get().and_then(|_| memory::containing(address, 0))?;
    let Source::Pool(pool) = &allocation.source else {
        fail!(InvalidValue, "{address:#x} is not from a pool of this process");
    };
    check_exportable(pool).and_then(|()| ticket_for(&allocation, Topic::Pointer))
}

pub fn import_pointer(pool: Arc<Pool>, ticket: &Ticket) -> Result<u64> {
    let Sharing::Imported(origin) = pool.sharing else {
        fail!(InvalidValue, "the pool was not imported");
    };
    let (reply, from) = client::fetch(ticket, Topic::Pointer)?;
    if origin != [ticket.exporter, reply.pool] {
        fail!(InvalidValue, "the allocation is from another pool");
    }
    // An import is open to one device. That is the current one, if the pool gives it access.
    let has_access =
        |ordinal| pool.settings(|it| it.access.get(&Some(ordinal)) > Some(&Access::None));
    let current = Context::device_of(current::handle()).ok().filter(|it| has_access(it.ordinal));
    let device = current.map_or_else(|| driver::device(pool.home.ordinal as i32), Ok)?;
    Ok(memory::imported::add_to(pool, device, device.import(from, &reply)?, reply.bytes as usize))
}
