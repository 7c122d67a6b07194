//! The queues behind a context's streams, and the order that the legacy stream puts among them.

mod attributes;
mod capture;
mod late;
mod membership;
mod modes;
mod stalls;
mod temporaries;

pub use attributes::{Attributes, PRIORITIES};
pub use capture::{CaptureGraph, Edge};
pub use late::Compilation;
pub use membership::{CaptureStatus, Membership};
pub use modes::{CaptureMode, spoil_capture_into};
pub use stalls::Period;

use crate::quirks::Switch;
use crate::{Handle, Result, fail, handle, log, trace};
use anywarp_device::{Command, Deferring, Event, Monitor, Queue};
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock, Weak};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Legacy,
    /// The default stream of the thread with this number.
    PerThread(usize),
    Blocking,
    NonBlocking,
}

/// A stream without its context. It outlives its handle until its work is done.
pub struct Timeline {
    pub id: Handle,
    pub kind: Kind,
    pub attributes: Mutex<Attributes>,
    pub queue: Box<dyn Queue>,
    pub capture: Mutex<Option<Membership>>,
    pub period: Mutex<Arc<Period>>,
    /// For the branches of the graphs that it launches. It waits for them, so no context lists them.
    pub lanes: Mutex<BTreeMap<usize, Arc<Timeline>>>,
    /// The handle of its green context.
    pub green: OnceLock<Handle>,
}

pub struct Timelines {
    pub legacy: Arc<Timeline>,
    others: Mutex<BTreeMap<(Kind, Handle), Arc<Timeline>>>,
    /// Those of the others that have lost their handle, and had work when last asked.
    retired: Mutex<VecDeque<Arc<Timeline>>>,
    /// The stream that was last given work, if a quirk orders them.
    latest: Mutex<Weak<Timeline>>,
    /// What the whole context was told to wait for.
    awaited: Mutex<Vec<Arc<dyn Event>>>,
}

/// A device's queue as a stream needs it.
pub fn wrap(queue: Box<dyn Queue>, monitor: &Arc<Monitor>) -> Box<dyn Queue> {
    Deferring::around(trace::timed(queue), monitor.clone(), log::error)
}

impl Timeline {
    pub fn new(kind: Kind, priority: i32, queue: Box<dyn Queue>) -> Arc<Self> {
        let (id, capture, mut attributes) =
            (handle::fresh(), Mutex::default(), Attributes::default());
        attributes.priority = priority;
        Arc::new(Self {
            id,
            kind,
            attributes: attributes.into(),
            queue,
            capture,
            period: Mutex::default(),
            lanes: Mutex::default(),
            green: OnceLock::new(),
        })
    }

    fn follow(&self, other: &Self) -> Result<()> {
        if !other.queue.is_idle() {
            // SAFETY: a wait names no memory.
            unsafe { self.queue.submit(Command::Wait(other.queue.mark()?)) }?;
        }
        Ok(())
    }

    /// Spoils the capture that this stream is in, if any, and says whether there was one.
    pub fn spoil_capture(&self) -> bool {
        let capture = self.capture.lock().as_ref().map(|member| member.capture.clone());
        capture.inspect(|capture| capture.invalidate()).is_some()
    }
}

impl Timelines {
    pub fn new(legacy: Box<dyn Queue>) -> Self {
        let (others, retired, latest, awaited) = Default::default();
        Self { legacy: Timeline::new(Kind::Legacy, 0, legacy), others, retired, latest, awaited }
    }

    pub fn add(&self, timeline: Arc<Timeline>) {
        self.others.lock().insert((timeline.kind, timeline.id), timeline);
    }

    pub fn of_kind(&self, kind: Kind) -> Option<Arc<Timeline>> {
        self.others.lock().range((kind, 0)..=(kind, Handle::MAX)).next().map(|(_, it)| it.clone())
    }

    /// Lets it go if it is idle, and looks again at a few that were not.
    pub fn retire(&self, timeline: &Arc<Timeline>) {
        let mut retired = self.retired.lock();
        retired.push_front(timeline.clone());
        for _ in 0..retired.len().min(4) {
            match retired.pop_front() {
                Some(it) if it.queue.is_idle() => _ = self.others.lock().remove(&(it.kind, it.id)),
                busy => retired.extend(busy),
            }
        }
    }

    /// The streams that synchronise with the legacy stream.
    pub fn blocking(&self) -> Vec<Arc<Timeline>> {
        self.others.lock().range(..(Kind::NonBlocking, 0)).map(|(_, it)| it.clone()).collect()
    }

    pub fn all(&self) -> Vec<Arc<Timeline>> {
        self.others.lock().values().chain([&self.legacy]).cloned().collect()
    }

    /// Makes the next work of `timeline` wait for what it implicitly follows.
    pub fn order(&self, timeline: &Arc<Timeline>) -> Result<()> {
        match timeline.kind {
            Kind::NonBlocking => Ok(()),
            Kind::Blocking | Kind::PerThread(_) => {
                if Switch::OrderedStreams.is_on() {
                    let latest =
                        std::mem::replace(&mut *self.latest.lock(), Arc::downgrade(timeline));
                    let other = latest.upgrade().filter(|it| it.id != timeline.id);
                    other.map_or(Ok(()), |other| timeline.follow(&other))?;
                }
                timeline.follow(&self.legacy)
            }
            Kind::Legacy => self.blocking().iter().try_for_each(|other| {
                if other.spoil_capture() {
                    fail!(CaptureImplicit, "the legacy stream would wait for a capturing stream");
                }
                timeline.follow(other)
            }),
        }
    }

    /// Makes a stream wait for what its whole context waits for.
    pub fn hold_back(&self, timeline: &Timeline) -> Result<()> {
        let mut awaited = self.awaited.lock();
        awaited.retain(|event| !event.has_happened());
        // SAFETY: a wait names no memory.
        let wait = |event| unsafe { timeline.queue.submit(Command::Wait(event)) };
        Ok(awaited.iter().cloned().try_for_each(wait)?)
    }

    /// Makes all later work wait, on streams that are yet to be made too.
    pub fn wait_for(&self, event: Arc<dyn Event>) -> Result<()> {
        self.awaited.lock().push(event);
        self.all().iter().try_for_each(|timeline| self.hold_back(timeline))
    }

    pub fn forbid_capture(&self, action: &str) -> Result<()> {
        if self.all().iter().filter(|timeline| timeline.spoil_capture()).count() != 0 {
            fail!(CaptureUnsupported, "{action} is not allowed while a stream is capturing");
        }
        Ok(())
    }

    /// The end of each stream that has work.
    pub fn ends(&self) -> Result<Vec<Arc<dyn Event>>> {
        let busy = self.all().into_iter().filter(|timeline| !timeline.queue.is_idle());
        busy.map(|timeline| Ok(timeline.queue.mark()?)).collect()
    }

    pub fn are_idle(&self) -> bool {
        self.all().iter().all(|timeline| timeline.queue.is_idle())
    }

    pub fn finish(&self) -> Result<()> {
        self.all().iter().try_for_each(|timeline| Ok(timeline.queue.finish()?))
    }
}
