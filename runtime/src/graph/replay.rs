//! Launches a plan: checks it, readies its memory and its conditions, and submits its schedule.

use super::condition::Condition;
use super::demands::Demands;
use super::on_device::Launcher;
use super::plan::Plan;
use super::schedule::Schedule;
use crate::memory::Tenancy;
use crate::profile::Profiled;
use crate::{Handle, Result, Stream, fail};
use anywarp_device::{Command, Event};
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Default)]
pub struct Replay {
    schedule: Schedule,
    demands: Demands,
    /// While the two follow the plan: whether they were made for a profile.
    is_for_profile: Option<bool>,
    /// The end of the latest launch: launches of one executable never overlap.
    end: Option<Arc<dyn Event>>,
}

impl Replay {
    /// For a plan that has changed.
    pub fn expire(&mut self) {
        if self.is_for_profile.take().is_some() {
            self.schedule.expire();
            self.demands = Demands::default();
        }
    }

    fn refresh(&mut self, plan: &Plan, stream: &Stream) {
        // For a profile, each node is submitted and timed alone.
        let is_profiled = Profiled::of(stream).is_some();
        if self.is_for_profile.replace(is_profiled) != Some(is_profiled) {
            self.schedule.refresh(plan, !is_profiled);
            self.demands = Demands::of(plan);
        }
    }

    /// Puts memory behind the allocations, as a launch on that stream would.
    pub fn upload(&mut self, plan: &Plan, stream: &Stream) -> Result<()> {
        self.refresh(plan, stream);
        if self.demands.segments.is_empty() {
            return Ok(());
        }
        let queue = stream.ordered_queue()?;
        let mut tenancy = Tenancy::begin(&self.demands.segments, stream.id(), queue)?;
        tenancy.lasts_until(queue.mark()?);
        Ok(())
    }

    /// # Safety
    /// The memory that the nodes name, and that their kernels touch, is still valid.
    pub unsafe fn run(
        &mut self,
        executable: Handle,
        plan: &Plan,
        stream: &Stream,
        frees_on_launch: bool,
    ) -> Result<()> {
        self.refresh(plan, stream);
        let Self { schedule, demands, .. } = self;
        let mut contexts = schedule.items.iter().filter_map(|item| item.action.context());
        if let Some(context) = contexts.find(|it| it.monitor.is_cancelled()) {
            context.check()?;
            fail!(ContextIsDestroyed, "the context of one of the graph's nodes was destroyed");
        }
        demands.check(frees_on_launch)?;
        let launcher = demands.environment.then(|| Launcher::new(executable));
        if let Some(launcher) = &launcher {
            let mut bound = plan.clone();
            launcher.bind(&mut bound);
            schedule.refresh(&bound, Profiled::of(stream).is_none());
        }
        let queue = stream.ordered_queue()?;
        if let Some(end) = self.end.as_ref().filter(|end| !end.has_happened()) {
            // SAFETY: a wait names no memory.
            unsafe { queue.submit(Command::Wait(end.clone())) }?;
        }
        let mut tenancy = Tenancy::begin(&demands.segments, stream.id(), queue)?;
        let outcome = Condition::begin_launch(&demands.conditions, stream)
            // SAFETY: the caller's promise.
            .and_then(|()| unsafe { schedule.submit(stream, Some(executable)) })
            // SAFETY: the same.
            .and_then(|()| launcher.map_or(Ok(()), |it| unsafe { it.enqueue(stream) }));
        if !demands.objects.is_empty() {
            let objects = Mutex::new(demands.objects.clone());
            // SAFETY: a call names no memory.
            unsafe { queue.submit(Command::Call(Arc::new(move || objects.lock().clear()))) }?;
        }
        let end = self.end.insert(queue.mark()?);
        Condition::end_launch(&demands.conditions, end);
        tenancy.lasts_until(end.clone());
        outcome
    }
}
