//! One block of a result, as a thread computes it.

use super::ahead::{CACHE_LINE, prefetch};
use super::finish::{Finish, Output, Sums};
use super::kernels::Kernels;
use super::operand::Operand;
use super::pack::Packed;

pub struct Task<'a> {
    pub kernels: &'static Kernels,
    /// The operand whose lines lie side by side in a row of sums, and the one with a line for each row.
    pub wide: Operand,
    pub tall: Operand,
    /// The most elements of a line that are packed at a time.
    pub depth: usize,
    /// Whether `wide` is B, so that a row of sums is a row of the result and not a column.
    pub is_turned: bool,
    /// The first lines of `wide` and `tall` among all of their operands'.
    pub origin: [usize; 2],
    pub output: &'a Output,
    pub finish: Finish,
    /// Those of a result, if tiles can write it: it is a sum as it is, or rounded to 16 bits.
    pub direct_bytes: Option<usize>,
}

/// Some sums were flushed to zero. So many lines of the tall operand were finished before that.
pub struct Flushed(pub usize);

/// Scratch space that a thread keeps.
pub struct Room(Vec<CacheLine>);

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is reached through pointers")] [u8; CACHE_LINE]);

impl Room {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Parts of so many bytes, each at the start of a cache line. They hold what was left there.
    #[inline]
    pub fn parts<const N: usize>(&mut self, bytes: [usize; N]) -> [*mut u8; N] {
        let lines = bytes.map(|bytes| bytes.div_ceil(CACHE_LINE));
        if self.0.len() < lines.iter().sum() {
            self.0.resize(lines.iter().sum(), CacheLine([0; CACHE_LINE]));
        }
        let mut next = self.0.as_mut_ptr();
        lines.map(|lines| {
            next = next.wrapping_add(lines);
            next.wrapping_sub(lines).cast()
        })
    }
}

/// The most rows of sums that are turned at once: whole vectors, and whole strips.
pub const MOST_TURNED: usize = 48;
pub const TURNING_BYTES: usize = TURNING_LANES * MOST_TURNED * size_of::<f64>();
const TURNING_LANES: usize = 16;

impl Task<'_> {
    /// The bytes of a row of sums. An odd number of cache lines keeps rows in different sets.
    #[inline]
    pub fn sums_pitch(&self) -> usize {
        ((self.wide.lines * self.kernels.word).div_ceil(CACHE_LINE) | 1) * CACHE_LINE
    }

    /// `sums` is in lines of `wide` and `tall`. A turned task needs [`TURNING_BYTES`] of `room`.
    #[inline]
    pub unsafe fn store(&self, sums: Sums, room: *mut u8) {
        let place = [self.origin[0] + sums.place[0], self.origin[1] + sums.place[1]];
        match self.is_turned {
            true => self.store_turned(Sums { place, ..sums }, room),
            false => (self.finish)(self.output, &Sums { place, ..sums }),
        }
    }

    /// Where a tile's results start and their pitch, if a tile can write them by itself.
    #[inline]
    pub fn results(&self, [lane, line]: [usize; 2]) -> Option<(*mut u8, usize)> {
        let (Output { d, .. }, bytes) = (self.output, self.direct_bytes?);
        let offset = self.origin[0] + lane + (self.origin[1] + line) * d.leading;
        Some(((d.address as usize + offset * bytes) as _, d.leading * bytes))
    }

    unsafe fn store_turned(&self, sums @ Sums { place, .. }: Sums, room: *mut u8) {
        let (bytes, [lines, depth]) = (self.kernels.word, sums.shape);
        let all =
            Operand { start: sums.start, bytes, pitch: sums.pitch, is_along: false, lines, depth };
        let to = Packed { start: room, pitch: MOST_TURNED * bytes, is_along: true, flip: 0 };
        for first in (0..lines).step_by(TURNING_LANES) {
            let some = all.lines(first, TURNING_LANES);
            (self.kernels.pack_sums)(&some, &to);
            let (place, shape) = ([place[1], place[0] + first], [depth, some.lines]);
            (self.finish)(self.output, &Sums { start: room, pitch: to.pitch, place, shape });
        }
    }

    /// Fetches the elements that [`Self::store`] will write, for a task that is not turned.
    #[inline]
    pub fn expect(&self, place: [usize; 2], shape: [usize; 2]) {
        let d = self.output.d.part(self.origin[0] + place[0], self.origin[1] + place[1], shape);
        let bytes = d.element.bytes();
        for column in 0..shape[1] {
            let start = d.address as usize + column * d.leading * bytes;
            (start..start + shape[0] * bytes).step_by(CACHE_LINE).for_each(|it| prefetch(it as _));
        }
    }
}
