//! The memory of shared events. All those of one process lie in one file, as PyTorch makes a
//! thousand. No part of it is used twice, and it has pages only where events are alive.

use super::client;
use super::record::State;
use super::server::{Offer, Server, failure};
use super::ticket::{Reply, Ticket, Topic};
use crate::{Result, fail};
use anywarp_device::Descriptor;
use anywarp_device::sharing::{memory_file, sealed_bytes};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

const BYTES: usize = size_of::<State>();

static BOARD: Mutex<Board> = Mutex::new(Board { file: None, end: 0, live: BTreeSet::new() });

struct Board {
    file: Option<Descriptor>,
    end: usize,
    /// The offsets of the events that can be opened.
    live: BTreeSet<usize>,
}

pub struct SharedEvent {
    address: usize,
    /// Its offset in this process's file, unless it is another's.
    own: Option<usize>,
}

fn map(file: &File, offset: usize) -> io::Result<usize> {
    let (access, file) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
    // SAFETY: a new mapping touches no existing memory.
    match unsafe { libc::mmap(0 as _, BYTES, access, libc::MAP_SHARED, file, offset as _) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start as usize),
    }
}

impl Board {
    fn add(&mut self) -> io::Result<SharedEvent> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Descriptor::new(memory_file(0, libc::F_SEAL_SHRINK)?)?),
        };
        let (file, offset) = (file.get()?, self.end);
        file.set_len((offset + BYTES) as u64)?;
        let event = SharedEvent { address: map(file, offset)?, own: Some(offset) };
        event.state().is_alive.store(1, SeqCst);
        self.end += BYTES;
        self.live.insert(offset);
        Ok(event)
    }
}

pub(super) fn offer(ticket: &Ticket) -> Result<Offer> {
    let board = BOARD.lock();
    let Some(file) = board.file.as_ref().filter(|_| board.live.contains(&(ticket.id as usize)))
    else {
        return Ok(None);
    };
    let copy = file.get().and_then(File::try_clone).map_err(|it| failure("export an event", it))?;
    Ok(Some((Reply { offset: ticket.id, ..Reply::default() }, Some(copy.into()))))
}

impl SharedEvent {
    pub fn create() -> Result<Arc<Self>> {
        BOARD.lock().add().map(Arc::new).map_err(|cause| failure("share an event", cause))
    }

    pub fn open(ticket: &Ticket) -> Result<Arc<Self>> {
        let (_, from) = client::fetch(ticket, Topic::Event)?;
        let file = File::from(from.file);
        if sealed_bytes(&file).is_none_or(|size| size < from.offset.saturating_add(BYTES as u64)) {
            fail!(MapFailed, "the handle's process did not send an event");
        }
        let address = map(&file, from.offset as usize).map_err(|it| failure("map an event", it))?;
        Ok(Arc::new(Self { address, own: None }))
    }

    pub fn ticket(&self) -> Result<Ticket> {
        let Some(offset) = self.own else { fail!(InvalidHandle, "the event is another process's") };
        Ok(Server::get()?.ticket(Topic::Event, offset, 0))
    }

    pub(super) fn state(&self) -> &State {
        // SAFETY: the mapping lives as long as this, and any bytes are a state.
        unsafe { &*(self.address as *const State) }
    }
}

impl Drop for SharedEvent {
    fn drop(&mut self) {
        if let Some(offset) = self.own {
            BOARD.lock().live.remove(&offset);
            self.state().is_alive.store(0, SeqCst);
        }
        // SAFETY: the mapping is ours. To those that still have one, zeros are an event that is done.
        unsafe {
            if self.state().is_alive.load(SeqCst) == 0 && self.state().is_settled() {
                libc::madvise(self.address as _, BYTES, libc::MADV_REMOVE);
            }
            libc::munmap(self.address as _, BYTES);
        }
    }
}
