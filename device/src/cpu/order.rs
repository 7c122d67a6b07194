//! Starts the commands of different queues in the order in which they were submitted.
//!
//! CUDA promises no such order. But a GPU ends a small kernel sooner than the host can launch the
//! next, so a program that forgets an event between two streams works there, and some do. Here a
//! command gets a ticket, and waits for the queues that have earlier tickets. Independent streams
//! must still make progress, so a queue is passed if it waits for something itself, if it leaves
//! workers free for long, or after a time.

use super::signal::Signal;
use crate::Event;
use parking_lot::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// The longest that a command waits for earlier ones.
const PATIENCE: Duration = Duration::from_millis(250);

/// The processor time after which a launch of few blocks gets company.
const NARROW_PATIENCE: Duration = Duration::from_micros(250);

pub type Ticket = u64;
const NONE: Ticket = Ticket::MAX;

#[derive(Default)]
pub struct Order {
    next: AtomicU64,
    /// The queues that have unfinished commands, and how many they are.
    busy: Mutex<Vec<Arc<Progress>>>,
    busy_count: AtomicUsize,
}

/// What other queues see of one.
pub struct Progress {
    /// Its earliest unfinished command.
    oldest: AtomicU64,
    /// A command that others need not wait for.
    passable: AtomicU64,
    /// A launch with fewer blocks than there are workers.
    narrow: AtomicU64,
    awaited: Mutex<Option<Arc<dyn Event>>>,
    /// Counts the changes of all these.
    changed: Signal,
    /// Measures the processor time of the queue's thread.
    clock: OnceLock<libc::clockid_t>,
}

impl Default for Progress {
    fn default() -> Self {
        let (awaited, changed, clock) = Default::default();
        let [oldest, passable, narrow] = [NONE; 3].map(AtomicU64::new);
        Self { oldest, passable, narrow, awaited, changed, clock }
    }
}

impl Order {
    /// The ticket of a new command. Calls for one queue must not overlap, nor with [`Self::go_on`]
    /// to nothing.
    pub fn submit(&self, queue: &Arc<Progress>) -> Ticket {
        let ticket = self.next.fetch_add(1, SeqCst);
        if queue.oldest.load(SeqCst) == NONE {
            queue.oldest.store(ticket, SeqCst);
            self.busy.lock().push(queue.clone());
            self.busy_count.fetch_add(1, SeqCst);
        }
        ticket
    }

    /// Notes that the queue has finished a command, and which is its next.
    pub fn go_on(&self, queue: &Arc<Progress>, next: Option<Ticket>) {
        if next.is_none() {
            self.busy.lock().retain(|other| !Arc::ptr_eq(other, queue));
            self.busy_count.fetch_sub(1, SeqCst);
        }
        queue.oldest.store(next.unwrap_or(NONE), SeqCst);
        queue.changed.advance();
    }

    pub fn is_idle(&self) -> bool {
        self.busy_count.load(SeqCst) == 0
    }

    /// Waits until the command with this ticket may start, or without one a command of no queue.
    pub fn wait(&self, ticket: Option<Ticket>) {
        if self.busy_count.load(SeqCst) <= ticket.is_some().into() {
            return;
        }
        let (ticket, mut deadline) = (ticket.unwrap_or_else(|| self.next.load(SeqCst)), None);
        // While one look goes round, a queue may finish what another, seen before it, was waiting for.
        while let Some((queue, theirs)) = self.ahead_of(ticket).or_else(|| self.ahead_of(ticket)) {
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
            if Instant::now() >= deadline {
                return queue.let_pass(theirs);
            }
            queue.watch(theirs, deadline);
        }
    }

    /// The last of the commands that hold this one back, and its queue.
    fn ahead_of(&self, ticket: Ticket) -> Option<(Arc<Progress>, Ticket)> {
        let busy = self.busy.lock();
        let oldest = busy.iter().map(|queue| (queue, queue.oldest.load(SeqCst)));
        let ahead = oldest.filter(|&(queue, theirs)| theirs < ticket && queue.holds(theirs));
        ahead.max_by_key(|&(_, theirs)| theirs).map(|(queue, theirs)| (queue.clone(), theirs))
    }
}

impl Progress {
    /// To be called on the queue's own thread.
    pub fn start(&self) {
        let mut clock = 0;
        // SAFETY: the thread is alive, and the call only writes the number.
        if unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) } == 0 {
            self.clock.get_or_init(|| clock);
        }
    }

    pub fn let_pass(&self, ticket: Ticket) {
        if self.passable.swap(ticket, SeqCst) != ticket {
            self.changed.advance();
        }
    }

    pub fn note_narrow(&self, ticket: Ticket) {
        self.narrow.store(ticket, SeqCst);
        self.changed.advance();
    }

    /// Waits for the event. Until it happens, others need not wait for this queue.
    pub fn wait_for(&self, event: &Arc<dyn Event>) {
        if !event.has_happened() {
            *self.awaited.lock() = Some(event.clone());
            self.changed.advance();
            event.wait();
            *self.awaited.lock() = None;
        }
    }

    fn holds(&self, ticket: Ticket) -> bool {
        self.passable.load(SeqCst) != ticket
            && self.awaited.lock().as_ref().is_none_or(|event| event.has_happened())
    }

    /// Waits until this command no longer holds others back, or until the deadline.
    fn watch(&self, ticket: Ticket, deadline: Instant) {
        let mut narrow_since = None;
        loop {
            let (seen, now) = (self.changed.count(), Instant::now());
            if self.oldest.load(SeqCst) != ticket || !self.holds(ticket) || now >= deadline {
                return;
            }
            let mut until = deadline;
            if self.narrow.load(SeqCst) == ticket {
                let spent = self.processor_time();
                if spent.saturating_sub(*narrow_since.get_or_insert(spent)) >= NARROW_PATIENCE {
                    return self.let_pass(ticket);
                }
                until = deadline.min(now + NARROW_PATIENCE);
            }
            self.changed.wait_until(seen + 1, Some(until));
        }
    }

    /// Unlike the time of day, it stands still while the thread has no core.
    fn processor_time(&self) -> Duration {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call only writes the time, and fails if the thread has ended.
        _ = self.clock.get().map(|&clock| unsafe { libc::clock_gettime(clock, &mut time) });
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}
