//! Keeps calls out of a vendor's library once its destructors may have run.

use crate::{Failure, Shared, driver};
use std::process;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

#[derive(Default)]
struct Gate {
    /// Threads share the lock while they are inside a vendor's library.
    is_closed: RwLock<bool>,
    process: AtomicU32,
}

static GATE: Shared<Gate> = Shared::new();

pub fn unless_exiting<T>(call: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let is_closed = GATE.is_closed.read().unwrap_or_else(PoisonError::into_inner);
    if *is_closed { Err(Failure::Exiting) } else { call() }
}

/// Lets running calls end before the destructors that libraries have registered so far.
pub fn watch() {
    extern "C" fn at_exit() {
        // A forked child has none of the threads that may hold the lock.
        if GATE.process.load(Relaxed) == process::id() {
            *GATE.is_closed.write().unwrap_or_else(PoisonError::into_inner) = true;
        }
    }
    GATE.process.store(process::id(), Relaxed);
    // SAFETY: this code is never unloaded.
    unsafe { libc::atexit(at_exit) };
    // A call may be stuck behind a kernel that waits in a loop, so those are ended first.
    driver::find().inspect(|link| link.services.watch_for_exit());
}
