//! A counter that threads wait on: briefly awake, then asleep.
//!
//! A program's thread may be interrupted in its sleep by a handler that calls `exit`, and so never
//! wake. The standard library's lock and condition keep no record of a sleeper, so the exit
//! handlers can still wait here.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// About what it costs to put a thread to sleep and wake it again.
const SPIN: Duration = Duration::from_micros(50);

pub struct Signal {
    count: AtomicU64,
    /// The lowest count that a sleeper waits for.
    wanted: AtomicU64,
    lock: Mutex<()>,
    wake: Condvar,
}

impl Default for Signal {
    fn default() -> Self {
        Self {
            count: 0.into(),
            wanted: u64::MAX.into(),
            lock: Mutex::new(()),
            wake: Condvar::new(),
        }
    }
}

impl Signal {
    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    pub fn advance(&self) {
        self.advance_by(1);
    }

    pub fn advance_by(&self, steps: u64) {
        if self.count.fetch_add(steps, SeqCst) + steps >= self.wanted.load(SeqCst) {
            let _guard = self.lock.lock();
            self.wanted.store(u64::MAX, SeqCst);
            self.wake.notify_all();
        }
    }

    pub fn wait_for(&self, count: u64) {
        self.wait_until(count, None);
    }

    /// May return at the deadline, without the count.
    pub fn wait_until(&self, count: u64, deadline: Option<Instant>) {
        if self.count() >= count {
            return;
        }
        let start = Instant::now();
        while start.elapsed() < SPIN {
            // Yielding, unlike pausing, gives the core to any thread that has real work.
            std::thread::yield_now();
            if self.count() >= count {
                return;
            }
        }
        let mut guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            self.wanted.fetch_min(count, SeqCst);
            if self.count() >= count {
                return;
            }
            guard = match deadline.map(|it| it.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => return,
                Some(left) => {
                    self.wake.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0
                }
                None => self.wake.wait(guard).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }
}
