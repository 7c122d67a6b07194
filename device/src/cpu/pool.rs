//! Helper threads that join whichever queue has work to share.

use super::job::{Claims, Job, Start, Work};
use super::kernel::{STACK_BYTES, signals};
use super::placement::Placement;
use super::signal::Signal;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Once};

/// The caller of [`Pool::spread`] is worker 0, so work goes on even if every helper is stuck.
pub struct Pool {
    workers: u32,
    shared: Arc<Shared>,
    started: Once,
}

struct Shared {
    placement: Placement,
    jobs: Mutex<SmallVec<[Arc<Job>; 2]>>,
    posted: Signal,
}

impl Pool {
    pub fn new(workers: u32) -> Self {
        let (placement, (jobs, posted)) = (Placement::new(workers), Default::default());
        Self { workers, shared: Arc::new(Shared { placement, jobs, posted }), started: Once::new() }
    }

    pub fn workers(&self) -> u32 {
        self.workers
    }

    /// The others do the share of a helper that gets no thread.
    fn start(&self) {
        self.started.call_once(|| {
            for worker in 1..self.workers {
                let shared = self.shared.clone();
                let _ = spawn("anywarp-worker", move || shared.help(worker));
            }
        });
    }

    /// Calls `work` on ranges that cover `0..items`, and waits for all. It gets the worker's number,
    /// below [`Pool::workers`], and must not panic.
    pub fn spread(&self, items: u64, start: Start, work: &(dyn Fn(u32, Range<u64>) + Sync)) {
        let each = |worker, claims: Claims<'_>| claims.for_each(|range| work(worker, range));
        self.spread_claims(0..items, start, &each);
    }

    /// The same for `work` that claims each range itself, and so may hold several at once.
    pub fn spread_claims(&self, items: Range<u64>, start: Start, work: &Work<'_>) {
        if items.end - items.start <= 1 || self.workers == 1 {
            return work(0, &mut std::iter::once(items));
        }
        self.start();
        // SAFETY: this call waits for the job.
        let job = Arc::new(unsafe { Job::new(items, start, self.workers, work) });
        self.shared.placement.note(0);
        self.shared.jobs.lock().push(job.clone());
        self.shared.posted.advance();
        job.join(0);
        self.shared.jobs.lock().retain(|other| !Arc::ptr_eq(other, &job));
        job.wait();
    }
}

impl Shared {
    fn help(&self, worker: u32) {
        let mut last_move = None;
        loop {
            self.placement.avoid_others(worker, &mut last_move);
            let seen = self.posted.count();
            // A job that this worker has left has nothing more to claim, so one look serves.
            let jobs = self.jobs.lock().clone();
            jobs.into_iter().for_each(|job| job.join(worker));
            self.posted.wait_for(seen + 1);
        }
    }
}

/// Starts a thread that can run kernels.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let body = move || {
        anywarp_interop::float_mode::reset();
        super::affinity::unbind();
        signals::block_the_programs();
        // Whoever waits for this thread's work would otherwise wait for ever.
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err() {
            std::process::abort();
        }
    };
    thread.spawn(body).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    #[test]
    fn every_item_is_done_once() {
        let pool = Pool::new(3);
        let each = |items| {
            [Start::InOrder, Start::OneByOne, Start::AtHome { least: 5 }]
                .map(|start| (items, start))
        };
        for (items, start) in [0, 1, 2, 3, 47, 1000].into_iter().flat_map(each) {
            let counts: Vec<_> = (0..items).map(|_| AtomicU64::new(0)).collect();
            pool.spread(items, start, &|worker, range| {
                range.for_each(|item| {
                    counts[item as usize].fetch_add(1 + u64::from(worker >= 3), Relaxed);
                })
            });
            assert!(counts.iter().all(|count| count.load(Relaxed) == 1), "{items} items");
        }
    }

    #[test]
    fn as_many_items_as_workers_run_together() {
        let barrier = std::sync::Barrier::new(4);
        let leaders = AtomicU64::new(0);
        for start in [Start::InOrder, Start::AtHome { least: 5 }] {
            Pool::new(4).spread(4, start, &|_, _| {
                leaders.fetch_add(barrier.wait().is_leader().into(), Relaxed);
            });
        }
        assert_eq!(leaders.into_inner(), 2);
    }
}
