//! A counter that threads wait on: briefly awake, then asleep.

use parking_lot::{Condvar, Mutex};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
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
        if self.count.fetch_add(1, SeqCst) + 1 >= self.wanted.load(SeqCst) {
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
        let mut guard = self.lock.lock();
        loop {
            self.wanted.fetch_min(count, SeqCst);
            if self.count() >= count {
                return;
            }
            match deadline {
                Some(deadline) if self.wake.wait_until(&mut guard, deadline).timed_out() => return,
                Some(_) => {}
                None => self.wake.wait(&mut guard),
            }
        }
    }
}
