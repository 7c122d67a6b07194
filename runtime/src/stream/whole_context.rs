//! Waits and events that concern all the streams of a context.

use crate::timeline::{self, Timeline};
use crate::{Context, Result, memory, refusal};
use anywarp_device::{Command, Event};
use std::sync::Arc;

impl Context {
    pub fn synchronize(&self) -> Result<()> {
        self.timelines.forbid_capture("synchronising the context")?;
        self.timelines.finish()?;
        self.after_waiting()
    }

    /// For a wait whose purpose is the work's results.
    pub(crate) fn after_waiting(&self) -> Result<()> {
        memory::after_work(self).and_then(|()| refusal::check())
    }

    /// Happens when all the work so far has run, and puts no order among the streams.
    pub(crate) fn mark(&self) -> Result<Arc<dyn Event>> {
        self.check()?;
        self.timelines.forbid_capture("recording the context")?;
        self.mark_after(&self.timelines.all())
    }

    pub(super) fn mark_after(&self, timelines: &[Arc<Timeline>]) -> Result<Arc<dyn Event>> {
        let queue = timeline::wrap(self.device.backend.queue(self.monitor.clone())?, &self.monitor);
        for timeline in timelines.iter().filter(|it| !it.queue.is_idle()) {
            // SAFETY: a wait names no memory.
            unsafe { queue.submit(Command::Wait(timeline.queue.mark()?)) }?;
        }
        Ok(queue.mark()?)
    }

    /// Makes all later work wait, on streams that are yet to be made too.
    pub(crate) fn wait_for(&self, event: Option<Arc<dyn Event>>) -> Result<()> {
        self.check()?;
        self.timelines.forbid_capture("making the context wait")?;
        let Some(event) = event.filter(|event| !event.has_happened()) else { return Ok(()) };
        self.timelines.wait_for(event)
    }
}
