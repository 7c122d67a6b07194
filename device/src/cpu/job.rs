//! A range of items that workers claim in chunks.

use super::signal::Signal;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub type Claims<'a> = &'a mut dyn Iterator<Item = Range<u64>>;

pub type Work<'a> = dyn Fn(u32, Claims<'_>) + Sync + 'a;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// Items begin in increasing order, so one may wait for an earlier one.
    InOrder,
    /// The same for items that do wait for those before them, which a chunk would hold up.
    OneByOne,
    /// Each worker begins with a share of its own, and then helps with the others. Jobs that follow
    /// each other over the same memory find it in that worker's cache.
    AtHome {
        /// A chunk of fewer items is not worth its claim.
        least: u64,
    },
}

pub struct Job {
    /// Valid until every item is counted in `done`.
    work: *const Work<'static>,
    items: u64,
    /// By how much the chunks are divided: at least the workers that begin in each share.
    claimers: u64,
    shares: SmallVec<[Share; 2]>,
    done: Signal,
}

// SAFETY: `work` is `Sync`, and is only called while its owner waits.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

/// The gaps give it a cache line to itself, where an aligned allocation would be slow.
#[repr(C)]
struct Share {
    _before: [u64; 7],
    next: AtomicU64,
    end: u64,
    least_chunk: u64,
    largest_chunk: u64,
    _after: [u64; 7],
}

impl Job {
    /// # Safety
    /// The caller returns from [`Self::wait`] while `work` is still valid.
    pub unsafe fn new(items: Range<u64>, start: Start, workers: u32, work: &Work<'_>) -> Self {
        let (count, workers) = (items.end - items.start, u64::from(workers));
        let (shares, claimers, least) = match start {
            Start::InOrder => (1, workers, 1),
            Start::OneByOne => (1, count, 1),
            Start::AtHome { least } => {
                (workers.min(count), 1, least.min(count / workers / 2).max(1))
            }
        };
        let bound = |at: u64| items.start + count / shares * at + at.min(count % shares);
        let share = |at| Share {
            _before: [0; 7],
            next: bound(at).into(),
            end: bound(at + 1),
            least_chunk: least,
            largest_chunk: count / shares / 8,
            _after: [0; 7],
        };
        Self {
            // SAFETY: only the lifetime changes, and the caller vouches for that.
            work: unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) },
            items: count,
            claimers,
            shares: (0..shares).map(share).collect(),
            done: Signal::default(),
        }
    }

    /// Works until nothing is left to claim.
    pub fn join(&self, worker: u32) {
        let (earlier, later) = self.shares.split_at(worker as usize % self.shares.len());
        let chunks = |share| std::iter::from_fn(move || Share::claim(share, self.claimers));
        let mut done = 0;
        let claims = later.iter().chain(earlier).flat_map(chunks);
        let mut claims = claims.inspect(|range| done += range.end - range.start).peekable();
        while claims.peek().is_some() {
            let mut own = claims.next().into_iter().chain(&mut claims);
            // SAFETY: the first items are not yet counted as done, so the owner still waits.
            unsafe { (*self.work)(worker, &mut own) };
        }
        if done != 0 {
            self.done.advance_by(done);
        }
    }

    pub fn wait(&self) {
        self.done.wait_for(self.items);
    }
}

impl Share {
    /// Chunks shrink as the work runs out, so that uneven items still end together.
    fn claim(&self, claimers: u64) -> Option<Range<u64>> {
        let end = |start: u64| {
            let size = ((self.end - start) / 2).min(self.largest_chunk) / claimers;
            self.end.min(start + size.max(self.least_chunk))
        };
        let step = |start| (start < self.end).then(|| end(start));
        self.next.fetch_update(Relaxed, Relaxed, step).ok().map(|start| start..end(start))
    }
}
