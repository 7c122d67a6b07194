//! Streams, with CUDA's ordering.

mod attributes;
mod capture;
mod modes;
mod per_thread;
mod stalls;
mod timeline;
mod values;
mod whole_context;

pub use attributes::Attributes;
pub use capture::CaptureStatus;
pub(crate) use capture::Membership;
pub use modes::CaptureMode;
pub(crate) use modes::spoil_capture_into;
pub(crate) use stalls::Period;
pub(crate) use timeline::Timelines;
pub use values::{Action, Batch, Operation};

use crate::graph::{HostFunction, Work};
use crate::handle::{Handle, Table};
use crate::{Context, Result, Status, driver, fail, trace};
use anywarp_device::{Command, Queue};
use std::ops::RangeInclusive;
use std::sync::Arc;
use timeline::{Kind, Timeline};

/// From the greatest to the least. A priority is a hint, and is only reported back.
pub const PRIORITIES: RangeInclusive<i32> = -5..=0;

const LEGACY_HANDLE: Handle = 1;
const PER_THREAD_HANDLE: Handle = 2;

static STREAMS: Table<Stream> = Table::new("stream");

/// What the null stream handle means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultStream {
    Legacy,
    PerThread,
}

#[derive(Clone)]
pub struct Stream {
    pub context: Arc<Context>,
    timeline: Arc<Timeline>,
}

pub(crate) fn forget_context(context: &Context) {
    modes::forget_context(context);
    STREAMS.remove_where(|stream| stream.context.id == context.id);
}

impl Stream {
    fn open(context: Arc<Context>, kind: Kind, priority: i32) -> Result<Self> {
        let queue = context.device.backend.queue(context.monitor.clone())?;
        let timeline = Timeline::new(kind, priority, trace::timed(queue));
        context.timelines.add(timeline.clone());
        context.timelines.hold_back(&timeline)?;
        Ok(Self { context, timeline })
    }

    pub fn create(non_blocking: bool, priority: i32) -> Result<Handle> {
        let context = Context::current()?;
        context.check()?;
        let kind = if non_blocking { Kind::NonBlocking } else { Kind::Blocking };
        Ok(STREAMS.add(Self::open(context, kind, priority)?))
    }

    /// Returns at once; the stream's work still runs.
    pub fn destroy(handle: Handle) -> Result<()> {
        driver::get()?;
        let stream = STREAMS.remove(handle)?;
        stream.abandon_capture();
        stream.retire();
        stream.context.check()
    }

    /// A stream without a handle, until it is retired.
    pub(crate) fn internal(context: Arc<Context>) -> Result<Self> {
        Self::open(context, Kind::NonBlocking, 0)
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
            _ => driver::get().and_then(|_| STREAMS.get(handle)),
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
        let end = other.ordered_queue()?.mark()?;
        // SAFETY: a wait names no memory.
        unsafe { self.submit(Command::Wait(end)) }
    }

    /// Queues a command, or records it if the stream is capturing.
    ///
    /// # Safety
    /// As for [`Queue::submit`].
    pub unsafe fn submit(&self, command: Command) -> Result<()> {
        if self.is_capturing() {
            return self.capture(Work::Library(self.context.clone(), command));
        }
        // SAFETY: the caller vouches for the command.
        Ok(unsafe { self.ordered_queue()?.submit(command) }?)
    }

    /// Runs `function` on a host thread in stream order, with the context's sticky error if any.
    pub fn call(&self, function: impl Fn(Option<Status>) + Send + Sync + 'static) -> Result<()> {
        let context = self.context.clone();
        let call = move || {
            context.monitor.flush();
            function(context.fault_status());
        };
        // SAFETY: a call names no memory.
        unsafe { self.submit(Command::Call(Arc::new(call))) }
    }

    /// Calls a host function in stream order, unless a kernel has faulted.
    pub fn run_on_host(&self, function: HostFunction) -> Result<()> {
        if self.is_capturing() {
            return self.capture(Work::Host(function));
        }
        self.call(move |fault| {
            if fault.is_none() {
                function.call();
            }
        })
    }

    pub(crate) fn spoil_capture(&self) {
        self.timeline.spoil_capture();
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
