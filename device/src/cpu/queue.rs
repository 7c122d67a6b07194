//! A queue is a thread that runs its commands in order.

use super::job::Start;
use super::kernel::signals;
use super::order::{Progress, Ticket};
use super::placement::while_program_waits;
use super::pool;
use super::signal::Signal;
use super::{Machine, launch, transfer};
use crate::{Command, Error, Event, Monitor, Queue, Result, Steps, Transfer, outside};
use anywarp_interop::{Outside, Share, Site, float_mode};
use parking_lot::Mutex;
use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

/// A host that runs this many commands ahead is made to wait, which bounds their memory.
const MAX_BACKLOG: u64 = 1 << 16;

pub struct CpuQueue(Arc<Shared>);

struct Shared {
    machine: Arc<Machine>,
    monitor: Arc<Monitor>,
    progress: Arc<Progress>,
    pending: Mutex<Pending>,
    submitted: Signal,
    completed: Signal,
}

#[derive(Default)]
struct Pending {
    items: VecDeque<(Ticket, Item)>,
    has_thread: bool,
}

enum Item {
    /// With the marks of its start and its end, if it is timed.
    Command(Command, Option<[Arc<Mark>; 2]>),
    Mark(Arc<Mark>),
}

#[derive(Default)]
struct Mark {
    time: OnceLock<Duration>,
    reached: Signal,
}

impl CpuQueue {
    pub(super) fn new(machine: Arc<Machine>, monitor: Arc<Monitor>) -> Self {
        let (progress, pending, submitted, completed) = Default::default();
        Self(Arc::new(Shared { machine, monitor, progress, pending, submitted, completed }))
    }

    fn push(&self, item: Item) -> Result<()> {
        let submitted = self.0.submitted.count();
        if submitted.saturating_sub(self.0.completed.count()) >= MAX_BACKLOG {
            self.0.completed.wait_for(submitted - MAX_BACKLOG / 2);
        }
        let mut pending = self.0.pending.lock();
        if !pending.has_thread {
            let shared = self.0.clone();
            pool::spawn("anywarp-queue", move || shared.serve()).map_err(|error| {
                Error::OutOfMemory(format!("cannot start a thread for a queue: {error}"))
            })?;
            pending.has_thread = true;
        }
        pending.items.push_back((self.0.machine.order.submit(&self.0.progress), item));
        // Under the lock, so that the count never misses an item whose `push` has returned.
        self.0.submitted.advance();
        Ok(())
    }
}

impl Shared {
    fn serve(&self) {
        let (order, mut batch) = (&self.machine.order, VecDeque::new());
        self.progress.start();
        loop {
            self.submitted.wait_for(self.completed.count() + 1);
            std::mem::swap(&mut batch, &mut self.pending.lock().items);
            // Only dropping the queue announces nothing.
            if batch.is_empty() {
                return;
            }
            // The program may have replaced the handlers since the last batch.
            if batch.iter().any(|(_, item)| matches!(item, Item::Command(Command::Launch(_), _))) {
                signals::install();
            }
            while let Some((ticket, item)) = batch.pop_front() {
                match item {
                    Item::Command(command, marks) => {
                        let marks = marks.as_ref().map_or(&[][..], |both| both);
                        self.run(command, ticket, marks.first());
                        self.complete(marks);
                    }
                    Item::Mark(mark) => self.complete(&[mark]),
                }
                let pending = batch.is_empty().then(|| self.pending.lock());
                let items = pending.as_ref().map_or(&batch, |pending| &pending.items);
                order.go_on(&self.progress, items.front().map(|&(ticket, _)| ticket));
            }
        }
    }

    fn complete(&self, marks: &[Arc<Mark>]) {
        marks.iter().for_each(|mark| mark.stamp());
        self.completed.advance();
        marks.iter().for_each(|mark| mark.reached.advance());
    }

    fn run(&self, command: Command, ticket: Ticket, start: Option<&Arc<Mark>>) {
        let Self { machine, monitor, progress, .. } = self;
        let may_start = || {
            machine.order.wait(Some(ticket));
            start.inspect(|mark| mark.reach());
            !monitor.is_cancelled()
        };
        // SAFETY: whoever submitted the command vouched for its memory.
        unsafe {
            match command {
                Command::Wait(event) => progress.wait_for(&event),
                Command::Call(function) => {
                    progress.let_pass(ticket);
                    function();
                    float_mode::reset();
                }
                _ if monitor.is_cancelled() || !may_start() => {}
                _ if let Some(family) = command.family() => {
                    // It may set up memory through another queue, which must not wait for it.
                    progress.let_pass(ticket);
                    family.run(&Immediate(self, ticket));
                }
                Command::Launch(launch) => {
                    if launch::blocks(&launch) < machine.pool.workers().into() {
                        progress.note_narrow(ticket);
                    }
                    launch::run(&launch, machine, monitor, &|| progress.let_pass(ticket));
                }
                Command::Transfer(command) => transfer::copy(&command, &machine.pool),
                Command::Fill(command) => transfer::fill(&command, &machine.pool),
                Command::Prefetch(_) | Command::Attach { .. } => {}
                Command::Outside(work) => self.run_outside(&work),
            }
        }
    }

