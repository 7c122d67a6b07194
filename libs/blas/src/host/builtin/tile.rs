//! The inner loop: a panel a few vectors wide by a strip of a few lines, with the sums in registers.

use super::ahead::{Ahead, CACHE_LINE, prefetch};
use super::arithmetic::Arithmetic;
use super::simd::Simd;

/// The longest line of a strip.
pub const STRIP_BYTES: usize = 2048;
/// Its lines then fall into different sets of the cache.
pub const STRIP_PITCH: usize = STRIP_BYTES + CACHE_LINE;
/// The words for each step of [`Ahead`].
pub const STEP: usize = 4;

/// `sums[line, lane]` gets the sum over the words of `strip[line, word] * panel[word, lane]`.
pub struct Tile {
    pub panel: *const u8,
    pub panel_pitch: usize,
    pub strip: *const u8,
    pub words: usize,
    pub sums: *mut u8,
    pub sums_pitch: usize,
    /// Whether to add to what the sums hold.
    pub adds: bool,
    /// What [`Arithmetic::FLIP`] adds to each lane.
    pub excess: *const u8,
    /// Where the totals go instead, if they are to be rounded.
    pub halves: Option<Halves>,
}

#[derive(Clone, Copy)]
pub struct Halves {
    pub start: *mut u8,
    pub pitch: usize,
    pub is_bf16: bool,
}

pub unsafe fn multiply<A: Arithmetic, const WIDTH: usize, const HEIGHT: usize>(
    tile: &Tile,
    ahead: &mut Ahead,
) {
    A::enter(
        #[inline(always)]
        move || {
            let Tile {
                mut panel,
                panel_pitch,
                mut strip,
                words,
                sums,
                sums_pitch,
                adds,
                excess,
                ..
            } = *tile;
            let sum_at = |line: usize, i: usize| sums.add(line * sums_pitch + i * A::Vector::BYTES);
            let mut totals = [[A::Vector::zero(); WIDTH]; HEIGHT];
            for line in 0..HEIGHT {
                for i in 0..WIDTH {
                    if i * A::Vector::BYTES % CACHE_LINE == 0 {
                        prefetch(match tile.halves {
                            Some(to) if !adds => {
                                to.start.add(line * to.pitch + i * A::Vector::BYTES / 2)
                            }
                            _ => sum_at(line, i),
                        });
                    }
                    if A::FLIP != 0 {
                        let excess = Simd::load(excess.add(i * A::Vector::BYTES));
                        totals[line][i] = totals[line][i].sub_i32(excess);
                    }
                }
            }
            let mut fetching = *ahead;
            for _ in 0..words / STEP {
                fetching.step();
                for _ in 0..STEP {
                    add_word::<A, WIDTH, HEIGHT>(&mut totals, panel, strip);
                    (panel, strip) = (panel.add(panel_pitch), strip.add(A::WORD));
                }
            }
            for _ in 0..words % STEP {
                add_word::<A, WIDTH, HEIGHT>(&mut totals, panel, strip);
                (panel, strip) = (panel.add(panel_pitch), strip.add(A::WORD));
            }
            *ahead = fetching;
            if adds {
                for line in 0..HEIGHT {
                    for i in 0..WIDTH {
                        totals[line][i] = A::add(totals[line][i], Simd::load(sum_at(line, i)));
                    }
                }
            }
            macro_rules! store {
                ($start:expr, $pitch:expr, $bytes:expr, $convert:expr) => {
                    for line in 0..HEIGHT {
                        for i in 0..WIDTH {
                            let to = $start.add(line * $pitch + i * $bytes);
                            $convert(totals[line][i]).store_some(to, $bytes);
                        }
                    }
                };
            }
            let half = A::Vector::BYTES / 2;
            match tile.halves.filter(|_| A::HAS_SINGLES) {
                Some(to) if to.is_bf16 => store!(to.start, to.pitch, half, A::to_bf16),
                Some(to) => store!(to.start, to.pitch, half, Simd::f32_to_f16),
                None => store!(sums, sums_pitch, A::Vector::BYTES, std::convert::identity),
            }
        },
    )
}

#[inline(always)]
unsafe fn add_word<A: Arithmetic, const WIDTH: usize, const HEIGHT: usize>(
    totals: &mut [[A::Vector; WIDTH]; HEIGHT],
    panel: *const u8,
    strip: *const u8,
) {
    let lanes = panel.cast::<[A::Vector; WIDTH]>().read();
    for line in 0..HEIGHT {
        let word = A::splat(strip.add(line * STRIP_PITCH));
        for i in 0..WIDTH {
            totals[line][i] = A::dot(totals[line][i], lanes[i], word);
        }
    }
}
