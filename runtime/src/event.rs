//! Events: each holds the point at which it was last recorded.

use crate::objects::{self, Kind, Object};
use crate::timeline::{Membership, Period};
use crate::{CaptureMode, Context, Handle, Result, Status, Stream, driver, fail};
use anywarp_device as device;
use parking_lot::Mutex;
use std::sync::Arc;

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

impl Object for Event {
    fn kind() -> Kind {
        Kind::Event
    }
}

impl Event {
    pub fn create(timed: bool) -> Result<Handle> {
        let context = Context::current()?;
        context.check()?;
        let handle = context.objects.fresh();
        let (point, period) = Default::default();
        objects::insert(handle, Arc::new(Self { handle, context, timed, point, period }));
        Ok(handle)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get().and_then(|_| objects::get(handle))
    }

    pub fn destroy(handle: Handle) -> Result<()> {
        driver::get().and_then(|_| objects::remove::<Self>(handle))?.context.check()
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        if stream.context.id != self.context.id {
            fail!(InvalidHandle, "the event and the stream belong to different contexts");
        }
        *self.period.lock() = self.timed.then(|| stream.period());
        let point = match stream.timeline.capture_point() {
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
            Some(Point::Captured(point)) => stream.timeline.join_capture(&point),
            Some(Point::Queued(_)) if stream.forbid_capture("waiting").is_err() => {
                fail!(CaptureIsolation, "a capturing stream cannot wait for an uncaptured event")
            }
            Some(Point::Queued(event)) if event.has_happened() => stream.context.check(),
            Some(Point::Queued(event)) => stream.wait_for(event),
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
        self.queued()?.map_or(Ok(()), |event| stream.wait_for(event))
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
