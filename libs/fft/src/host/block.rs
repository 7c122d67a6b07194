//! A few lines that a thread has gathered from memory, where they are not contiguous.

use super::Real;
use num_complex::Complex;
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

/// Neighbouring lines share cache lines, so this many bytes of them go together.
const WIDTH_BYTES: usize = 128;

/// Unless single lines are longer, a block stays within the second-level cache.
const BLOCK_BYTES: usize = 512 << 10;

/// How many elements ahead a line is fetched. The processor follows no stride across pages.
const LOOKAHEAD: i64 = 16;

/// How many lines of `length` complex numbers a block has, and the numbers from one to the next.
pub fn dimensions<T: Real>(length: usize) -> [usize; 2] {
    let bytes = size_of::<Complex<T>>();
    // An odd count of cache lines keeps the rows from competing for one set of the cache.
    let pitch = ((length * bytes).div_ceil(64) | 1) * 64;
    [(BLOCK_BYTES / pitch).clamp(1, WIDTH_BYTES / bytes), pitch / bytes]
}

/// Lines in memory. Distances are in bytes.
#[derive(Clone, Copy)]
pub struct Strided {
    pub start: u64,
    pub line_step: i64,
    pub element_step: i64,
}

impl Strided {
    /// Contiguous lines of `E`, which start `pitch` numbers of the block apart.
    pub fn rows<E, T>(block: &mut [T], pitch: usize) -> Self {
        let (line_step, element_step) = ((pitch * size_of::<T>()) as i64, size_of::<E>() as i64);
        Self { start: block.as_mut_ptr() as u64, line_step, element_step }
    }

    pub fn at<E>(self, line: usize, element: usize) -> *mut E {
        let offset = self.line_step * line as i64 + self.element_step * element as i64;
        self.start.wrapping_add_signed(offset) as *mut E
    }

    fn is_crosswise(self) -> bool {
        self.line_step < self.element_step
    }

    #[inline(always)]
    fn fetch_ahead(self, lines: usize, element: usize) {
        for line in [0, lines / 2, lines - 1] {
            let ahead = self
                .at::<i8>(line, element)
                .wrapping_offset((LOOKAHEAD * self.element_step) as isize);
            // SAFETY: a prefetch takes any address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(ahead) };
        }
    }
}

/// # Safety
/// Both sides are valid memory of `E`s, and do not overlap.
pub unsafe fn copy<E: Copy>(from: Strided, to: Strided, [lines, length]: [usize; 2]) {
    // SAFETY: the caller's promise.
    let copy = |line, element| unsafe { *to.at::<E>(line, element) = *from.at(line, element) };
    match [from, to].into_iter().find(|side| side.is_crosswise()).filter(|_| lines > 1) {
        Some(far) => (0..length).for_each(|element| {
            far.fetch_ahead(lines, element);
            (0..lines).for_each(|line| copy(line, element));
        }),
        None if [from.element_step, to.element_step] == [size_of::<E>() as i64; 2] => {
            // SAFETY: the caller's promise.
            (0..lines).for_each(|line| unsafe {
                to.at::<E>(line, 0).copy_from_nonoverlapping(from.at(line, 0), length)
            });
        }
        None => (0..lines).for_each(|line| (0..length).for_each(|element| copy(line, element))),
    }
}
