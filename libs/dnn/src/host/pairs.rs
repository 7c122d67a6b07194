//! Two bf16 elements in the place of one f32, for AVX-512's dot product of such pairs.

use anywarp_blas::pairs::{Arithmetic, Brains, Format, Pairs, Simd};
use std::arch::x86_64::__m512i;
use std::cell::Cell;

type Words = Pairs<Brains>;

/// Reads the pairs of one operand, and notes how small their elements are.
pub struct PairReader {
    /// The elements from the first of a pair to the second.
    partner: i64,
    least: Cell<__m512i>,
}

impl PairReader {
    pub fn new(partner: i64) -> Self {
        // SAFETY: any bits make a vector.
        let least = unsafe { std::mem::transmute::<[i8; 64], __m512i>([-1; 64]) };
        Self { partner, least: Cell::new(least) }
    }

    /// # Safety
    /// The processor has BF16.
    pub unsafe fn exponent(&self) -> u32 {
        // SAFETY: the caller's promise.
        unsafe {
            Brains::enter(
                #[inline(always)]
                || Brains::exponent(self.least.get()),
            )
        }
    }

    /// The pairs are `step` elements apart.
    ///
    /// # Safety
    /// The processor has BF16, and there are so many pairs.
    #[target_feature(enable = "avx512f,avx512bw,bmi2")]
    pub unsafe fn read(&self, first: *const u16, step: i64, to: &mut [u32]) {
        let (partner, step, mut least) = (self.partner as isize, step as isize, self.least.get());
        for (at, to) in (0..).step_by(Words::LANES).zip(to.chunks_mut(Words::LANES)) {
            // SAFETY: the caller's promise.
            unsafe {
                let (from, count) = (first.offset(at * step), to.len());
                let words = match (step, partner) {
                    (2, 1) => Words::read_along(from.cast(), Some(2 * count)),
                    (1, 0..) => {
                        Words::read_across(from.cast(), 2 * partner as usize, Some([count, 2]))
                    }
                    _ => {
                        for (i, to) in (0..).zip(&mut *to) {
                            let from = from.offset(i * step);
                            *to = u32::from(*from) | u32::from(*from.offset(partner)) << 16;
                        }
                        Simd::load_some(to.as_ptr().cast(), size_of_val(to))
                    }
                };
                least = Brains::watch(least, words);
                words.store_some(to.as_mut_ptr().cast(), size_of_val(to));
            }
        }
        self.least.set(least);
    }
}
