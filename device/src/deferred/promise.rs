//! An event among commands that their device has yet to get.

use crate::{Error, Event, Result};
use std::any::Any;
use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct Promise {
    /// The device's own. There is none after a failure, which counts as having happened.
    event: OnceLock<Option<Arc<dyn Event>>>,
    is_counted: OnceLock<()>,
}

impl Promise {
    /// The queue counts its step in `count`. Whoever sees an event waits out that moment, so that an
    /// event and its queue never disagree about whether it has happened.
    pub fn keep(promises: &[Arc<Self>], events: Vec<Arc<dyn Event>>, count: impl FnOnce()) {
        let mut events = events.into_iter();
        promises.iter().for_each(|it| _ = it.event.set(events.next()));
        count();
        promises.iter().for_each(|it| _ = it.is_counted.set(()));
    }

    fn kept(&self) -> Option<&Arc<dyn Event>> {
        self.is_counted.wait();
        self.event.wait().as_ref()
    }
}

fn as_promise(event: &dyn Event) -> Option<&Promise> {
    (event as &dyn Any).downcast_ref()
}

/// Whether no device has the event yet.
pub fn is_open(event: &dyn Event) -> bool {
    as_promise(event).is_some_and(|it| it.event.get().is_none())
}

/// Waits until a device has the event, and gives that device's own.
pub fn redeem(event: Arc<dyn Event>) -> Option<Arc<dyn Event>> {
    match as_promise(&*event) {
        Some(promise) => promise.kept().cloned(),
        None => Some(event),
    }
}

/// The device's own event for one that has happened.
pub fn actual(event: &dyn Event) -> Result<&dyn Event> {
    let Some(promise) = as_promise(event) else { return Ok(event) };
    let missing = || Error::Failed("an event could not be recorded".into());
    promise.kept().map(|it| &**it).ok_or_else(missing)
}

impl Event for Promise {
    fn has_happened(&self) -> bool {
        self.event.get().is_some() && self.kept().is_none_or(|it| it.has_happened())
    }

    fn milliseconds_until(&self, end: &dyn Event) -> Result<f32> {
        actual(self)?.milliseconds_until(end)
    }

    fn wait(&self) {
        self.kept().inspect(|it| it.wait());
    }
}
