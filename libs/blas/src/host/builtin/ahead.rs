//! Fetches what will be packed next into the cache, a little at a time while the arithmetic runs.

use super::operand::Operand;
use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};

pub const CACHE_LINE: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Ahead {
    next: usize,
    /// The end of the run that `next` is in.
    end: usize,
    run_bytes: usize,
    pitch: usize,
    /// The runs that are left, and the cache lines of a step.
    runs: usize,
    pace: usize,
}

impl Ahead {
    /// Covers the operand in so many steps.
    #[inline]
    pub fn new(operand: Operand, steps: usize) -> Self {
        let ([runs, length], start) = (operand.runs(), operand.start as usize);
        let run_bytes = length * operand.bytes;
        if runs == 0 || length == 0 {
            return Self::default();
        }
        let pace = (runs * (run_bytes / CACHE_LINE + 1)).div_ceil(steps.max(1));
        Self { next: start, end: start + run_bytes, run_bytes, pitch: operand.pitch, runs, pace }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        for _ in 0..self.pace {
            if self.runs == 0 {
                return;
            }
            // SAFETY: a prefetch never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(self.next as _) };
            self.next = (self.next | (CACHE_LINE - 1)) + 1;
            if self.next >= self.end {
                self.end += self.pitch;
                (self.next, self.runs) = (self.end - self.run_bytes, self.runs - 1);
            }
        }
    }
}

#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}
