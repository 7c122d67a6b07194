//! Gives a schedule's items to the streams of its lanes. The host does not wait.

use super::Work;
use super::schedule::{Action, Item, Schedule};
use crate::memory::Users;
use crate::profile::{self, Node, Profiled, What};
use crate::{Context, Handle, Result, Stream};
use anywarp_device::{Command, Queue, Sequence};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

/// For the nodes of other contexts than the launching stream's, by context and lane.
#[derive(Default)]
pub struct Helpers(FxHashMap<(usize, usize), Stream>);

impl Helpers {
    fn of(&mut self, context: &Arc<Context>, lane: usize) -> Result<Stream> {
        Ok(match self.0.entry((context.id, lane)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(Stream::internal(context.clone())?).clone(),
        })
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.0.values().for_each(Stream::retire);
    }
}

impl Schedule {
    /// Only the nodes of an `executable` are profiled.
    ///
    /// # Safety
    /// The memory that the nodes name, and that their kernels touch, is still valid. The stream is
    /// not capturing, and its queue has been ordered.
    pub unsafe fn submit(&mut self, stream: &Stream, executable: Option<Handle>) -> Result<()> {
        let mut homes = vec![stream.clone()];
        if self.lanes > 1 {
            let start = stream.queue().mark()?;
            for lane in 1..self.lanes {
                homes.push(stream.lane(lane)?);
                homes[lane].wait_for(start.clone())?;
            }
        }
        let (mut lanes, mut marks) = (homes.clone(), FxHashMap::default());
        let outcome = self.items.iter_mut().try_for_each(|Item { lane, action }| {
            let current = &mut lanes[*lane];
            if let Some(context) = action.context().filter(|it| it.id != current.context.id) {
                let next = match context.id == stream.context.id {
                    true => homes[*lane].clone(),
                    false => self.helpers.of(context, *lane)?,
                };
                next.follow(current)?;
                *current = next;
            }
            // SAFETY: the caller's promise.
            unsafe {
                match action {
                    Action::Work(handle, work) => {
                        let node =
                            executable.map(|executable| Node { executable, handle: *handle });
                        submit(work, current, node, homes.len() > 1)
                    }
                    Action::Kernels(_, sequence) => submit_kernels(sequence, current.queue()),
                    Action::Conditional(it) => it.clone().enqueue(current),
                    Action::Mark(number) => Ok(_ = marks.insert(*number, current.queue().mark()?)),
                    Action::Wait(number) => current.wait_for(marks[number].clone()),
                }
            }
        });
        // Even after a fault, since nothing else waits for the lanes.
        for lane in lanes.iter().filter(|lane| lane.id() != stream.id()) {
            // SAFETY: a wait names no memory.
            unsafe { stream.queue().submit(Command::Wait(lane.queue().mark()?)) }?;
        }
        outcome
    }
}

/// For the kinds of work that are one command.
pub fn command(work: &Work) -> Option<Command> {
    match work {
        Work::Kernel(kernel) => Some(Command::Launch(kernel.prepared.launch())),
        Work::Library(_, command) => Some(command.clone()),
        Work::Copy(_, copy) => Some(Command::Transfer(copy.transfer)),
        Work::Set(_, set) => Some(Command::Fill(set.fill)),
        _ => None,
    }
}

/// Beside other lanes, work may block neither this thread nor one that a driver shares among streams.
///
/// # Safety
/// As for [`Schedule::submit`]. The stream is in the work's context.
unsafe fn submit(work: &Work, stream: &Stream, node: Option<Node>, has_lanes: bool) -> Result<()> {
    match work {
        Work::Host(function) if has_lanes => return stream.steer_host(*function),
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
        _ => {}
    }
    let Some(command) = command(work) else { return Ok(()) };
    let blocks = has_lanes && matches!(work, Work::Copy(_, copy) if copy.has_pageable_side());
    let profiled = node.and(Profiled::of(stream)).and_then(|it| Some((it, describe(work)?)));
    // SAFETY: the caller's promise.
    unsafe {
        match profiled {
            Some((profiled, what)) => profiled.at(node).submit(command, what),
            None if blocks => Ok(stream.queue().steer(Box::new(|queue| queue.submit(command)))?),
            None => Ok(stream.queue().submit(command)?),
        }
    }
}

fn describe(work: &Work) -> Option<What> {
    match work {
        Work::Kernel(kernel) => Some(profile::kernel(&kernel.prepared)),
        Work::Library(_, command) => profile::outside(command),
        Work::Copy(_, copy) => Some(profile::copy(copy, true)),
        Work::Set(_, set) => Some(profile::set(set, true)),
        _ => None,
    }
}

/// # Safety
/// As for [`Schedule::submit`].
pub unsafe fn submit_kernels(sequence: &mut Sequence, queue: &dyn Queue) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if !queue.replay(sequence)? {
            sequence
                .launches
                .iter()
                .try_for_each(|it| queue.submit(Command::Launch(it.clone())))?;
        }
    }
    Ok(())
}
