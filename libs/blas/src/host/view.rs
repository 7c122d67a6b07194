//! A matrix in memory.

use crate::{Batches, Element, Matrix};

/// The types of the parts of a complex product.
pub trait Real: Copy + Into<f64> {
    const ELEMENT: Element;
    fn nearest(value: f64) -> Self;
}

impl Real for f32 {
    const ELEMENT: Element = Element::F32;
    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const ELEMENT: Element = Element::F64;
    fn nearest(value: f64) -> Self {
        value
    }
}

#[derive(Clone, Copy)]
pub struct View {
    pub address: u64,
    pub element: Element,
    /// Rows and columns of the operand, whichever way it is stored.
    pub shape: [usize; 2],
    pub leading: usize,
    pub transposed: bool,
    pub conjugated: bool,
}

impl View {
    /// # Safety
    /// Unless the shape is empty, a list of batches has this one.
    #[inline]
    pub unsafe fn of(matrix: Matrix, element: Element, batch: usize, shape: [usize; 2]) -> Self {
        let address = match matrix.batches {
            _ if shape.contains(&0) => 0,
            Batches::Strided { first, stride } => {
                first.wrapping_add_signed(stride.wrapping_mul((batch * element.bytes()) as i64))
            }
            // SAFETY: the caller's promise.
            Batches::Listed(list) => unsafe { (list as *const u64).add(batch).read() },
        };
        let Matrix { leading, transposed, conjugated, .. } = matrix;
        Self { address, element, shape, leading, transposed, conjugated }
    }

    /// A matrix with no gaps, in `scratch`, which must not change size while the view is in use.
    pub fn packed<T: Real>(scratch: &mut Vec<T>, shape: [usize; 2], transposed: bool) -> Self {
        scratch.resize(scratch.len().max(shape[0] * shape[1]), T::nearest(0.0));
        let (address, leading) = (scratch.as_mut_ptr() as u64, shape[usize::from(transposed)]);
        Self { address, element: T::ELEMENT, shape, leading, transposed, conjugated: false }
    }

    /// Elements from one row to the next, and from one column to the next.
    #[inline]
    pub fn steps(&self) -> [usize; 2] {
        if self.transposed { [self.leading, 1] } else { [1, self.leading] }
    }

    #[inline]
    pub fn part(&self, row: usize, column: usize, shape: [usize; 2]) -> Self {
        let [down, across] = self.steps();
        let offset = (row * down + column * across) * self.element.bytes();
        Self { address: self.address + offset as u64, shape, ..*self }
    }

    pub fn transposed(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], transposed: !self.transposed, ..self }
    }

    /// How many contiguous lines are stored: columns, or rows if transposed.
    pub fn lines(&self) -> usize {
        self.shape[usize::from(!self.transposed)]
    }

    /// A pointer to a stored line, whose elements are `T`s.
    pub fn line<T>(&self, index: usize) -> *mut [T] {
        let start = (self.address as *mut T).wrapping_add(index * self.leading);
        std::ptr::slice_from_raw_parts_mut(start, self.shape[usize::from(self.transposed)])
    }
}
