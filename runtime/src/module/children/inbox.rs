//! Readies a mailbox for a grid, and reads what the grid has left in it.

use super::facts::Facts;
use super::layout::{CAPACITY_OFFSET, COPY_BYTES, COUNTER_BYTES, Counters, UNIT};
use crate::context::Mailbox;
use crate::{Context, Limit, Result};
use anywarp_device::{Command, Fill, Place, Steps, Transfer};
use std::sync::Arc;

/// A grid's launches all wait for its end, while on NVIDIA's GPUs the early ones would have made
/// room for more. So it may make at least this many, whatever the limit.
const LEAST_ROOM: usize = 1 << 15;
const MOST_ROOM: usize = 1 << 24;

pub struct Inbox<'a> {
    queue: &'a dyn Steps,
    mailbox: Arc<Mailbox>,
    /// The most records of one grid, and their bytes.
    room: usize,
    capacity: usize,
    /// The room that the header gives, if its counters are known to be zero.
    ready_for: Option<usize>,
}

impl<'a> Inbox<'a> {
    pub fn open(context: &Context, facts: &Facts, queue: &'a dyn Steps) -> Result<Self> {
        let limit = context.limit(Limit::PendingLaunches).min(MOST_ROOM);
        let (room, largest) = (limit.max(LEAST_ROOM), UNIT + facts.most_param_bytes);
        let capacity = (room * COPY_BYTES).max(limit * largest.next_multiple_of(UNIT));
        let (offset, bytes) = (UNIT + capacity + UNIT, size_of_val(&*facts.words));
        let mailbox = context.mailbox(offset + bytes)?;
        let inbox = Self { queue, mailbox: mailbox.clone(), room, capacity, ready_for: None };
        let (mut known, capacity) = (mailbox.facts.lock(), capacity as u64);
        if known.0 != capacity || known.1 != facts.words {
            known.0 = 0;
            let host = |address: *const u8| Place::linear(address as u64, true);
            let number = capacity.to_le_bytes();
            // SAFETY: the mailbox has room for both, and each copy ends before its call returns.
            unsafe {
                inbox.copy(inbox.at(CAPACITY_OFFSET), host(number.as_ptr()), number.len())?;
                inbox.copy(inbox.at(offset), host(facts.words.as_ptr().cast()), bytes)?;
            }
            *known = (capacity, facts.words.clone());
        }
        Ok(inbox)
    }

    pub fn address(&self) -> u64 {
        self.mailbox.memory.address()
    }

    fn at(&self, offset: usize) -> Place {
        Place::linear(self.address() + offset as u64, false)
    }

    /// # Safety
    /// Both sides are valid until this returns.
    unsafe fn copy(&self, to: Place, from: Place, bytes: usize) -> Result<()> {
        let transfer = Transfer { to, from, extent: [bytes, 1, 1] };
        // SAFETY: the caller's promise.
        let submitted = unsafe { self.queue.submit(Command::Transfer(transfer)) };
        Ok(self.queue.finish().and(submitted)?)
    }

    /// For the next grid, when so many requests of its ancestors are still to run.
    pub fn clear(&mut self, pending: usize) -> Result<()> {
        let room = self.room.min((2 * self.room).saturating_sub(pending));
        if self.ready_for.take() != Some(room) {
            for (offset, value, bytes) in [(0, 0, COUNTER_BYTES), (COUNTER_BYTES, room as u32, 4)] {
                let (to, pattern) = (self.at(offset), value.to_le_bytes());
                let fill = Fill { to, pattern, extent: [bytes, 1, 1] };
                // SAFETY: it lies in the header, and the context keeps the mailbox.
                unsafe { self.queue.submit(Command::Fill(fill)) }?;
            }
        }
        self.ready_for = Some(room);
        Ok(())
    }

    /// Waits for the grid. Gives the causes of its failed calls, and its records. After a fault
    /// these mean nothing.
    pub fn collect(&mut self) -> Result<(u32, Vec<u8>)> {
        let (window, size) = (self.mailbox.window.address(), Mailbox::WINDOW_BYTES);
        // SAFETY: both have this size, and the window is the host's too.
        let start = unsafe {
            self.copy(Place::linear(window, true), self.at(0), size)?;
            std::slice::from_raw_parts(window as *const u8, size)
        };
        let counters = Counters::read(start);
        self.ready_for = self.ready_for.filter(|_| counters.are_zero);
        let used = self.capacity.min(counters.used_bytes as usize);
        if let Some(records) = start.get(UNIT..UNIT + used) {
            return Ok((counters.causes, records.into()));
        }
        let mut records = vec![0; used];
        // SAFETY: both have so many bytes.
        unsafe {
            self.copy(Place::linear(records.as_mut_ptr() as u64, true), self.at(UNIT), used)
        }?;
        Ok((counters.causes, records))
    }
}
