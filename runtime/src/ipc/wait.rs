//! Makes a stream wait for another process's record.
//!
//! A host function does that, unless the device runs all of them on one thread. There a function
//! that waited could hold up the one that ends a record which the other process waits for. So a
//! kernel waits for a word of pinned memory, and one thread sets the words of all such waits.

use super::client::CHECKS;
use super::record::Record;
use super::server::failure;
use crate::values::{Action, Operation};
use crate::{Context, Result, Stream};
use anywarp_device::{Command, Fault, KernelFault, Memory, MemoryKind, Monitor, WordAccess, cpu};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

const PAGE: usize = 4096;

/// The thread sleeps on the oldest wait, and looks at the others this often.
const NAP: Duration = Duration::from_micros(500);

static RELAY: Mutex<Relay> =
    Mutex::new(Relay { waits: Vec::new(), spare: Vec::new(), pages: Vec::new() });

struct Relay {
    /// The thread runs while there are any.
    waits: Vec<(Record, Arc<Monitor>, &'static AtomicU64)>,
    /// A word only grows, so it can serve the next wait before the last kernel has seen it.
    spare: Vec<&'static AtomicU64>,
    pages: Vec<Box<dyn Memory>>,
}

/// What follows the wait must not pass for work that had its input.
fn abandon(monitor: &Monitor) {
    monitor.fail(KernelFault {
        kernel: "(a wait for an interprocess event)".into(),
        fault: Fault::Abandoned,
    });
}

fn relay() {
    let mut checked = Instant::now();
    loop {
        let is_time = checked.elapsed() >= CHECKS;
        if is_time {
            checked = Instant::now();
        }
        let mut guard = RELAY.lock();
        let Relay { waits, spare, .. } = &mut *guard;
        let is_over = |(record, monitor, _): &mut (Record, Arc<Monitor>, _)| {
            if is_time && record.has_happened().is_err() {
                abandon(monitor);
            }
            record.is_done() || monitor.is_cancelled()
        };
        for (.., word) in waits.extract_if(.., is_over) {
            word.fetch_add(1, SeqCst);
            spare.push(word);
        }
        let Some((oldest, ..)) = waits.first().cloned() else { return };
        drop(guard);
        oldest.sleep(NAP);
    }
}

impl Record {
    fn kernel(self, context: &Arc<Context>) -> Result<Command> {
        let mut state = RELAY.lock();
        if state.spare.is_empty() {
            let page = context.device.backend.allocate(PAGE, MemoryKind::Host)?;
            // SAFETY: the page is kept for good, and only the thread writes it.
            state.spare.extend(unsafe {
                std::slice::from_raw_parts(page.address() as *const AtomicU64, PAGE / 8)
            });
            state.spare.iter().for_each(|word| word.store(0, SeqCst));
            state.pages.push(page);
        }
        let word = state.spare[state.spare.len() - 1];
        let (address, value) = (word.as_ptr() as u64, word.load(SeqCst) + 1);
        let command = Operation { action: Action::AtLeast, address, value, bytes: 8 }
            .kernel(address, context)?;
        if state.waits.is_empty() {
            cpu::spawn("anywarp-events", relay).map_err(|it| failure("start a thread", it))?;
        }
        state.spare.pop();
        state.waits.push((self, context.monitor.clone(), word));
        Ok(command)
    }

    /// The stream is not capturing.
    pub fn hold_back(self, stream: &Stream) -> Result<()> {
        let context = &stream.context;
        context.check()?;
        let command = match context.device.properties().word_access {
            _ if self.has_happened()? => return Ok(()),
            WordAccess::Kernels => self.kernel(context)?,
            WordAccess::Host | WordAccess::KernelsWrite => {
                let monitor = context.monitor.clone();
                Command::Call(Arc::new(move || {
                    self.wait(|| monitor.is_cancelled()).unwrap_or_else(|_| abandon(&monitor));
                }))
            }
        };
        // SAFETY: the word is never freed.
        unsafe { stream.enqueue(command) }
    }
}
