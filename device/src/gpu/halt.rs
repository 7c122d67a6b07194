//! Ends kernels that wait in a loop, once nothing will release them: after a fault, and at exit,
//! when drivers wait for every stream.

use super::reports::{self, CHANNELS, Channel};
use crate::{Error, Monitor, Result};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::sync::{Arc, OnceLock, Weak};

static TORN_DOWN: AtomicBool = AtomicBool::new(false);

/// What the program has passed to `exit`.
pub static EXIT_STATUS: OnceLock<c_int> = OnceLock::new();

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Fails once the driver may have shut down. Every call into one asks first.
pub fn check_not_exiting() -> Result<()> {
    if TORN_DOWN.load(SeqCst) { Err(Error::Exiting) } else { Ok(()) }
}

/// For a thread that waits for a queue, which may be stuck behind another queue's fault.
pub fn watch(monitor: &Monitor) {
    if monitor.channels.count() > 1 {
        monitor.channels.collect(monitor);
        if monitor.fault().is_some() {
            let _guard = CHANNELS.lock();
            monitor.channels.all().iter().for_each(halt);
        }
    }
}

/// A driver's destructors run at exit, before those of a program that started without it. This handler
/// is registered later than they are, so it runs first.
pub fn watch_for_exit() {
    static PROCESS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn at_exit(status: c_int, _: *mut c_void) {
        EXIT_STATUS.get_or_init(|| status);
        // A forked child has no GPU.
        let is_own = PROCESS.load(Relaxed) == std::process::id();
        if is_own {
            CHANNELS.lock().iter().filter_map(Weak::upgrade).for_each(|channel| halt(&channel));
        }
        reports::leave_to_this_thread();
        if !TORN_DOWN.swap(true, SeqCst) && is_own {
            crate::deferred::let_steps_end();
        }
    }
    PROCESS.store(std::process::id(), Relaxed);
    // SAFETY: this code is never unloaded.
    unsafe { on_exit(at_exit, std::ptr::null_mut()) };
}

fn halt(channel: &Arc<Channel>) {
    if channel.stream.has_run() == Ok(false) && !channel.halted.swap(true, Relaxed) {
        channel.gpu.mention(channel.stop());
    }
}
