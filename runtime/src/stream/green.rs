//! The streams of a green context. Its default streams are those of the primary context.

use super::Stream;
use crate::timeline::{Kind, Timeline};
use crate::{Context, Green, Handle, Result, current, fail};
use anywarp_device::{Command, Event};
use std::sync::Arc;

fn wait(timeline: &Timeline, event: &Arc<dyn Event>) -> Result<()> {
    // SAFETY: a wait names no memory.
    Ok(unsafe { timeline.queue.submit(Command::Wait(event.clone())) }?)
}

impl Stream {
    pub fn green(&self) -> Option<Arc<Green>> {
        match self.timeline.kind {
            Kind::Legacy | Kind::PerThread(_) => Green::behind(current::handle()),
            Kind::Blocking | Kind::NonBlocking => Green::of(&self.timeline),
        }
    }
}

impl Green {
    pub fn context(&self) -> Result<Arc<Context>> {
        Context::get(self.device.primary_handle)
    }

    pub fn create_stream(&self, priority: i32) -> Result<Handle> {
        Stream::create_in(self.context()?, Some(self), true, priority)
    }

    pub(super) fn adopt(&self, timeline: &Timeline) -> Result<()> {
        let mut awaited = self.awaited.lock();
        timeline.green.get_or_init(|| self.handle);
        awaited.retain(|event| !event.has_happened());
        awaited.iter().try_for_each(|event| wait(timeline, event))
    }

    /// All that may have its work.
    fn timelines(&self, context: &Context, action: &str) -> Result<Vec<Arc<Timeline>>> {
        context.check()?;
        let mut all = context.timelines.all();
        all.retain(|it| {
            matches!(it.kind, Kind::Legacy | Kind::PerThread(_))
                || it.green.get() == Some(&self.handle)
        });
        if all.iter().filter(|timeline| timeline.spoil_capture()).count() != 0 {
            fail!(
                CaptureUnsupported,
                "{action} is not allowed while one of its streams is capturing"
            );
        }
        Ok(all)
    }

    pub fn synchronize(&self) -> Result<()> {
        let context = self.context()?;
        let timelines = self.timelines(&context, "synchronising a green context")?;
        timelines.iter().try_for_each(|timeline| timeline.queue.finish())?;
        context.after_waiting()
    }

    pub(crate) fn mark(&self) -> Result<Arc<dyn Event>> {
        let context = self.context()?;
        context.mark_after(&self.timelines(&context, "recording a green context")?)
    }

    pub(crate) fn wait_for(&self, event: Option<Arc<dyn Event>>) -> Result<()> {
        let mut awaited = self.awaited.lock();
        let timelines = self.timelines(&*self.context()?, "making a green context wait")?;
        awaited.extend(event.clone());
        awaited.retain(|event| !event.has_happened());
        event.map_or(Ok(()), |event| timelines.iter().try_for_each(|it| wait(it, &event)))
    }
}
