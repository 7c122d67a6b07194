//! Keeps a launch on one worker while that is quicker than handing a part of it over.
//!
//! Each kernel remembers how long its blocks take. The same kernel may be short in one launch and
//! long in the next, so the figure rises at once and falls slowly, and a launch that was kept alone
//! still watches the clock, and calls for help when it turns out to be long.

use super::job::{Claims, Start, Work};
use super::pool::Pool;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

/// Below this much work, a second worker gains less than the hand-over costs.
const WORTH_SHARING_NANOSECONDS: u64 = 2500;

const LEAST_CHUNK_NANOSECONDS: u64 = 1000;

/// The time of one block, in nanoseconds.
pub struct Pace(AtomicU32);

impl Default for Pace {
    fn default() -> Self {
        Self(Self::SLOWEST.into())
    }
}

impl Pace {
    /// From here, a kernel must be short in a dozen launches before one is kept alone.
    const SLOWEST: u32 = 16 * WORTH_SHARING_NANOSECONDS as u32;

    /// Runs blocks that never wait for each other.
    pub fn spread(&self, pool: &Pool, blocks: u64, work: &Work<'_>) {
        if blocks == 1 || pool.workers() == 1 {
            return work(0, &mut std::iter::once(0..blocks));
        }
        let mut next = 0u64;
        if blocks.saturating_mul(self.0.load(Relaxed).into()) < WORTH_SHARING_NANOSECONDS {
            let start = Instant::now();
            let elapsed = || start.elapsed().as_nanos() as u64;
            let mut growing = std::iter::from_fn(|| {
                let first = next;
                let goes_on =
                    first == 0 || first < blocks && elapsed() < 2 * WORTH_SHARING_NANOSECONDS;
                goes_on.then(|| {
                    next = (4 * first).clamp(1, blocks);
                    first..next
                })
            });
            work(0, &mut growing);
            if next == blocks {
                return self.note(elapsed(), blocks);
            }
        }
        let timed = |worker, claims: Claims<'_>| {
            if worker != 0 {
                return work(worker, claims);
            }
            let (start, mut own) = (Instant::now(), 0);
            work(worker, &mut claims.inspect(|range| own += range.end - range.start));
            self.note(start.elapsed().as_nanos() as u64, own);
        };
        let least = LEAST_CHUNK_NANOSECONDS / u64::from(self.0.load(Relaxed).max(1));
        pool.spread_claims(next..blocks, Start::AtHome { least }, &timed);
    }

    fn note(&self, nanoseconds: u64, blocks: u64) {
        let now = (nanoseconds / blocks.max(1)).min(Self::SLOWEST.into()) as u32;
        self.0.store(now.max(self.0.load(Relaxed) / 4 * 3), Relaxed);
    }
}
