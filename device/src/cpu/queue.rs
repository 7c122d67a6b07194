//! A queue is a thread that runs its commands in order.

use super::kernel::signals;
use super::pool::{self, Pool};
use super::signal::Signal;
use super::{launch, transfer};
use crate::{Command, Error, Event, Monitor, Queue, Result, Transfer};
use parking_lot::Mutex;
use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

/// A host that runs this many commands ahead is made to wait, which bounds their memory.
const MAX_BACKLOG: u64 = 1 << 16;

pub struct CpuQueue(Arc<Shared>);

struct Shared {
    pool: Arc<Pool>,
    monitor: Arc<Monitor>,
    pending: Mutex<Pending>,
    submitted: Signal,
    completed: Signal,
}

#[derive(Default)]
struct Pending {
    items: VecDeque<Item>,
    has_thread: bool,
}

enum Item {
    Command(Command),
    Mark(Arc<Mark>),
    Close,
}

#[derive(Default)]
struct Mark {
    time: OnceLock<Duration>,
    reached: Signal,
}

impl CpuQueue {
    pub fn new(pool: Arc<Pool>, monitor: Arc<Monitor>) -> Self {
        let (pending, submitted, completed) = Default::default();
        Self(Arc::new(Shared { pool, monitor, pending, submitted, completed }))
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
        pending.items.push_back(item);
        // Under the lock, so that the count never misses an item whose `push` has returned.
        self.0.submitted.advance();
        Ok(())
    }
}

impl Shared {
    fn serve(&self) {
        let mut batch = VecDeque::new();
        loop {
            self.submitted.wait_for(self.completed.count() + 1);
            std::mem::swap(&mut batch, &mut self.pending.lock().items);
            // The program may have replaced the handlers since the last batch.
            if batch.iter().any(|item| matches!(item, Item::Command(Command::Launch(_)))) {
                signals::install();
            }
            for item in batch.drain(..) {
                match item {
                    Item::Command(command) => self.run(command),
                    Item::Mark(mark) => {
                        mark.stamp();
                        self.completed.advance();
                        mark.reached.advance();
                        continue;
                    }
                    Item::Close => return,
                }
                self.completed.advance();
            }
        }
    }

    fn run(&self, command: Command) {
        match command {
            Command::Wait(event) => event.wait(),
            Command::Call(function) => {
                function();
                pool::reset_float_mode();
            }
            _ if self.monitor.is_cancelled() => {}
            // SAFETY: whoever submitted the command vouched for its memory.
            Command::Launch(launch) => unsafe { launch::run(&launch, &self.pool, &self.monitor) },
            // SAFETY: as above.
            Command::Transfer(command) => unsafe { transfer::copy(&command, &self.pool) },
            // SAFETY: as above.
            Command::Fill(command) => unsafe { transfer::fill(&command, &self.pool) },
            // SAFETY: as above.
            Command::Gemm(gemm) => unsafe { super::blas::run(&gemm, &self.pool) },
        }
    }
}

impl Queue for CpuQueue {
    unsafe fn submit(&self, command: Command) -> Result<()> {
        self.push(Item::Command(command))
    }

    unsafe fn transfer_now(&self, transfer: Transfer) -> Result<()> {
        if !self.is_idle() {
            self.push(Item::Command(Command::Transfer(transfer)))?;
            return self.finish();
        }
        // Nothing comes before it, so the caller does it and saves two wake-ups.
        self.0.run(Command::Transfer(transfer));
        Ok(())
    }

    fn mark(&self) -> Result<Arc<dyn Event>> {
        let mark = Arc::new(Mark::default());
        if self.is_idle() {
            mark.stamp();
            mark.reached.advance();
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
        self.0.completed.wait_for(self.0.submitted.count());
        Ok(())
    }
}

impl Drop for CpuQueue {
    fn drop(&mut self) {
        let mut pending = self.0.pending.lock();
        pending.items.push_back(Item::Close);
        self.0.submitted.advance();
    }
}

impl Mark {
    fn stamp(&self) {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        self.time.get_or_init(|| EPOCH.elapsed());
    }
}

impl Event for Mark {
    fn has_happened(&self) -> bool {
        // The queue counts the mark between these two steps. Waiting out that moment means that
        // an event and its queue never disagree about whether it has happened.
        self.time.get().inspect(|_| self.wait()).is_some()
    }

    fn milliseconds_until(&self, end: &dyn Event) -> Result<f32> {
        let end: &Self = (end as &dyn Any).downcast_ref().expect("both events are this device's");
        Ok(((end.time.wait().as_secs_f64() - self.time.wait().as_secs_f64()) * 1e3) as f32)
    }

    fn wait(&self) {
        self.reached.wait_for(1);
    }
}