    fn run_outside(&self, work: &Outside) {
        let (stream, pool) = (std::ptr::from_ref(self).addr(), &self.machine.pool);
        let spread = |items, share: Share| pool.spread(items, Start::InOrder, share);
        let site = Site { stream, workers: pool.workers(), spread: &spread, relay: None };
        outside::run_late(work, site, &self.monitor, self.machine.notify);
    }

    /// Does the work on the caller's thread if nothing comes before it, which saves two wake-ups.
    fn run_if_idle(&self, work: &Outside, marks: &[Arc<Mark>]) -> bool {
        // The lock makes another thread's commands for this queue wait.
        let _pending = self.pending.lock();
        let is_idle = self.machine.order.is_idle();
        if is_idle {
            marks.first().inspect(|start| start.stamp());
            if !self.monitor.is_cancelled() {
                float_mode::with_default(|| self.run_outside(work));
            }
            marks.iter().for_each(|mark| mark.reach());
        }
        is_idle
    }
}

/// Runs commands on the queue's own thread, as parts of the one with this ticket.
struct Immediate<'a>(&'a Shared, Ticket);

impl Steps for Immediate<'_> {
    unsafe fn submit(&self, command: Command) -> Result<()> {
        self.0.run(command, self.1, None);
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

impl Queue for CpuQueue {
    unsafe fn submit(&self, command: Command) -> Result<()> {
        match command {
            Command::Outside(work) if work.is_brief && self.0.run_if_idle(&work, &[]) => Ok(()),
            command => self.push(Item::Command(command, None)),
        }
    }

    unsafe fn submit_timed(&self, command: Command) -> Result<[Arc<dyn Event>; 2]> {
        let marks = <[Arc<Mark>; 2]>::default();
        match command {
            Command::Outside(work) if work.is_brief && self.0.run_if_idle(&work, &marks) => {}
            command => self.push(Item::Command(command, Some(marks.clone())))?,
        }
        Ok(marks.map(|mark| mark as _))
    }

    unsafe fn transfer_now(&self, transfer: Transfer) -> Result<()> {
        if !self.is_idle() {
            self.push(Item::Command(Command::Transfer(transfer), None))?;
            return self.finish();
        }
        // Nothing comes before it, so the caller does it and saves two wake-ups.
        let Shared { machine, monitor, .. } = &*self.0;
        machine.order.wait(None);
        if !monitor.is_cancelled() {
            // SAFETY: the caller vouches for both sides.
            unsafe { transfer::copy(&transfer, &machine.pool) };
        }
        Ok(())
    }

    fn mark(&self) -> Result<Arc<dyn Event>> {
        let mark = Arc::new(Mark::default());
        if self.is_idle() {
            mark.reach();
        } else {
            self.push(Item::Mark(mark.clone()))?;
        }
        Ok(mark)
    }

    fn is_idle(&self) -> bool {
        let submitted = self.0.submitted.count();
        self.0.completed.count() >= submitted
    }

    fn finish(&self) -> Result<()> {
        if !self.is_idle() {
            while_program_waits(|| self.0.completed.wait_for(self.0.submitted.count()));
        }
        Ok(())
    }
}

impl Drop for CpuQueue {
    fn drop(&mut self) {
        self.0.submitted.advance();
    }
}

impl Mark {
    fn stamp(&self) {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        self.time.get_or_init(|| EPOCH.elapsed());
    }

    fn reach(&self) {
        self.stamp();
        self.reached.advance();
    }
}

impl Event for Mark {
    fn has_happened(&self) -> bool {
        // The queue counts the mark between these two steps. Waiting out that moment means that
        // an event and its queue never disagree about whether it has happened.
        self.time.get().inspect(|_| self.wait()).is_some()
    }

    fn milliseconds_until(&self, end: &dyn Event) -> Result<f32> {
        let end = crate::deferred::actual(end)?;
        let end: &Self = (end as &dyn Any).downcast_ref().expect("both events are this device's");
        Ok(((end.time.wait().as_secs_f64() - self.time.wait().as_secs_f64()) * 1e3) as f32)
    }

    fn wait(&self) {
        if self.reached.count() == 0 {
            while_program_waits(|| self.reached.wait_for(1));
        }
    }
}
