//! A long transform as many short ones, which fit in the cache and which workers can share.
//!
//! The line is a matrix of `rows` x `columns`. Each column is transformed, multiplied by
//! W^(row · column) and stored as a row. Each column of that matrix is then transformed where it lies,
//! and the result is in order. For 2 x 3:
//!
//! ```text
//! x0 x1 x2      DFT(x0 x3) · (1, 1)        X0 X1
//! x3 x4 x5  ->  DFT(x1 x4) · (1, W)    ->  X2 X3
//!               DFT(x2 x5) · (1, W²)       X4 X5
//! ```

use super::block::{self, Strided};
use super::room::Rooms;
use super::{Real, line, with_widest_vectors};
use crate::roots::Roots;
use anywarp_core::Site;
use num_complex::Complex;
use rustfft::{Fft, FftPlanner};
use std::sync::Arc;

/// From this length a line's parts are worth waking other workers for.
const SHARED_LENGTH: usize = 1 << 15;
/// From this length a line outgrows the cache, and is faster in parts even on one worker.
const UNCACHED_LENGTH: usize = 1 << 19;

const FEWEST_ROWS: usize = 32;

/// A column's twiddle factors are the products of one for each run of this many, and one for each
/// place in a run.
const RUN: usize = 32;

fn rows(length: usize) -> Option<usize> {
    (FEWEST_ROWS..=length.isqrt()).rev().find(|&rows| length.is_multiple_of(rows))
}

/// While a line is in the cache, its parts cost about twice as much as the whole.
pub fn is_worthwhile(length: usize, lines: usize, workers: u32) -> bool {
    let shortest = match workers as usize / lines {
        0 | 1 => UNCACHED_LENGTH,
        2 => UNCACHED_LENGTH / 2,
        _ => SHARED_LENGTH,
    };
    length >= shortest && rows(length).is_some()
}

pub struct FourStep<T: Real> {
    first: Arc<dyn Fft<T>>,
    second: Arc<dyn Fft<T>>,
    roots: Roots,
    rooms: Rooms,
}

impl<T: Real> FourStep<T> {
    pub fn new(planner: &mut FftPlanner<T>, length: usize, is_inverse: bool) -> Self {
        let rows = rows(length).expect("it is worthwhile");
        let [first, second] = [rows, length / rows].map(|it| line::plan(planner, it, is_inverse));
        Self { first, second, roots: Roots::new(length, is_inverse), rooms: Rooms::default() }
    }

    /// # Safety
    /// The three are valid lines. The first two may be the same, and only then is the third used.
    pub unsafe fn run(&self, from: u64, to: u64, work: u64, site: Site) {
        let bytes = size_of::<Complex<T>>() as i64;
        let [rows, columns] = [&self.first, &self.second].map(|fft| fft.len());
        let columns_of = |start, width: usize| Strided {
            start,
            line_step: bytes,
            element_step: width as i64 * bytes,
        };
        let between = if from == to { work } else { to };
        let as_rows =
            Strided { start: between, line_step: rows as i64 * bytes, element_step: bytes };
        // SAFETY: the caller's promise.
        unsafe {
            let twiddle = |column, numbers: &mut [_]| self.twiddle(column, numbers);
            self.each_column(
                &*self.first,
                columns,
                [columns_of(from, columns), as_rows],
                site,
                twiddle,
            );
            self.each_column(
                &*self.second,
                rows,
                [between, to].map(|it| columns_of(it, rows)),
                site,
                |_, _| {},
            );
        }
    }

    fn twiddle(&self, column: usize, numbers: &mut [Complex<T>]) {
        let factor = |row: usize| T::nearest(self.roots.get(row * column));
        let in_run: [_; RUN] = std::array::from_fn(factor);
        with_widest_vectors(
            #[inline(always)]
            || {
                for (index, run) in numbers.chunks_mut(RUN).enumerate() {
                    let of_run = factor(index * RUN);
                    run.iter_mut().zip(in_run).for_each(|(it, own)| *it = *it * (own * of_run));
                }
            },
        );
    }

    /// Transforms `count` lines, and gives each to `finish` with its number before it is stored.
    ///
    /// # Safety
    /// The two sides are valid memory, and the same or apart.
    unsafe fn each_column(
        &self,
        fft: &dyn Fft<T>,
        count: usize,
        sides: [Strided; 2],
        site: Site,
        finish: impl Fn(usize, &mut [Complex<T>]) + Sync,
    ) {
        let (length, [width, pitch]) = (fft.len(), block::dimensions::<T>(fft.len()));
        (site.spread)(count.div_ceil(width) as u64, &|_, groups| {
            self.rooms.lend(width * pitch + fft.get_inplace_scratch_len(), |room| {
                let (block, scratch) = room.split_at_mut(width * pitch);
                for first in groups.map(|group| group as usize * width) {
                    let lines = width.min(count - first);
                    let [from, to] =
                        sides.map(|it| Strided { start: it.at::<u8>(first, 0) as u64, ..it });
                    // SAFETY: the caller's promise, and each group belongs to one worker.
                    unsafe {
                        block::copy::<Complex<T>>(
                            from,
                            Strided::rows::<Complex<T>, _>(block, pitch),
                            [lines, length],
                        )
                    };
                    for (index, row) in block.chunks_mut(pitch).take(lines).enumerate() {
                        fft.process_with_scratch(&mut row[..length], scratch);
                        finish(first + index, &mut row[..length]);
                    }
                    // SAFETY: as above.
                    unsafe {
                        block::copy::<Complex<T>>(
                            Strided::rows::<Complex<T>, _>(block, pitch),
                            to,
                            [lines, length],
                        )
                    };
                }
            });
        });
    }
}
