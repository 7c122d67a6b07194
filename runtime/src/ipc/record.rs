//! The records of a shared event, which any process may make and wait for.
//!
//! A wait is for the record that was the latest when it was asked for, and records on different
//! streams end in any order. So each gets a serial number, and until it has happened it holds the
//! slot of that number, with the name of its process's socket. Say record 7 is behind a long kernel
//! and record 8 has happened. Then a query reads `latest`, finds no 8 in its slot, and succeeds,
//! while a stream that began to wait before 8 was made still finds 7. If the socket named there has
//! gone, 7 will never happen.

use super::board::SharedEvent;
use super::client::CHECKS;
use super::server::Server;
use super::socket;
use crate::{Result, Stream, fail};
use anywarp_device::{Command, Fault, KernelFault};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};

const SLOTS: usize = 4094;

/// In place of a socket's name: the slot is free, or the work before its record has failed.
const NOBODY: u64 = 0;
const FAILED: u64 = 1;

#[repr(C, align(4096))]
pub(super) struct State {
    pub is_alive: AtomicU32,
    /// Counts the records that have ended. Waiters sleep on it.
    changes: AtomicU32,
    /// The last serial number that was given out, and the last record that is complete enough to wait for.
    issued: AtomicU64,
    latest: AtomicU64,
    slots: [Slot; SLOTS],
}

#[repr(C)]
struct Slot {
    serial: AtomicU64,
    recorder: AtomicU64,
}

#[derive(Clone)]
pub struct Record {
    event: Arc<SharedEvent>,
    pub serial: u64,
}

/// Ends a record, as a failure if it is dropped first.
struct Ending(Record, AtomicBool);

impl State {
    fn slot(&self, serial: u64) -> &Slot {
        &self.slots[serial as usize % SLOTS]
    }

    /// Whether no record is outstanding.
    pub fn is_settled(&self) -> bool {
        let used = (self.issued.load(SeqCst) as usize).saturating_add(1);
        self.slots.iter().take(used).all(|slot| slot.serial.load(SeqCst) == 0)
    }

    /// Gives the serial number of a new record, which holds its slot.
    fn begin(&self, recorder: u64) -> Result<u64> {
        // The second round takes the slots of records that will never happen.
        for attempt in 0..2 * SLOTS {
            let serial = self.issued.fetch_add(1, SeqCst) + 1;
            let (slot, former) = (self.slot(serial), self.slot(serial).recorder.load(SeqCst));
            let is_free = former == NOBODY || attempt >= SLOTS && is_lost(former);
            if is_free && slot.recorder.compare_exchange(former, recorder, SeqCst, SeqCst).is_ok() {
                slot.serial.store(serial, SeqCst);
                return Ok(serial);
            }
        }
        fail!(OutOfMemory, "an interprocess event cannot have more than {SLOTS} pending records")
    }
}

fn is_lost(recorder: u64) -> bool {
    recorder == FAILED || recorder != NOBODY && socket::is_gone(recorder)
}

impl SharedEvent {
    /// `None` if no process has recorded it.
    pub fn latest(self: &Arc<Self>) -> Option<Record> {
        let serial = self.state().latest.load(SeqCst);
        (serial != 0).then(|| Record { event: self.clone(), serial })
    }

    /// Gives the record's serial number. The stream is not capturing.
    pub fn record(self: &Arc<Self>, stream: &Stream) -> Result<u64> {
        let (state, queue) = (self.state(), stream.ordered_queue()?);
        let serial = if queue.is_idle() {
            stream.context.check()?;
            state.issued.fetch_add(1, SeqCst) + 1
        } else {
            let serial = state.begin(Server::get()?.name)?;
            let ending = Ending(Record { event: self.clone(), serial }, false.into());
            let monitor = stream.context.monitor.clone();
            // SAFETY: a call names no memory.
            unsafe {
                queue.submit(Command::Call(Arc::new(move || ending.end(!monitor.is_cancelled()))))
            }?;
            serial
        };
        state.latest.fetch_max(serial, SeqCst);
        Ok(serial)
    }
}

impl Ending {
    fn end(&self, has_happened: bool) {
        if self.1.swap(true, SeqCst) {
            return;
        }
        let (state, slot) = (self.0.event.state(), self.0.slot());
        if has_happened {
            slot.serial.store(0, SeqCst);
        }
        slot.recorder.store(if has_happened { NOBODY } else { FAILED }, SeqCst);
        state.changes.fetch_add(1, SeqCst);
        // SAFETY: the word is mapped.
        unsafe {
            libc::syscall(libc::SYS_futex, state.changes.as_ptr(), libc::FUTEX_WAKE, i32::MAX)
        };
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.end(false);
    }
}

impl Record {
    fn slot(&self) -> &Slot {
        self.event.state().slot(self.serial)
    }

    fn is_done(&self) -> bool {
        self.slot().serial.load(SeqCst) != self.serial
    }

    /// Fails if it never will.
    pub fn has_happened(&self) -> Result<bool> {
        // Its process may end just after it has happened, so that is asked again.
        if !self.is_done() && is_lost(self.slot().recorder.load(SeqCst)) && !self.is_done() {
            fail!(
                LaunchFailed,
                "the process that recorded the event has ended or failed before it happened"
            );
        }
        Ok(self.is_done())
    }

    /// Returns when it has happened, or when it is time to look for its process.
    fn sleep(&self) {
        let changes = &self.event.state().changes;
        let (seen, time) = (
            changes.load(SeqCst),
            libc::timespec { tv_sec: 0, tv_nsec: CHECKS.subsec_nanos().into() },
        );
        if !self.is_done() {
            // SAFETY: the word is mapped, and the call only reads it and the time.
            unsafe {
                libc::syscall(libc::SYS_futex, changes.as_ptr(), libc::FUTEX_WAIT, seen, &time)
            };
        }
    }

    pub fn wait(&self, is_cancelled: impl Fn() -> bool) -> Result<()> {
        while !is_cancelled() && !self.has_happened()? {
            self.sleep();
        }
        Ok(())
    }

    /// The stream's later commands stay on the host until then. A device that waited could hold up
    /// the record of another stream, which the other process may be waiting for.
    pub fn hold_back(self, stream: &Stream) -> Result<()> {
        let (queue, monitor) = (stream.ordered_queue()?, stream.context.monitor.clone());
        if self.has_happened()? {
            return Ok(());
        }
        Ok(queue.steer(Box::new(move |_| {
            // What follows the wait must not run as if it had passed.
            if self.wait(|| monitor.is_cancelled()).is_err() {
                let kernel = "(a wait for an interprocess event)".into();
                monitor.fail(KernelFault { kernel, fault: Fault::Abandoned });
            }
            Ok(())
        }))?)
    }
}
