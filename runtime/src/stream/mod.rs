//! Streams, with CUDA's ordering. What a capture makes of their work is in [`crate::submit`].

mod green;
mod host;
mod per_thread;
mod whole_context;

pub use host::HostFunction;

use crate::memory::Users;
use crate::objects::{self, Object};
use crate::timeline::{self, Attributes, CaptureMode, CaptureStatus, Kind, Period, Timeline};
use crate::{Context, Green, Handle, Result, Status, current, driver, fail};
use anywarp_device::{Command, Event, Queue};
use std::sync::Arc;

const LEGACY_HANDLE: Handle = 1;
const PER_THREAD_HANDLE: Handle = 2;

/// What the null stream handle means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultStream {
    Legacy,
    PerThread,
}

#[derive(Clone)]
pub struct Stream {
    pub context: Arc<Context>,
    pub(crate) timeline: Arc<Timeline>,
}

impl Object for Stream {
    fn kind() -> objects::Kind {
        objects::Kind::Stream
    }
}

impl Stream {
    fn open(context: Arc<Context>, kind: Kind, priority: i32) -> Result<Self> {
        let queue = context.device.backend.queue(context.monitor.clone())?;
        let timeline = Timeline::new(kind, priority, timeline::wrap(queue, &context.monitor));
        context.timelines.add(timeline.clone());
        context.timelines.hold_back(&timeline)?;
        Ok(Self { context, timeline })
    }

    pub fn create(non_blocking: bool, priority: i32) -> Result<Handle> {
        let green = Green::behind(current::handle());
        Self::create_in(Context::current()?, green.as_deref(), non_blocking, priority)
    }

    fn create_in(
        context: Arc<Context>,
        green: Option<&Green>,
        non_blocking: bool,
        priority: i32,
    ) -> Result<Handle> {
        context.check()?;
        let kind = if non_blocking { Kind::NonBlocking } else { Kind::Blocking };
        let stream = Self::open(context.clone(), kind, priority)?;
        green.map_or(Ok(()), |it| it.adopt(&stream.timeline)).inspect_err(|_| stream.retire())?;
        Ok(context.objects.add(stream))
    }

    /// Returns at once; the stream's work still runs.
    pub fn destroy(handle: Handle) -> Result<()> {
        driver::get()?;
        let stream = objects::remove::<Self>(handle)?;
        stream.timeline.abandon_capture();
        stream.retire();
        stream.context.check()
    }

    /// A stream without a handle, until it is retired.
    pub(crate) fn internal(context: Arc<Context>) -> Result<Self> {
        Self::open(context, Kind::NonBlocking, 0)
    }

    /// A stream beside this one, for a branch of a graph. This one must be made to wait for its work.
    pub(crate) fn lane(&self, number: usize) -> Result<Self> {
        let (context, mut lanes) = (self.context.clone(), self.timeline.lanes.lock());
        if let Some(timeline) = lanes.get(&number).cloned() {
            return Ok(Self { context, timeline });
        }
        let queue = context.device.backend.queue_apart(context.monitor.clone())?;
        let timeline = Timeline::new(Kind::NonBlocking, 0, timeline::wrap(queue, &context.monitor));
        lanes.insert(number, timeline.clone());
        Ok(Self { context, timeline })
    }

    pub(crate) fn retire(&self) {
        self.context.timelines.retire(&self.timeline);
    }

    pub(crate) fn legacy(context: Arc<Context>) -> Self {
        Self { timeline: context.timelines.legacy.clone(), context }
    }

    pub fn resolve(handle: Handle, default: DefaultStream) -> Result<Self> {
        match (handle, default) {
            (LEGACY_HANDLE, _) | (0, DefaultStream::Legacy) => Context::current().map(Self::legacy),
            (PER_THREAD_HANDLE, _) | (0, DefaultStream::PerThread) => {
                per_thread::stream(Context::current()?)
            }
            _ => driver::get().and_then(|_| objects::copy(handle)),
        }
    }

    pub fn id(&self) -> usize {
        self.timeline.id
    }

    pub fn priority(&self) -> i32 {
        self.attributes(|it| it.clamped_priority())
    }

    pub fn attributes<T>(&self, action: impl FnOnce(&mut Attributes) -> T) -> T {
        action(&mut self.timeline.attributes.lock())
    }

    pub fn is_non_blocking(&self) -> bool {
        self.timeline.kind == Kind::NonBlocking
    }

