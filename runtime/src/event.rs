//! Events: each holds the point at which it was last recorded.

use crate::handle::{self, Handle, Table};
use crate::stream::{Membership, Period};
use crate::{CaptureMode, Context, Result, Status, Stream, driver, fail};
use anywarp_device::{self as device, Command};
use parking_lot::Mutex;
use std::sync::Arc;

static EVENTS: Table<Arc<Event>> = Table::new("event");

pub struct Event {
    pub handle: Handle,
    pub(crate) context: Arc<Context>,
    timed: bool,
    point: Mutex<Option<Point>>,
    /// Of the stream on which a timed event was last recorded.
    period: Mutex<Option<Arc<Period>>>,
}

#[derive(Clone)]
enum Point {
    Queued(Arc<dyn device::Event>),
    Captured(Membership),
}

pub(crate) fn forget_context(context: &Context) {
    EVENTS.remove_where(|event| event.context.id == context.id);
}

impl Event {
    pub fn create(timed: bool) -> Result<Handle> {
        let context = Context::current()?;
        context.check()?;
        let handle = handle::fresh();
        let (point, period) = Default::default();
        EVENTS.insert(handle, Arc::new(Self { handle, context, timed, point, period }));
        Ok(handle)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get().and_then(|_| EVENTS.get(handle))
    }

    pub fn destroy(handle: Handle) -> Result<()> {
        driver::get().and_then(|_| EVENTS.remove(handle))?.context.check()
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        if stream.context.id != self.context.id {
            fail!(InvalidHandle, "the event and the stream belong to different contexts");
        }
        *self.period.lock() = self.timed.then(|| stream.period());
        let point = match stream.capture_point() {
            Some(point) => Point::Captured(point),
            None => Point::Queued(stream.ordered_queue()?.mark()?),
        };
        *self.point.lock() = Some(point);
        Ok(())
    }

    /// Makes the stream's later work wait for the event as it is recorded now.
    pub fn hold_back(&self, stream: &Stream) -> Result<()> {
        let point = self.point.lock().clone();
        match point {
            None => Ok(()),
            Some(Point::Captured(point)) => stream.join_capture(&point),
            Some(Point::Queued(_)) if stream.forbid_capture("waiting").is_err() => {
                fail!(CaptureIsolation, "a capturing stream cannot wait for an uncaptured event")
            }
            Some(Point::Queued(event)) if event.has_happened() => stream.context.check(),
            // SAFETY: a wait names no memory.
            Some(Point::Queued(event)) => unsafe { stream.submit(Command::Wait(event)) },
        }
    }

    pub fn record_context(&self, context: &Context) -> Result<()> {
        if context.id != self.context.id {
            fail!(InvalidHandle, "the event belongs to another context");
        }
        *self.period.lock() = None;
        *self.point.lock() = Some(Point::Queued(context.mark()?));
        Ok(())
    }

    pub fn hold_back_context(&self, context: &Context) -> Result<()> {
        let captured = |error| crate::Error { status: Status::CaptureUnsupported, ..error };
        context.wait_for(self.queued().map_err(captured)?)
    }

    /// As [`Self::hold_back`], for a graph's launch, which must not be drawn into a capture.
    pub(crate) fn wait_in(&self, stream: &Stream) -> Result<()> {
        // SAFETY: a wait names no memory.
        self.queued()?.map_or(Ok(()), |event| unsafe { stream.submit(Command::Wait(event)) })
    }

    fn queued(&self) -> Result<Option<Arc<dyn device::Event>>> {
        match &*self.point.lock() {
            None => Ok(None),
            Some(Point::Queued(event)) => Ok(Some(event.clone())),
            Some(Point::Captured(point)) => {
                point.capture.check_not_ended()?;
                point.capture.invalidate();
                fail!(CapturedEvent, "the event was recorded in a capture")
            }
        }
    }

    pub fn query(&self) -> Result<()> {
        let queued = self.queued()?;
        CaptureMode::guard("querying an event")?;
        match queued {
            Some(event) if !event.has_happened() => {
                self.context.check().and(Err(Status::NotReady.into()))
            }
            _ => self.context.after_waiting(),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        let queued = self.queued()?;
        CaptureMode::guard("synchronising an event")?;
        queued.inspect(|event| event.wait());
        self.context.after_waiting()
    }

    pub fn milliseconds_until(&self, end: &Self) -> Result<f32> {
        if !(self.timed && end.timed) {
            fail!(InvalidHandle, "an event was created with timing disabled");
        }
        if self.context.device.ordinal != end.context.device.ordinal {
            fail!(InvalidHandle, "the events belong to different devices");
        }
        let periods = [self, end].map(|event| event.period.lock().clone());
        let Some((start, end)) = self.queued()?.zip(end.queued()?) else {
            fail!(InvalidHandle, "an event was never recorded");
        };
        self.context.check()?;
        if !(start.has_happened() && end.has_happened()) {
            return Err(Status::NotReady.into());
        }
        let elapsed = start.milliseconds_until(&*end)?;
        let [Some(first), Some(last)] = periods else { return Ok(elapsed) };
        // Several threads may have stalled the stream at once.
        Ok(elapsed - first.stalled_milliseconds_until(&last)?.min(elapsed.max(0.0)))
    }
}
