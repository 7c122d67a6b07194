//! A factor of a product as lines: the rows of A, or the columns of B.

use super::super::View;

#[derive(Clone, Copy)]
pub struct Operand {
    pub start: *const u8,
    /// Of an element.
    pub bytes: usize,
    /// The bytes from one stored run of elements to the next.
    pub pitch: usize,
    /// Whether those runs are the lines. Otherwise each has one element of every line.
    pub is_along: bool,
    pub lines: usize,
    /// The elements of a line.
    pub depth: usize,
}

impl Operand {
    pub fn rows_of(view: View) -> Self {
        let ([lines, depth], bytes) = (view.shape, view.element.bytes());
        let is_along = view.transposed || (lines == 1 && view.leading == 1);
        Self {
            start: view.address as _,
            bytes,
            pitch: view.leading * bytes,
            is_along,
            lines,
            depth,
        }
    }

    /// At most `count` lines from `first` on.
    #[inline]
    pub fn lines(self, first: usize, count: usize) -> Self {
        let step = if self.is_along { self.pitch } else { self.bytes };
        let lines = count.min(self.lines.saturating_sub(first));
        Self { start: self.start.wrapping_add(first * step), lines, ..self }
    }

    /// At most `count` elements of each line, from `first` on.
    #[inline]
    pub fn depths(self, first: usize, count: usize) -> Self {
        let step = if self.is_along { self.bytes } else { self.pitch };
        let depth = count.min(self.depth.saturating_sub(first));
        Self { start: self.start.wrapping_add(first * step), depth, ..self }
    }

    /// How many runs are stored, and the elements of each.
    #[inline]
    pub fn runs(&self) -> [usize; 2] {
        if self.is_along { [self.lines, self.depth] } else { [self.depth, self.lines] }
    }
}
