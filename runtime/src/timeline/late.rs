//! Keeps launches that wait for their code in order with the other streams.
//!
//! A GPU ends a small kernel before the host can launch the next, and programs that forget an event
//! count on that. So only one stream at a time has such launches, and work for another waits for them.

use super::Timeline;
use crate::compile::Outcome;
use anywarp_device::Steer;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// Once the code is there, the stream may still be held up by something that waits for the program.
const PATIENCE: Duration = Duration::from_millis(250);

pub trait Compilation: Send + Sync {
    fn wait(&self);
}

struct Late {
    timeline: Weak<Timeline>,
    compilations: Vec<Weak<dyn Compilation>>,
}

static LATE: Mutex<Late> = Mutex::new(Late { timeline: Weak::new(), compilations: Vec::new() });
static IS_ANY: AtomicBool = AtomicBool::new(false);

impl Late {
    fn make_way_for(&mut self, next: &Arc<Timeline>) {
        if let Some(timeline) = self.timeline.upgrade().filter(|it| !it.queue.is_idle()) {
            if Arc::ptr_eq(&timeline, next) {
                return;
            }
            self.compilations.iter().filter_map(Weak::upgrade).for_each(|it| it.wait());
            let passed = Arc::new(Outcome::default());
            let tell = passed.clone();
            let steer: Steer = Box::new(move |_| {
                tell.set(());
                Ok(())
            });
            if timeline.queue.steer(steer).is_ok() {
                passed.within(PATIENCE);
            }
        }
        (self.timeline, self.compilations) = (Weak::new(), Vec::new());
        IS_ANY.store(false, Relaxed);
    }
}

impl Timeline {
    /// For a launch that has just been queued without its code.
    pub fn note_late(self: &Arc<Self>, compilation: Weak<dyn Compilation>) {
        let mut late = LATE.lock();
        late.make_way_for(self);
        late.timeline = Arc::downgrade(self);
        if !late.compilations.iter().any(|it| it.ptr_eq(&compilation)) {
            late.compilations.push(compilation);
        }
        IS_ANY.store(true, Relaxed);
    }

    /// Waits until the device has another stream's late launches.
    #[inline]
    pub fn follow_late(self: &Arc<Self>) {
        if IS_ANY.load(Relaxed) {
            LATE.lock().make_way_for(self);
        }
    }
}
