//! Events: each holds the point at which it was last recorded.

use crate::ipc::{Record, SharedEvent, Ticket};
use crate::objects::{self, Kind, Object};
use crate::timeline::{Membership, Period};
use crate::{CaptureMode, Context, Green, Handle, Result, Status, Stream, driver, fail};
use anywarp_device as device;
use parking_lot::Mutex;
use std::sync::Arc;

pub struct Event {
    pub handle: Handle,
    pub(crate) context: Arc<Context>,
    timed: bool,
    /// With the serial number that the shared event had then, beyond which a record is another's.
    point: Mutex<Option<(Point, u64)>>,
    shared: Option<Arc<SharedEvent>>,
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
        Self::add(timed, || Ok(None))
    }

    pub fn create_shared() -> Result<Handle> {
        Self::add(false, || SharedEvent::create().map(Some))
    }

    pub fn open(ticket: &Ticket) -> Result<Handle> {
        Self::add(false, || SharedEvent::open(ticket).map(Some))
    }

    pub fn ticket(&self) -> Result<Ticket> {
        let Some(shared) = &self.shared else {
            fail!(InvalidHandle, "the event was not created with CU_EVENT_INTERPROCESS");
        };
        shared.ticket()
    }

    fn add(
        timed: bool,
        share: impl FnOnce() -> Result<Option<Arc<SharedEvent>>>,
    ) -> Result<Handle> {
        let context = Context::current()?;
        context.check()?;
        let (shared, handle) = (share()?, context.objects.fresh());
        let (point, period) = Default::default();
        objects::insert(handle, Arc::new(Self { handle, context, timed, point, shared, period }));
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
            Some(point) => (Point::Captured(point), self.latest().map_or(0, |it| it.serial)),
            None => {
                let serial = self.shared.as_ref().map_or(Ok(0), |it| it.record(stream))?;
                (Point::Queued(stream.ordered_queue()?.mark()?), serial)
            }
        };
        *self.point.lock() = Some(point);
        Ok(())
    }

    fn latest(&self) -> Option<Record> {
        self.shared.as_ref()?.latest()
    }

    /// The latest record, if another process or another handle has made it.
    fn foreign(&self) -> Option<Record> {
        self.latest().filter(|it| self.point.lock().as_ref().is_none_or(|own| it.serial > own.1))
    }

    /// Makes the stream's later work wait for the event as it is recorded now.
    pub fn hold_back(&self, stream: &Stream) -> Result<()> {
        let point = self.point.lock().as_ref().map(|(point, _)| point.clone());
        match (self.foreign(), point) {
            (None, None) => Ok(()),
            (None, Some(Point::Captured(point))) => stream.timeline.join_capture(&point),
            _ if stream.forbid_capture("waiting").is_err() => {
                fail!(CaptureIsolation, "a capturing stream cannot wait for an uncaptured event")
            }
            (None, Some(Point::Queued(event))) if event.has_happened() => stream.context.check(),
            (None, Some(Point::Queued(event))) => stream.wait_for(event),
            (Some(record), _) => record.hold_back(stream),
        }
    }

    pub fn record_context(&self, context: &Context) -> Result<()> {
        self.record_after(context, || context.mark())
    }

    pub fn record_green(&self, green: &Green) -> Result<()> {
        self.record_after(&*green.context()?, || green.mark())
    }

    fn record_after(
        &self,
        context: &Context,
        mark: impl FnOnce() -> Result<Arc<dyn device::Event>>,
    ) -> Result<()> {
        if context.id != self.context.id {
            fail!(InvalidHandle, "the event belongs to another context");
        }
        let mark = mark()?;
        if self.shared.is_some() {
            return self.aside(|stream| stream.wait_for(mark).and_then(|()| self.record(stream)));
        }
        *self.period.lock() = None;
        *self.point.lock() = Some((Point::Queued(mark), 0));
        Ok(())
    }

    /// Queues something in a stream of its own.
    fn aside<T>(&self, action: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
        let stream = Stream::internal(self.context.clone())?;
        let outcome = action(&stream);
        stream.retire();
        outcome
    }

    pub fn hold_back_context(&self, context: &Context) -> Result<()> {
        context.wait_for(self.for_many_streams()?)
    }

    pub fn hold_back_green(&self, green: &Green) -> Result<()> {
        green.wait_for(self.for_many_streams()?)
    }

    fn for_many_streams(&self) -> Result<Option<Arc<dyn device::Event>>> {
        if let Some(record) = self.foreign() {
            return self
                .aside(|it| record.hold_back(it).and_then(|()| Ok(Some(it.queue().mark()?))));
        }
        self.queued().map_err(|error| crate::Error { status: Status::CaptureUnsupported, ..error })
    }

    /// As [`Self::hold_back`], for a graph's launch, which must not be drawn into a capture.
    pub(crate) fn wait_in(&self, stream: &Stream) -> Result<()> {
        if let Some(record) = self.foreign() {
            return record.hold_back(stream);
        }
        self.queued()?.map_or(Ok(()), |event| stream.wait_for(event))
    }

    /// This handle's own latest record.
    fn queued(&self) -> Result<Option<Arc<dyn device::Event>>> {
        match self.point.lock().as_ref().map(|(point, _)| point) {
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
        let has_happened = match self.foreign() {
            Some(record) => record.has_happened()?,
            None => self.queued()?.is_none_or(|event| event.has_happened()),
        };
        CaptureMode::guard("querying an event")?;
        match has_happened {
            true => self.context.after_waiting(),
            false => self.context.check().and(Err(Status::NotReady.into())),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        let foreign = self.foreign();
        let queued = if foreign.is_some() { None } else { self.queued()? };
        CaptureMode::guard("synchronising an event")?;
        queued.inspect(|event| event.wait());
        foreign.map_or(Ok(()), |record| record.wait(|| self.context.monitor.is_cancelled()))?;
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
