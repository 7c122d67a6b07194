//! A slice of the wide operand, packed for the tiles.

use super::ahead::Ahead;
use super::arithmetic::NO_EXPONENT;
use super::kernels::Kernels;
use super::operand::Operand;
use super::pack::Packed;
use super::tile::{STRIP_PITCH, Tile};

/// The words that are packed into all panels at a time, so that memory is read in order.
const SLAB: usize = 16;

pub struct Panels {
    pub kernels: &'static Kernels,
    pub start: *mut u8,
    pub count: usize,
    /// The lanes of a panel, its bytes, and the bytes of one of its rows.
    pub width: usize,
    pub bytes: usize,
    pub pitch: usize,
    /// Two rows of sums, of which the first is [`Tile::excess`], and a row of zeros.
    pub excess: *mut u8,
}

impl Panels {
    /// For slices of at most so many words. They have no memory yet.
    #[inline]
    pub fn new(kernels: &'static Kernels, lines: usize, words: usize) -> Self {
        let width = kernels.width().min(kernels.padded(lines));
        let count = if lines <= width { 1 } else { lines.div_ceil(width) };
        let (pitch, nowhere) = (width * kernels.word, std::ptr::null_mut());
        let bytes = kernels.padded(words) * pitch;
        Self { kernels, start: nowhere, count, width, bytes, pitch, excess: nowhere }
    }

    pub fn excess_bytes(&self) -> usize {
        3 * self.count * self.pitch
    }

    /// Returns the least exponent. It overwrites `strip`.
    #[inline]
    pub unsafe fn pack(&self, from: Operand, strip: *mut u8) -> u32 {
        let (kernels, mut least) = (self.kernels, NO_EXPONENT);
        let (words, mut word) = (kernels.words(from.depth), 0);
        let slab = if from.is_along || self.count == 1 { words } else { SLAB };
        while word < words {
            let some = from.depths(word * kernels.group, slab * kernels.group);
            for panel in 0..self.count {
                let start = self.start.add(panel * self.bytes + word * self.pitch);
                let to = Packed { start, pitch: self.pitch, is_along: false, flip: 0 };
                least = least.min((kernels.pack)(&some.lines(panel * self.width, self.width), &to));
            }
            word += slab;
        }
        if kernels.flip != 0 {
            self.find_excess(from.lines, words, strip);
        }
        least
    }

    /// It is the product with a strip of flipped zeros.
    unsafe fn find_excess(&self, lines: usize, words: usize, strip: *mut u8) {
        let (kernels, sums_pitch) = (self.kernels, self.count * self.pitch);
        let zeros = self.excess.add(2 * sums_pitch);
        zeros.write_bytes(0, self.pitch);
        for line in 0..2 {
            strip.add(line * STRIP_PITCH).write_bytes(kernels.flip as u8, words * kernels.word);
        }
        for panel in 0..self.count {
            let (sums, lanes) = (self.excess.add(panel * self.pitch), lines - panel * self.width);
            let (panel, panel_pitch) = (self.start.add(panel * self.bytes), self.pitch);
            let (adds, excess, halves) = (false, zeros, None);
            let tile =
                Tile { panel, panel_pitch, strip, words, sums, sums_pitch, adds, excess, halves };
            kernels.tile([lanes.min(self.width), 2])(&tile, &mut Ahead::default());
        }
    }
}
