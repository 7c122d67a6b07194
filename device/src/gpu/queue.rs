//! The queue of the `Device` trait: a [`Work`] that threads share.

use super::native::{Gpu, Route};
use super::state::GpuState;
use super::transfer;
use super::work::Work;
use crate::{Command, Event, Monitor, Queue, Result, Sequence, Steps, Transfer};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;

pub struct GpuQueue {
    gpu: &'static dyn Gpu,
    state: &'static GpuState,
    orphans: &'static Orphans,
    monitor: Arc<Monitor>,
    work: Mutex<Work>,
}

/// The work of queues that were dropped before it had run.
#[derive(Default)]
pub struct Orphans(Mutex<VecDeque<Work>>);

impl Orphans {
    fn adopt(&self, work: Work) {
        self.0.lock().push_back(work);
    }

    /// Looks at this many of the dropped queues, in turn, and releases those that have finished.
    pub fn sweep(&self, most: usize) {
        let count = self.0.lock().len().min(most);
        for _ in 0..count {
            let Some(mut work) = self.0.lock().pop_front() else { return };
            if !work.has_run() {
                self.adopt(work);
            }
        }
    }
}

impl GpuQueue {
    pub fn new(state: &'static GpuState, orphans: &'static Orphans, monitor: Arc<Monitor>) -> Self {
        orphans.sweep(4);
        let work = Work::new(state, monitor.clone()).into();
        Self { gpu: state.driver, state, orphans, monitor, work }
    }

    /// See [`crate::Device::queue_apart`].
    pub fn apart(mut self) -> Self {
        self.work.get_mut().is_apart = true;
        self
    }

    /// Runs `action` under the lock, then drops what has been released.
    fn with_work<T>(&self, action: impl FnOnce(&mut Work) -> T) -> T {
        let mut work = self.work.lock();
        let (outcome, released) = (action(&mut work), work.release());
        drop(work);
        drop(released);
        outcome
    }
}

struct InFamily<'a>(&'a GpuQueue);

impl Steps for InFamily<'_> {
    unsafe fn submit(&self, command: Command) -> Result<()> {
        // SAFETY: the caller vouches for the command.
        unsafe { self.0.submit(command) }
    }

    fn finish(&self) -> Result<()> {
        self.0.finish()
    }
}

impl Queue for GpuQueue {
    unsafe fn submit(&self, command: Command) -> Result<()> {
        if let Some(family) = command.family() {
            // SAFETY: the caller vouches for the kernel's accesses.
            unsafe { family.run(&InFamily(self)) };
            return Ok(());
        }
        if let Command::Transfer(transfer) = command
            && Route::of(self.gpu, &transfer).waits()
        {
            // A driver may read pageable memory at the call, ahead of the commands that write it.
            // SAFETY: the caller vouches for both sides.
            return unsafe { self.transfer_now(transfer) };
        }
        // SAFETY: the caller vouches for the command.
        self.with_work(|work| unsafe { work.submit(command) })
    }

    unsafe fn submit_timed(&self, command: Command) -> Result<[Arc<dyn Event>; 2]> {
        let waits = matches!(command, Command::Transfer(it) if Route::of(self.gpu, &it).waits());
        if waits || command.family().is_some() {
            let start = self.mark()?;
            // SAFETY: the caller vouches for both sides.
            unsafe { self.submit(command) }?;
            return Ok([start, self.mark()?]);
        }
        // Under one lock, so that no other thread's command comes between the events.
        self.with_work(|work| {
            let start = work.mark()?;
            // SAFETY: the caller vouches for the command.
            unsafe { work.submit(command) }?;
            Ok([start as _, work.mark()? as _])
        })
    }

    unsafe fn replay(&self, sequence: &mut Sequence) -> Result<bool> {
        if sequence.launches.iter().any(|launch| launch.family.is_some()) {
            return Ok(false);
        }
        // SAFETY: the caller vouches for the kernels' accesses.
        self.with_work(|work| unsafe { work.replay(sequence) })
    }

    unsafe fn transfer_now(&self, transfer: Transfer) -> Result<()> {
        let route = Route::of(self.gpu, &transfer);
        if !route.waits() {
            // SAFETY: both sides are valid until this call returns, by when the transfer has run.
            return unsafe { self.submit(Command::Transfer(transfer)) }.and(self.finish());
        }
        if let Some(pieces) = transfer::cut_at_seams(transfer) {
            // SAFETY: the caller vouches for both sides.
            return pieces.into_iter().try_for_each(|piece| unsafe { self.transfer_now(piece) });
        }
        self.finish()?;
        self.monitor.channels.collect(&self.monitor);
        if self.monitor.is_cancelled() {
            return Ok(());
        }
        if let Some(owner) = route.abroad() {
            let queue = Self::new(GpuState::of(owner), self.orphans, self.monitor.clone());
            // SAFETY: the caller vouches for both sides.
            return unsafe { queue.transfer_now(transfer) };
        }
        // SAFETY: the caller vouches for both sides, and each step ends before the next.
        unsafe {
            transfer::in_steps(&transfer, route, |step| {
                // Not under the lock, since the driver may wait in this call.
                let stream = self.work.lock().next()?.native;
                let queued = transfer::queue(stream, step, Route::of(self.gpu, step));
                self.work.lock().submitted += 1;
                self.finish().and(queued)
            })
        }
    }

    unsafe fn upload(&self, transfer: Transfer) -> Result<bool> {
        self.with_work(|_| ());
        let Some(buffer) = self.state.staging.take(self.gpu, transfer.extent.iter().product())
        else {
            return Ok(false);
        };
        let from = transfer::packed(buffer.address, transfer.extent);
        // SAFETY: the caller vouches for the source, and the queue holds the buffer.
        self.with_work(|work| unsafe {
            Transfer { to: from, ..transfer }.on_host();
            let outcome = work.submit(Command::Transfer(Transfer { from, ..transfer }));
            work.open.push(Box::new(buffer));
            outcome
        })?;
        Ok(true)
    }

    fn mark(&self) -> Result<Arc<dyn Event>> {
        Ok(self.with_work(Work::mark)?)
    }

    fn is_idle(&self) -> bool {
        self.with_work(Work::has_run)
    }

    fn finish(&self) -> Result<()> {
        // Only a thread that polls can pass one queue's fault on to the kernels of another.
        if self.monitor.channels.count() > 1 && !self.is_idle() {
            self.mark()?.wait();
        }
        let (pending, submitted) = self.with_work(|work| (work.pending(), work.submitted));
        if let Some(stream) = pending {
            stream.finish()?;
            self.with_work(|work| work.completed = work.completed.max(submitted));
        }
        Ok(())
    }
}

impl Drop for GpuQueue {
    fn drop(&mut self) {
        let work = self.work.get_mut();
        work.disown();
        if !work.has_run() {
            let empty = Work::new(self.state, self.monitor.clone());
            self.orphans.adopt(std::mem::replace(work, empty));
        }
    }
}
