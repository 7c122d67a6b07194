//! Events, on the driver's own.

use super::halt;
use super::native::{Gpu, NativeEvent, own};
use crate::{Error, Event, Fault, KernelFault, Monitor, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A wait stays awake this long, and then naps, for a hundredth of its time so far within limits.
const SPIN: Duration = Duration::from_millis(2);
const NAPS: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(1)];

pub struct Mark {
    gpu: &'static dyn Gpu,
    monitor: Arc<Monitor>,
    pub event: Arc<dyn NativeEvent>,
    happened: AtomicBool,
}

impl Mark {
    pub fn new(gpu: &'static dyn Gpu, monitor: Arc<Monitor>, event: Arc<dyn NativeEvent>) -> Self {
        Self { gpu, monitor, event, happened: false.into() }
    }
}

/// Asks until the answer is yes. A driver's own wait may spin, or block other threads' queries.
pub fn poll(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        match start.elapsed() {
            waited if waited < SPIN => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 100).clamp(NAPS[0], NAPS[1])),
        }
    }
}

/// The answer to a query. If the driver has none, the work will never end, so it ends as a fault.
pub fn settled(gpu: &dyn Gpu, monitor: &Monitor, ready: Result<bool>) -> bool {
    if ready == Ok(false) {
        halt::watch(monitor);
    }
    ready.unwrap_or_else(|error| {
        if error != Error::Exiting && monitor.fault().is_none() {
            gpu.mention(Err(error));
            monitor.fail(KernelFault { kernel: "(unknown)".into(), fault: Fault::Device });
        }
        true
    })
}

impl Event for Mark {
    fn has_happened(&self) -> bool {
        if self.happened.load(SeqCst) {
            return true;
        }
        let happened = settled(self.gpu, &self.monitor, self.event.has_happened());
        self.happened.fetch_or(happened, SeqCst) || happened
    }

    fn milliseconds_until(&self, end: &dyn Event) -> Result<f32> {
        self.event.milliseconds_until(&*own::<Self>(crate::deferred::actual(end)?).event)
    }

    fn wait(&self) {
        poll(|| self.has_happened());
    }
}
