//! Helper threads that join whichever queue has work to share.

use super::kernel::{STACK_BYTES, signals};
use super::signal::Signal;
use parking_lot::Mutex;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};

pub type Claims<'a> = &'a mut dyn Iterator<Item = Range<u64>>;

type Work<'a> = dyn Fn(u32, Claims<'_>) + Sync + 'a;

/// The caller of [`Pool::spread`] is worker 0, so work goes on even if every helper is stuck.
pub struct Pool {
    workers: u32,
    shared: Arc<Shared>,
    started: Once,
}

#[derive(Default)]
struct Shared {
    jobs: Mutex<Vec<Arc<Job>>>,
    posted: Signal,
}

struct Job {
    /// Valid until every item is counted in `done`.
    work: *const Work<'static>,
    items: u64,
    workers: u64,
    next: AtomicU64,
    done: AtomicU64,
    finished: Signal,
}

// SAFETY: `work` is `Sync`, and is only called while its owner waits.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Pool {
    pub fn new(workers: u32) -> Self {
        Self { workers, shared: Arc::default(), started: Once::new() }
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

    /// Calls `work` on ranges that cover `0..items`, begun in increasing order, and waits for all.
    /// It gets the worker's number, below [`Pool::workers`], and must not panic.
    pub fn spread(&self, items: u64, work: &(dyn Fn(u32, Range<u64>) + Sync)) {
        self.spread_claims(items, &|worker, claims| claims.for_each(|range| work(worker, range)));
    }

    /// The same for `work` that claims each range itself, and so may hold several at once.
    pub fn spread_claims(&self, items: u64, work: &Work<'_>) {
        if items <= 1 || self.workers == 1 {
            return work(0, &mut std::iter::once(0..items));
        }
        self.start();
        let job = Arc::new(Job {
            // SAFETY: only the lifetime changes, and this call outlasts every use.
            work: unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) },
            items,
            workers: self.workers.into(),
            next: 0.into(),
            done: 0.into(),
            finished: Signal::default(),
        });
        self.shared.jobs.lock().push(job.clone());
        self.shared.posted.advance();
        job.join(0);
        self.shared.jobs.lock().retain(|other| !Arc::ptr_eq(other, &job));
        job.finished.wait_for(1);
    }
}

impl Shared {
    fn help(&self, worker: u32) {
        loop {
            let seen = self.posted.count();
            let open = |job: &&Arc<Job>| job.next.load(Relaxed) < job.items;
            let job = self.jobs.lock().iter().find(open).cloned();
            match job {
                Some(job) => job.join(worker),
                None => self.posted.wait_for(seen + 1),
            }
        }
    }
}

impl Job {
    fn join(&self, worker: u32) {
        let mut done = 0;
        while let Some(first) = self.claim() {
            let claims = std::iter::once(first).chain(std::iter::from_fn(|| self.claim()));
            let mut counted = claims.inspect(|range| done += range.end - range.start).peekable();
            // It counts even if `work` gives up before taking it.
            counted.peek();
            // SAFETY: the first items are not yet counted as done, so the owner still waits.
            unsafe { (*self.work)(worker, &mut counted) };
        }
        let order = std::sync::atomic::Ordering::AcqRel;
        if done != 0 && self.done.fetch_add(done, order) + done == self.items {
            self.finished.advance();
        }
    }

    /// Chunks shrink as the work runs out, so that uneven items still end together.
    fn claim(&self) -> Option<Range<u64>> {
        let end = |start: u64| {
            let size = ((self.items - start) / 2).min(self.items / 8) / self.workers;
            start + size.max(1)
        };
        let step = |start| (start < self.items).then(|| end(start));
        self.next.fetch_update(Relaxed, Relaxed, step).ok().map(|start| start..end(start))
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

    #[test]
    fn every_item_is_done_once() {
        let pool = Pool::new(3);
        for items in [0, 1, 2, 3, 47, 1000] {
            let counts: Vec<_> = (0..items).map(|_| AtomicU64::new(0)).collect();
            pool.spread(items, &|worker, range| {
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
        Pool::new(4).spread(4, &|_, _| {
            leaders.fetch_add(barrier.wait().is_leader().into(), Relaxed);
        });
        assert_eq!(leaders.into_inner(), 1);
    }
}
