//! The inner loops of a thin product. They read the large operand where it is, and only once.

use super::ahead::prefetch;
use super::arithmetic::Arithmetic;
use super::format::{Format, Vector};
use super::operand::Operand;
use super::simd::{MOST_LANES, Simd, Square, fold};

/// The runs of the large operand that are read side by side.
const RUNS: usize = 4;

/// Adds the product of each line of `large` with each packed line to `sums[packed line, large line]`.
/// The loops return the least [exponent](Arithmetic::exponent) of `large`.
#[derive(Clone, Copy)]
pub struct Streams {
    pub large: Operand,
    pub small: *const u8,
    pub small_pitch: usize,
    pub sums: *mut u8,
    pub sums_pitch: usize,
}

/// Notes and flips the words of the large operand, as packing would.
struct Watcher<F: Format>(Vector<F>);

impl<F: Format> Watcher<F> {
    #[inline(always)]
    unsafe fn admit(&mut self, words: Vector<F>) -> Vector<F> {
        self.0 = F::Arithmetic::watch(self.0, words);
        words.xor(Simd::splat_32(F::Arithmetic::FLIP))
    }
}

/// For a large operand that is stored along its lines. Vectors lie along `k`, and are folded.
pub unsafe fn along<F: Format, const COUNT: usize>(streams: &Streams) -> u32 {
    let Streams { large, small, small_pitch, sums, sums_pitch } = *streams;
    F::Arithmetic::enter(
        #[inline(always)]
        move || {
            let (mut watcher, unit) = (Watcher::<F>(Simd::splat_32(u32::MAX)), F::LANES * F::GROUP);
            let mut squares: [Square<Vector<F>>; COUNT] = [[Simd::zero(); MOST_LANES]; COUNT];
            for first in (0..large.lines).step_by(F::LANES) {
                for lane in (0..F::LANES.min(large.lines - first)).step_by(RUNS) {
                    let mut runs = [large.start; RUNS];
                    for run in 0..RUNS {
                        let line = (first + lane + run).min(large.lines - 1);
                        runs[run] = large.start.add(line * large.pitch);
                    }
                    let mut totals = [[Simd::zero(); RUNS]; COUNT];
                    macro_rules! add_vector {
                        ($i:expr, $left:expr) => {
                            let mut words = [Simd::zero(); RUNS];
                            for run in 0..RUNS {
                                let from = runs[run].add($i * F::ALONG_BYTES);
                                prefetch(from.wrapping_add(RUNS * large.pitch));
                                words[run] = watcher.admit(F::read_along(from, $left));
                            }
                            for line in 0..COUNT {
                                let at = line * small_pitch + $i * Vector::<F>::BYTES;
                                let other = Simd::load(small.add(at));
                                for run in 0..RUNS {
                                    let total = &mut totals[line][run];
                                    *total = F::Arithmetic::dot(*total, other, words[run]);
                                }
                            }
                        };
                    }
                    for i in 0..large.depth / unit {
                        add_vector!(i, None);
                    }
                    if large.depth % unit != 0 {
                        add_vector!(large.depth / unit, Some(large.depth % unit));
                    }
                    for line in 0..COUNT {
                        for run in 0..RUNS {
                            squares[line][lane + run] = totals[line][run];
                        }
                    }
                }
                for (line, &square) in squares.iter().enumerate() {
                    let to = sums.add(line * sums_pitch + first * F::Arithmetic::WORD);
                    let total = fold(square, F::Arithmetic::WORD, F::Arithmetic::add);
                    F::Arithmetic::add(Simd::load(to), total).store(to);
                }
            }
            F::Arithmetic::exponent(watcher.0)
        },
    )
}

/// For a large operand that is stored across its lines. Each few words update all the sums.
pub unsafe fn across<F: Format, const COUNT: usize>(streams: &Streams) -> u32 {
    let Streams { large, small, small_pitch, sums, sums_pitch } = *streams;
    F::Arithmetic::enter(
        #[inline(always)]
        move || {
            let (mut watcher, unit) = (Watcher::<F>(Simd::splat_32(u32::MAX)), RUNS * F::GROUP);
            for first in (0..large.depth).step_by(unit) {
                let (start, left) = (large.start.add(first * large.pitch), large.depth - first);
                let mut others = [[Simd::zero(); RUNS]; COUNT];
                for line in 0..COUNT {
                    for run in 0..RUNS {
                        let word = (first / F::GROUP + run) * F::Arithmetic::WORD;
                        if run * F::GROUP < left {
                            others[line][run] =
                                F::Arithmetic::splat(small.add(line * small_pitch + word));
                        }
                    }
                }
                macro_rules! add_vector {
                    ($i:expr, |$run:ident| $left:expr) => {
                        let mut words = [Simd::zero(); RUNS];
                        for $run in 0..RUNS {
                            let at = $run * F::GROUP * large.pitch + $i * F::ACROSS_BYTES;
                            let from = start.wrapping_add(at);
                            for row in 0..F::GROUP {
                                prefetch(from.wrapping_add((unit + row) * large.pitch));
                            }
                            words[$run] = watcher.admit(F::read_across(from, large.pitch, $left));
                        }
                        for line in 0..COUNT {
                            let mut total = Simd::zero();
                            for run in 0..RUNS {
                                total = F::Arithmetic::dot(total, others[line][run], words[run]);
                            }
                            let to = sums.add(line * sums_pitch + $i * Vector::<F>::BYTES);
                            F::Arithmetic::add(Simd::load(to), total).store(to);
                        }
                    };
                }
                let whole = if left >= unit { large.lines / F::LANES } else { 0 };
                for i in 0..whole {
                    add_vector!(i, |run| None);
                }
                for i in whole..large.lines.div_ceil(F::LANES) {
                    let lines = large.lines - i * F::LANES;
                    add_vector!(i, |run| Some([lines, left.saturating_sub(run * F::GROUP)]));
                }
            }
            F::Arithmetic::exponent(watcher.0)
        },
    )
}
