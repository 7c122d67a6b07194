//! The memory through which kernels hand work to the host. A launch borrows one for as long as it
//! and its descendants run, and the context keeps it for the next.

use super::Context;
use crate::Result;
use anywarp_device::{Memory, MemoryKind};
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::Arc;

pub struct Mailbox {
    pub memory: Box<dyn Memory>,
    bytes: usize,
    /// Pinned memory, to which its start is copied.
    pub window: Box<dyn Memory>,
    /// Where its last user left the facts, and what they were.
    pub facts: Mutex<(u64, Vec<u32>)>,
}

#[derive(Default)]
pub(super) struct Mailboxes(Mutex<Vec<Arc<Mailbox>>>);

impl Mailbox {
    pub const WINDOW_BYTES: usize = 4096;
}

impl Mailboxes {
    pub fn close(&self) {
        drop(std::mem::take(&mut *self.0.lock()));
    }

    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let range = |it: &Arc<Mailbox>| it.memory.address()..it.memory.address() + it.bytes as u64;
        self.0.lock().iter().map(range).find(|it| it.contains(&address))
    }
}

impl Context {
    /// One of at least this size, which is the caller's until it drops it.
    pub(crate) fn mailbox(&self, bytes: usize) -> Result<Arc<Mailbox>> {
        let all = &self.provided.mailboxes.0;
        let suits = |it: &&Arc<Mailbox>| Arc::strong_count(it) == 1 && it.bytes >= bytes;
        if let Some(mailbox) = all.lock().iter().find(suits) {
            return Ok(mailbox.clone());
        }
        // Freeing the smaller ones could wait for other streams. Doubling bounds what they waste.
        let (bytes, device) = (bytes.next_power_of_two(), &self.device.backend);
        let memory = device.allocate(bytes, MemoryKind::Device)?;
        let window = device.allocate(Mailbox::WINDOW_BYTES, MemoryKind::Host)?;
        let mailbox = Arc::new(Mailbox { memory, bytes, window, facts: Mutex::default() });
        all.lock().push(mailbox.clone());
        Ok(mailbox)
    }
}
