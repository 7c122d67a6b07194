//! Allocations in other processes.

use super::client;
use super::server::{Offer, Server};
use super::ticket::{Reply, Ticket, Topic};
use crate::memory::{self, Allocation, Kind, Source};
use crate::{Context, DeviceSlot, Error, Result, Status, driver, fail};
use anywarp_device::{self as device, Exported, Importer, Memory};
use std::sync::Arc;

impl DeviceSlot {
    pub fn shares_memory(&self) -> bool {
        self.backend.importer().is_some()
    }

    pub fn check_shares_memory(&self) -> Result<()> {
        self.importer().map(drop)
    }

    fn importer(&self) -> Result<&dyn Importer> {
        let Some(importer) = self.backend.importer() else {
            fail!(NotSupported, "sharing memory between processes is not supported by this device");
        };
        Ok(importer)
    }

    pub(super) fn import(&self, from: Exported, reply: &Reply) -> Result<Arc<dyn Memory>> {
        match self.importer()?.import(from, reply.bytes as usize) {
            Err(device::Error::Failed(cause)) => Err(Error::new(Status::MapFailed, cause)),
            outcome => Ok(outcome?.into()),
        }
    }
}

fn is_plain(allocation: &Allocation) -> bool {
    allocation.kind == Kind::Device && matches!(allocation.source, Source::Context(_))
}

pub fn is_exportable(allocation: &Allocation) -> bool {
    is_plain(allocation)
        && driver::device(allocation.ordinal as i32).is_ok_and(DeviceSlot::shares_memory)
}

pub(super) fn ticket_for(allocation: &Allocation, topic: Topic) -> Result<Ticket> {
    driver::device(allocation.ordinal as i32)?.check_shares_memory()?;
    let server = Server::get()?;
    // Whatever is slow about an export, or can fail, happens here and not in the server's thread.
    allocation.export()?;
    Ok(server.ticket(topic, allocation.id, allocation.start))
}

/// For the whole allocation around an address.
pub fn memory_ticket(address: u64) -> Result<Ticket> {
    Context::current()?.check()?;
    let allocation = memory::containing(address, 0)?;
    if !is_plain(&allocation) {
        fail!(
            InvalidValue,
            "{address:#x} is not from cuMemAlloc or cuMemAllocPitch of this process"
        );
    }
    ticket_for(&allocation, Topic::Memory)
}

pub(super) fn offer(ticket: &Ticket) -> Result<Offer> {
    let Some(allocation) = memory::find(ticket.address).filter(|it| it.id as u64 == ticket.id)
    else {
        return Ok(None);
    };
    let Exported { file, offset } = allocation.export()?;
    let pool = if let Source::Pool(pool) = &allocation.source { pool.handle as u64 } else { 0 };
    Ok(Some((
        Reply { offset, bytes: allocation.bytes as u64, pool, ..Reply::default() },
        Some(file),
    )))
}

/// A context that has it open already gets the same address, and must close it as often.
pub fn open_memory(ticket: &Ticket) -> Result<u64> {
    let context = Context::current()?;
    context.check()?;
    let (reply, from) = client::fetch(ticket, Topic::Memory)?;
    let import = || context.device.import(from, &reply);
    memory::imported::open(&context, [ticket.exporter, ticket.id], reply.bytes as usize, import)
}

pub fn close_memory(start: u64) -> Result<()> {
    driver::get().and_then(|_| memory::imported::close(start))
}
