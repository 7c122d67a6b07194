//! Matrices and vectors as routines see them. Transposing, reversing or cutting one moves no data.

use crate::{Batches, Element, Matrix};
use anywarp_core::Result;
use anywarp_core::memory::reach;
use std::ops::Range;

/// A batch of matrices. Only one that is [located](View::located) may be read or written.
#[derive(Clone, Copy)]
pub struct View {
    /// For messages.
    pub name: &'static str,
    pub batches: Batches,
    pub count: usize,
    pub element: Element,
    /// The elements from the start of a batch to its first row and column.
    pub offset: i64,
    pub shape: [usize; 2],
    /// The elements from one row to the next, and from one column to the next.
    pub steps: [i64; 2],
    /// Never so for real elements.
    pub conjugated: bool,
}

impl View {
    pub const NONE: Self = Self {
        name: "",
        batches: Batches::Strided { first: 0, stride: 0 },
        count: 1,
        element: Element::I32,
        offset: 0,
        shape: [0, 0],
        steps: [1, 1],
        conjugated: false,
    };

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0) || self.count == 0
    }

    pub fn transposed(self) -> Self {
        let ([rows, columns], [down, across]) = (self.shape, self.steps);
        Self { shape: [columns, rows], steps: [across, down], ..self }
    }

    pub fn conjugated_if(self, wanted: bool) -> Self {
        Self { conjugated: self.conjugated != (wanted && self.element.is_complex()), ..self }
    }

    /// Nothing can check the extent of a listed matrix, so this must not overflow on a wild one.
    fn distance(&self, rows: usize, columns: usize) -> i64 {
        let down = self.steps[0].wrapping_mul(rows as i64);
        down.wrapping_add(self.steps[1].wrapping_mul(columns as i64))
    }

    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let offset = self.offset.wrapping_add(self.distance(rows.start, columns.start));
        Self { offset, shape: [rows.len(), columns.len()], ..self }
    }

    pub fn rows(self, rows: Range<usize>) -> Self {
        self.part(rows, 0..self.shape[1])
    }

    pub fn columns(self, columns: Range<usize>) -> Self {
        self.part(0..self.shape[0], columns)
    }

    /// It is not empty.
    pub fn upside_down(self) -> Self {
        let offset = self.offset.wrapping_add(self.distance(self.shape[0] - 1, 0));
        Self { offset, steps: [self.steps[0].wrapping_neg(), self.steps[1]], ..self }
    }

    /// A batch of `count` such views, each so many rows and columns past the one before.
    pub fn repeated(self, count: usize, [rows, columns]: [usize; 2]) -> Self {
        let Batches::Strided { first, .. } = self.batches else {
            unreachable!("only a single matrix is repeated");
        };
        let batches = Batches::Strided { first, stride: self.distance(rows, columns) };
        Self { batches, count, ..self }
    }

    /// Whether the two start at one address.
    pub fn is_at(&self, other: &Self) -> bool {
        self.batches == other.batches
    }

    /// Checks that the device can reach the view, and gives it the device's address.
    pub fn located(self) -> Result<Self> {
        let batches = match self.batches {
            _ if self.is_empty() => self.batches,
            Batches::Strided { first, stride } => {
                let ways = self.steps.into_iter().zip(self.shape).chain([(stride, self.count)]);
                let (mut least, mut most) = (self.offset.into(), i128::from(self.offset) + 1);
                for last in ways.map(|(step, length)| i128::from(step) * (length - 1) as i128) {
                    least = last.min(0).saturating_add(least);
                    most = last.max(0).saturating_add(most);
                }
                let bytes = |elements: i128| elements.saturating_mul(self.element.bytes() as i128);
                let alignment = self.element.real().bytes();
                let first = reach(self.name, first, alignment, bytes(least)..bytes(most))?;
                Batches::Strided { first, stride }
            }
            // Its entries may not have been written yet.
            Batches::Listed(list) => {
                let entry = size_of::<u64>();
                Batches::Listed(reach(
                    self.name,
                    list,
                    entry,
                    0..entry as i128 * self.count as i128,
                )?)
            }
        };
        Ok(Self { batches, ..self })
    }

    /// The view in a BLAS library's terms, if it has any.
    pub fn as_matrix(&self) -> Option<Matrix> {
        let batches = match self.batches {
            Batches::Strided { first, stride } => {
                let offset = self.offset.wrapping_mul(self.element.bytes() as i64);
                Batches::Strided { first: first.wrapping_add_signed(offset), stride }
            }
            listed => (self.offset == 0).then_some(listed)?,
        };
        let plain = self.leading().filter(|_| !self.conjugated).map(|leading| (leading, false));
        let (leading, transposed) = plain.or_else(|| Some((self.transposed().leading()?, true)))?;
        Some(Matrix { batches, leading, transposed, conjugated: self.conjugated })
    }

    /// The leading dimension, if the view is column-major.
    fn leading(&self) -> Option<usize> {
        let ([rows, columns], [down, across]) = (self.shape, self.steps);
        let leading = if columns > 1 { usize::try_from(across).ok()? } else { rows.max(1) };
        ((rows <= 1 || down == 1) && leading >= rows.max(1)).then_some(leading)
    }
}
