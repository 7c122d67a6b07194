//! Capture modes: which threads a capture forbids to allocate, free and wait.

use super::capture::Capture;
use crate::{Handle, Result, fail, process};
use parking_lot::RwLock;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// With the numbers of `CUstreamCaptureMode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CaptureMode {
    Global = 0,
    ThreadLocal = 1,
    Relaxed = 2,
}

/// A capture in one context can forbid a call in another.
static CAPTURES: RwLock<Vec<Arc<Capture>>> = RwLock::new(Vec::new());

/// Whether there are any, which spares most calls the lock.
static SOME: AtomicBool = AtomicBool::new(false);

thread_local! {
    static MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
}

pub(super) fn enter(capture: Arc<Capture>) {
    let mut captures = CAPTURES.write();
    captures.push(capture);
    SOME.store(true, Relaxed);
}

pub(super) fn leave(capture: &Capture) {
    let mut captures = CAPTURES.write();
    captures.retain(|other| !std::ptr::eq(&**other, capture));
    SOME.store(!captures.is_empty(), Relaxed);
}

pub fn spoil_capture_into(graph: Handle) {
    CAPTURES.read().iter().filter(|it| it.graph.handle() == graph).for_each(|it| it.invalidate());
}

impl CaptureMode {
    /// Makes this the calling thread's mode, and returns its last.
    pub fn exchange(self) -> Self {
        MODE.replace(self)
    }

    /// Refuses a call that a graph would not replay, and spoils the captures that forbid it.
    pub fn guard(action: &str) -> Result<()> {
        if !SOME.load(Relaxed) {
            return Ok(());
        }
        let (captures, own) = (CAPTURES.read(), MODE.get());
        let forbids = |capture: &&Arc<Capture>| match (capture.mode, own) {
            (Self::Relaxed, _) | (_, Self::Relaxed) => false,
            (Self::Global, Self::Global) => true,
            _ => capture.thread == crate::thread::id(),
        };
        if !process::is_exiting()
            && captures.iter().filter(forbids).map(|it| it.invalidate()).count() != 0
        {
            fail!(
                CaptureUnsupported,
                "{action} is not allowed during a capture that is not relaxed"
            );
        }
        Ok(())
    }
}
