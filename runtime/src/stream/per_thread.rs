//! Per-thread default streams: made at first use, retired when their thread ends.

use super::Stream;
use crate::timeline::Kind;
use crate::{Context, Result, handle};
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};

/// The contexts in which this thread has a stream.
struct Used(RefCell<Vec<Weak<Context>>>);

thread_local! {
    static THREAD: Cell<usize> = const { Cell::new(0) };
    static USED: Used = const { Used(RefCell::new(Vec::new())) };
}

pub fn stream(context: Arc<Context>) -> Result<Stream> {
    if THREAD.get() == 0 {
        THREAD.set(handle::fresh());
    }
    let kind = Kind::PerThread(THREAD.get());
    if let Some(timeline) = context.timelines.of_kind(kind) {
        return Ok(Stream { context, timeline });
    }
    // The main thread keeps its streams for the exit handlers, which run after its destructors.
    if crate::thread::id() as u32 != std::process::id() {
        let _ = USED.try_with(|used| used.0.borrow_mut().push(Arc::downgrade(&context)));
    }
    Stream::open(context, kind, 0)
}

impl Drop for Used {
    fn drop(&mut self) {
        for context in self.0.get_mut().iter().filter_map(Weak::upgrade) {
            if let Some(timeline) = context.timelines.of_kind(Kind::PerThread(THREAD.get())) {
                context.timelines.retire(&timeline);
            }
        }
    }
}
