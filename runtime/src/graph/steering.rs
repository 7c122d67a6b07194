//! Runs a conditional node. The stream's steering thread waits for the work before it, reads the
//! condition and submits a body, while the stream's later work stays on the host.

use super::conditional::{Conditional, Construct};
use super::plan::Plan;
use super::schedule::{Action, Schedule};
use super::submit::{command, submit_kernels};
use crate::{Error, Result, Status, Stream};
use anywarp_device::{self as device, Queue};
use parking_lot::Mutex;
use std::sync::Arc;

/// A node as it was at one launch. An update makes another.
pub struct Steering {
    pub node: Arc<Conditional>,
    bodies: Mutex<Vec<Schedule>>,
}

impl Steering {
    pub fn new(node: Arc<Conditional>, bodies: &[Plan]) -> Arc<Self> {
        Arc::new(Self { node, bodies: Mutex::new(bodies.iter().map(Schedule::of).collect()) })
    }

    /// # Safety
    /// The memory that the bodies use stays valid until the node has run.
    pub unsafe fn enqueue(self: Arc<Self>, stream: &Stream) -> Result<()> {
        let own = stream.clone();
        let steer = move |queue: &dyn Queue| {
            // SAFETY: the caller's promise.
            unsafe { self.run(&own, queue) }.map_err(|it| late("a conditional node", it))
        };
        Ok(stream.queue().steer(Box::new(steer))?)
    }

    /// # Safety
    /// As for [`Self::enqueue`].
    unsafe fn run(&self, stream: &Stream, queue: &dyn Queue) -> Result<()> {
        let mut bodies = self.bodies.lock();
        loop {
            queue.finish()?;
            let goes_on = !stream.context.monitor.has_stopped();
            let Some(body) = bodies.get_mut(self.node.choice()).filter(|_| goes_on) else {
                return Ok(());
            };
            // SAFETY: the caller's promise.
            unsafe { run_body(body, stream, queue) }?;
            if self.node.construct != Construct::While {
                return Ok(());
            }
        }
    }
}

/// # Safety
/// As for [`Steering::enqueue`]. The queue is idle.
unsafe fn run_body(body: &mut Schedule, stream: &Stream, queue: &dyn Queue) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if body.lanes > 1 {
            // The stream's other lanes may be waiting for this node.
            let apart = stream.lane(0)?;
            let outcome = body.submit(&apart, None);
            return outcome.and(apart.queue().finish().map_err(Error::from));
        }
        body.items.iter_mut().try_for_each(|item| match &mut item.action {
            Action::Work(_, work) => command(work).map_or(Ok(()), |it| Ok(queue.submit(it)?)),
            Action::Kernels(_, sequence) => submit_kernels(sequence, queue),
            Action::Conditional(inner) => inner.run(stream, queue),
            Action::Mark(_) | Action::Wait(_) => unreachable!("one lane needs no events"),
        })
    }
}

pub(super) fn late(place: &str, error: Error) -> device::Error {
    match error.status {
        Status::Deinitialized => device::Error::Exiting,
        _ => device::Error::Failed(format!("in {place}: {error}")),
    }
}