    /// The queue, made to wait for whatever this stream's next command implicitly follows.
    pub(crate) fn ordered_queue(&self) -> Result<&dyn Queue> {
        self.timeline.follow_late();
        self.context.check()?;
        self.context.timelines.order(&self.timeline)?;
        Ok(&*self.timeline.queue)
    }

    /// The queue as it is, for the rest of something that began with [`Self::ordered_queue`].
    pub(crate) fn queue(&self) -> &dyn Queue {
        &*self.timeline.queue
    }

    pub(crate) fn period(&self) -> Arc<Period> {
        self.timeline.period.lock().clone()
    }

    /// Whether an event could measure a stall now.
    pub(crate) fn is_timed(&self) -> bool {
        self.timeline.period.lock().is_timed() && !self.is_capturing()
    }

    /// Runs `compile`, and hides from events the time for which that leaves the stream idle.
    pub(crate) fn stalled_by<T>(&self, compile: impl FnOnce() -> Result<T>) -> Result<T> {
        let from = self.ordered_queue()?.mark()?;
        let compiled = compile();
        let mut period = self.timeline.period.lock();
        period.end(from, self.queue().mark()?);
        compiled
    }

    /// Makes this stream's later work wait for all of the other's so far.
    pub(crate) fn follow(&self, other: &Self) -> Result<()> {
        self.wait_for(other.ordered_queue()?.mark()?)
    }

    /// The stream is not capturing.
    pub(crate) fn wait_for(&self, event: Arc<dyn Event>) -> Result<()> {
        // SAFETY: a wait names no memory.
        unsafe { self.enqueue(Command::Wait(event)) }
    }

    /// Queues a command on a stream that is not capturing.
    ///
    /// # Safety
    /// As for [`Queue::submit`].
    pub(crate) unsafe fn enqueue(&self, command: Command) -> Result<()> {
        // SAFETY: the caller vouches for the command.
        Ok(unsafe { self.ordered_queue()?.submit(command) }?)
    }

    /// The stream's work so far, as the users of memory that it frees.
    pub(crate) fn users(&self) -> Result<Users> {
        let queue = self.ordered_queue()?;
        let end = (!queue.is_idle()).then(|| queue.mark()).transpose()?;
        Ok(Users { stream: Some(self.id()), ends: end.into_iter().collect() })
    }

    pub fn is_capturing(&self) -> bool {
        self.timeline.is_capturing()
    }

    pub fn capture_status(&self) -> Result<CaptureStatus> {
        if self.timeline.kind == Kind::Legacy && self.awaited().any(|it| it.is_capturing()) {
            // Libraries ask this of whatever stream they are given.
            return Err(Status::CaptureImplicit.into());
        }
        Ok(self.timeline.capture_status())
    }

    /// Refuses what cannot be captured, which spoils the capture as in CUDA.
    pub fn forbid_capture(&self, action: &str) -> Result<()> {
        if self.timeline.spoil_capture() {
            fail!(CaptureUnsupported, "{action} is not allowed while the stream is capturing");
        }
        Ok(())
    }

    /// The streams whose work counts as this one's for a wait or a query.
    fn awaited(&self) -> impl Iterator<Item = Arc<Timeline>> {
        let implied =
            (self.timeline.kind == Kind::Legacy).then(|| self.context.timelines.blocking());
        implied.into_iter().flatten().chain([self.timeline.clone()])
    }

    /// Refuses a wait or a query that would depend on captured work.
    fn forbid_awaiting_capture(&self, action: &str) -> Result<()> {
        self.forbid_capture(action)?;
        if self.awaited().filter(|timeline| timeline.spoil_capture()).count() != 0 {
            fail!(CaptureImplicit, "the legacy stream would wait for a capturing stream");
        }
        CaptureMode::guard(action)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.forbid_awaiting_capture("synchronising")?;
        self.finish()
    }

    /// The runtime's own wait, which another stream's capture does not forbid.
    pub(crate) fn finish(&self) -> Result<()> {
        self.awaited().try_for_each(|timeline| timeline.queue.finish())?;
        self.context.after_waiting()
    }

    pub fn query(&self) -> Result<()> {
        self.forbid_awaiting_capture("a query")?;
        if self.awaited().all(|timeline| timeline.queue.is_idle()) {
            return self.context.after_waiting();
        }
        self.context.check().and(Err(Status::NotReady.into()))
    }
}
