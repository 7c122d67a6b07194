//! Capture modes: which threads a capture forbids to allocate, free and wait.

use super::capture::Capture;
use crate::{Context, Handle, Result, driver, fail};
use parking_lot::RwLock;
use std::cell::Cell;
use std::sync::Arc;

/// With the numbers of `CUstreamCaptureMode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CaptureMode {
    Global = 0,
    ThreadLocal = 1,
    Relaxed = 2,
}

static CAPTURES: RwLock<Vec<Arc<Capture>>> = RwLock::new(Vec::new());

thread_local! {
    static MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
}

pub(super) fn enter(capture: Arc<Capture>) {
    CAPTURES.write().push(capture);
}

pub(super) fn leave(capture: &Capture) {
    CAPTURES.write().retain(|other| !std::ptr::eq(&**other, capture));
}

pub(super) fn forget_context(context: &Context) {
    let captures = CAPTURES.read().clone();
    for capture in captures.iter().filter(|capture| capture.context_id == context.id) {
        capture.abandon();
    }
}

pub(crate) fn spoil_capture_into(graph: Handle) {
    CAPTURES.read().iter().filter(|it| it.graph.handle == graph).for_each(|it| it.invalidate());
}

impl CaptureMode {
    /// Makes this the calling thread's mode, and returns its last.
    pub fn exchange(self) -> Self {
        MODE.replace(self)
    }

    /// Refuses a call that a graph would not replay, and spoils the captures that forbid it.
    pub fn guard(action: &str) -> Result<()> {
        let (captures, own) = (CAPTURES.read(), MODE.get());
        let forbids = |capture: &&Arc<Capture>| match (capture.mode, own) {
            (Self::Relaxed, _) | (_, Self::Relaxed) => false,
            (Self::Global, Self::Global) => true,
            _ => capture.thread == crate::thread::id(),
        };
        if !driver::is_exiting()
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
