//! Copies a part of an operand to scratch space as words, padded with zeros to whole vectors.

use super::arithmetic::Arithmetic;
use super::format::{Format, Vector};
use super::operand::Operand;
use super::simd::{MOST_LANES, Simd, transpose};

#[derive(Clone, Copy)]
pub struct Packed {
    pub start: *mut u8,
    /// The bytes from one row to the next.
    pub pitch: usize,
    /// Whether a row is a line. Otherwise it has one word of each line.
    pub is_along: bool,
    /// See [`Arithmetic::FLIP`].
    pub flip: u32,
}

/// Returns the least [exponent](Arithmetic::exponent). If rows change their direction, their number
/// is padded as well.
pub unsafe fn pack<F: Format>(from: &Operand, to: &Packed) -> u32 {
    let (from, to) = (*from, *to);
    F::Arithmetic::enter(
        #[inline(always)]
        move || {
            let flip =
                if F::Arithmetic::FLIP == 0 { Simd::zero() } else { Simd::splat_32(to.flip) };
            let mut reader = Reader::<F> { from, flip, least: Simd::splat_32(u32::MAX) };
            match (from.is_along, to.is_along) {
                (true, true) => reader.copy::<true>(to),
                (false, false) => reader.copy::<false>(to),
                (true, false) => reader.turn::<true>(to),
                (false, true) => reader.turn::<false>(to),
            }
            F::Arithmetic::exponent(reader.least)
        },
    )
}

/// Sees the operand as rows of vectors: lines if it is stored `ALONG` them, else words.
struct Reader<F: Format> {
    from: Operand,
    flip: Vector<F>,
    least: Vector<F>,
}

impl<F: Format> Reader<F> {
    /// The rows and the vectors of each: first those that are whole, then all.
    #[inline(always)]
    fn counts<const ALONG: bool>(&self) -> [[usize; 2]; 2] {
        let Operand { lines, depth, .. } = self.from;
        let counts = |count: usize, unit: usize| [count / unit, count.div_ceil(unit)];
        match ALONG {
            true => [[lines; 2], counts(depth, F::LANES * F::GROUP)],
            false => [counts(depth, F::GROUP), counts(lines, F::LANES)],
        }
    }

    #[inline(always)]
    unsafe fn read<const ALONG: bool>(&mut self, row: usize, i: usize, whole: bool) -> Vector<F> {
        let Operand { start, pitch, lines, depth, .. } = self.from;
        let words = if ALONG {
            let left = if whole { None } else { Some(depth - i * F::LANES * F::GROUP) };
            F::read_along(start.add(row * pitch + i * F::ALONG_BYTES), left)
        } else {
            let first = row * F::GROUP;
            let left = if whole { None } else { Some([lines - i * F::LANES, depth - first]) };
            F::read_across(start.add(first * pitch + i * F::ACROSS_BYTES), pitch, left)
        };
        self.least = F::Arithmetic::watch(self.least, words);
        words.xor(self.flip)
    }

    #[inline(always)]
    unsafe fn copy<const ALONG: bool>(&mut self, to: Packed) {
        let [[whole_rows, rows], [whole, vectors]] = self.counts::<ALONG>();
        for row in 0..rows {
            let (to, whole) =
                (to.start.add(row * to.pitch), if row < whole_rows { whole } else { 0 });
            for i in 0..whole {
                self.read::<ALONG>(row, i, true).store(to.add(i * Vector::<F>::BYTES));
            }
            for i in whole..vectors {
                self.read::<ALONG>(row, i, false).store(to.add(i * Vector::<F>::BYTES));
            }
        }
    }

    #[inline(always)]
    unsafe fn turn<const ALONG: bool>(&mut self, to: Packed) {
        let [[whole_rows, rows], [whole, vectors]] = self.counts::<ALONG>();
        let write = |first: usize, i: usize| {
            to.start.add(i * F::LANES * to.pitch + first * F::Arithmetic::WORD)
        };
        for first in (0..rows).step_by(F::LANES) {
            let whole = if first + F::LANES <= whole_rows { whole } else { 0 };
            for i in 0..whole {
                let mut square = [Simd::zero(); MOST_LANES];
                for row in 0..F::LANES {
                    square[row] = self.read::<ALONG>(first + row, i, true);
                }
                Self::write_turned(square, write(first, i), to.pitch);
            }
            for i in whole..vectors {
                let mut square = [Simd::zero(); MOST_LANES];
                for row in 0..F::LANES.min(rows - first) {
                    square[row] = self.read::<ALONG>(first + row, i, false);
                }
                Self::write_turned(square, write(first, i), to.pitch);
            }
        }
    }

    #[inline(always)]
    unsafe fn write_turned(mut square: [Vector<F>; MOST_LANES], to: *mut u8, pitch: usize) {
        transpose(&mut square, F::Arithmetic::WORD);
        for row in 0..F::LANES {
            square[row].store(to.add(row * pitch));
        }
    }
}
