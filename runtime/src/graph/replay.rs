//! Launches a plan: its nodes go to a stream one after another, and the host does not wait.

use super::Work;
use super::plan::Plan;
use crate::memory::Users;
use crate::{Context, Result, Stream, fail};
use anywarp_device::{Command, Event};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Replay {
    /// The end of the latest launch: launches of one executable never overlap.
    end: Option<Arc<dyn Event>>,
    /// For the nodes of other contexts than the launching stream's.
    helpers: Vec<Stream>,
}

/// Finds what would stop a launch, before any of it is submitted.
fn check(plan: &Plan, frees_on_launch: bool) -> Result<()> {
    let mut allocated = FxHashMap::default();
    plan.walk(&mut |work| {
        if let Some(context) = work.context().filter(|it| it.monitor.is_cancelled()) {
            context.check()?;
            fail!(ContextIsDestroyed, "the context of one of the graph's nodes was destroyed");
        }
        let (Work::Allocate(block, _) | Work::Free(block)) = work else { return Ok(()) };
        let (start, allocates) = (block.start, matches!(work, Work::Allocate(..)));
        match (
            allocated.insert(start, allocates).unwrap_or_else(|| block.is_allocated()),
            allocates,
        ) {
            (true, true) if !frees_on_launch => {
                fail!(InvalidValue, "the last launch's allocation at {start:#x} was not freed")
            }
            (false, false) => {
                fail!(InvalidValue, "the graph frees {start:#x}, which is not allocated")
            }
            _ => Ok(()),
        }
    })
}

/// # Safety
/// As for [`Replay::run`]. The stream is in the work's context, and is not capturing.
unsafe fn submit(work: &Work, stream: &Stream) -> Result<()> {
    let command = match work {
        Work::Empty | Work::Child(_) => return Ok(()),
        Work::Kernel(kernel) => kernel.prepared.command(),
        Work::Library(_, command) => command.clone(),
        Work::Copy(_, copy) => Command::Transfer(copy.transfer),
        Work::Set(_, set) => Command::Fill(set.fill),
        Work::Host(function) => return stream.enqueue_host(*function),
        Work::Wait(event) => return event.wait_in(stream),
        Work::Record(event) => return event.record(stream),
        Work::Allocate(block, _) => {
            let Users { stream: last, ends } = block.allocate();
            let mut ends = ends.into_iter().filter(|_| last != Some(stream.id()));
            return ends.try_for_each(|end| stream.wait_for(end));
        }
        Work::Free(block) => return block.free(stream.users()?),
        // SAFETY: the caller's promise.
        Work::Batch(batch) => return unsafe { batch.enqueue(stream) },
    };
    // SAFETY: the caller's promise.
    Ok(unsafe { stream.queue().submit(command) }?)
}

impl Replay {
    fn helper(&mut self, context: &Arc<Context>) -> Result<Stream> {
        if let Some(helper) = self.helpers.iter().find(|it| it.context.id == context.id) {
            return Ok(helper.clone());
        }
        Stream::internal(context.clone()).inspect(|helper| self.helpers.push(helper.clone()))
    }

    /// # Safety
    /// The memory that the nodes name, and that their kernels touch, is still valid.
    pub unsafe fn run(
        &mut self,
        plan: &Plan,
        stream: &Stream,
        frees_on_launch: bool,
    ) -> Result<()> {
        check(plan, frees_on_launch)?;
        let queue = stream.ordered_queue()?;
        if let Some(end) = self.end.as_ref().filter(|end| !end.has_happened()) {
            // SAFETY: a wait names no memory.
            unsafe { queue.submit(Command::Wait(end.clone())) }?;
        }
        let mut current = stream.clone();
        let outcome = plan.walk(&mut |work| {
            if let Some(context) = work.context().filter(|it| it.id != current.context.id) {
                let is_home = context.id == stream.context.id;
                let next = if is_home { stream.clone() } else { self.helper(context)? };
                next.follow(&current)?;
                current = next;
            }
            // SAFETY: the caller's promise.
            unsafe { submit(work, &current) }
        });
        if current.id() != stream.id() {
            stream.follow(&current)?;
        }
        let mut objects = Vec::new();
        plan.gather_objects(&mut objects);
        if !objects.is_empty() {
            let objects = Mutex::new(objects);
            // SAFETY: a call names no memory.
            unsafe { queue.submit(Command::Call(Arc::new(move || objects.lock().clear()))) }?;
        }
        self.end = Some(queue.mark()?);
        outcome
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.helpers.iter().for_each(Stream::retire);
    }
}
