//! Whether the process has forked, or is exiting.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static FORKED: AtomicBool = AtomicBool::new(false);
static EXITING: AtomicBool = AtomicBool::new(false);

/// Only the first call does anything. It runs `prepare`, for what a child may need.
pub(crate) fn watch_for_forks(prepare: fn()) {
    extern "C" fn note_fork() {
        FORKED.store(true, Relaxed);
    }
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.swap(true, Relaxed) {
        prepare();
        // SAFETY: the handler only sets a flag, and the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
    }
}

pub(crate) fn watch_for_exit() {
    extern "C" fn note_exit() {
        EXITING.store(true, Relaxed);
    }
    // SAFETY: the handler only sets a flag, and the library is never unloaded.
    unsafe { libc::atexit(note_exit) };
}

/// Whether this process was forked after `cuInit`. Its locks may be held by threads that it lacks.
#[inline]
pub(crate) fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

/// Whether `exit` has begun. From then on, tearing down must not wait for kernels.
#[inline]
pub(crate) fn is_exiting() -> bool {
    EXITING.load(Relaxed)
}
