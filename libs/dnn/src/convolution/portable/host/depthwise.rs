//! A depthwise block with channels last. It has too little arithmetic to repay a copy of its image.

use super::super::product::*;
use super::task::offsets;
use crate::Blend;
use crate::host::elements::Number;
use pulp::bytemuck::{Zeroable, cast_slice};
use pulp::{Arch, Simd, WithSimd};

/// The results that share each load of the weights.
const TOGETHER: usize = 4;

/// Whether the block's groups are whole vectors of `T`s, in the image and in the result.
pub fn suits<T>(block: &Product, vector: usize) -> bool {
    let is_dense = |it: usize| {
        block.axes[GROUPS].steps[it] == 1 && block.elements[it].bytes() == size_of::<T>()
    };
    [block.axes[COLUMNS].size, block.parts] == [1, 1]
        && block.axes[GROUPS].size.is_multiple_of(vector)
        && block.blend == Blend::REPLACE
        && is_dense(IMAGE)
        && is_dense(RESULT)
}

/// `weights` has a line of all groups for each place of `depth_axes`.
///
/// # Safety
/// The block [`suits`], and its memory is valid.
pub unsafe fn run<T: Number>(block: &Product, depth_axes: &[usize], weights: &[T], arch: Arch) {
    let moves = [0, 1, 2].map(|side| {
        let moves = |axis| if side_of(axis) == Some(side) { block.axes[axis].moves } else { 0 };
        offsets(block, depth_axes, moves)
    });
    let offsets = offsets(block, depth_axes, |axis| block.step(axis, IMAGE));
    arch.dispatch(Vouched { block, moves, offsets, weights })
}

struct Vouched<'a, T> {
    block: &'a Product,
    /// For each tap: how far it is along each side, and in the image.
    moves: [Vec<i64>; 3],
    offsets: Vec<i64>,
    weights: &'a [T],
}

impl<T: Number> Vouched<'_, T> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(&self, simd: S) {
        let (block, [batch, front, top, left]) =
            (self.block, [0, 1, 2, 3].map(|it| ROWS.start + it));
        let weights = cast_slice::<T, T::Vector<S>>(self.weights).as_chunks::<VECTORS>().0;
        let (sides, size) = (block.sides, |axis: usize| block.axes[axis].size as i64);
        // The places at which all taps are in the image.
        let inner = [0, 1, 2].map(|side| {
            let (least, most) = (self.moves[side].iter().min(), self.moves[side].iter().max());
            -least.unwrap_or(&0)..sides[side].size as i64 - most.unwrap_or(&0)
        });
        let place = |axis: usize, at: i64| sides[axis - front].origin + at * block.axes[axis].moves;
        for line in 0..size(batch) * size(front) * size(top) {
            let (n, d, h) =
                (line / size(top) / size(front), line / size(top) % size(front), line % size(top));
            let step = |axis: usize| block.axes[axis].steps[RESULT];
            let result = block.address(RESULT, n * step(batch) + d * step(front) + h * step(top));
            let (d, h) = (place(front, d), place(top, h));
            let image = (block.address(IMAGE, n * block.axes[batch].steps[IMAGE]) as *const T)
                .wrapping_offset(d.wrapping_mul(sides[0].stride) as isize)
                .wrapping_offset(h.wrapping_mul(sides[1].stride) as isize);
            let is_inner = inner[0].contains(&d) && inner[1].contains(&h);
            let mut column = 0;
            while column < size(left) {
                let w = place(left, column);
                let corner = image.wrapping_offset(w.wrapping_mul(sides[2].stride) as isize);
                let to = (result as *mut T).wrapping_offset((column * step(left)) as isize);
                let last = column + TOGETHER as i64 - 1;
                if is_inner
                    && last < size(left)
                    && inner[2].contains(&w)
                    && inner[2].contains(&place(left, last))
                {
                    self.convolve::<S, VECTORS, TOGETHER>(simd, weights, corner, to, |_| true);
                    column = last + 1;
                } else {
                    let has = |side: usize, at: i64, tap: usize| {
                        ((at + self.moves[side][tap]) as usize) < sides[side].size
                    };
                    let is_inside =
                        |tap| has(2, w, tap) && (is_inner || (has(0, d, tap) && has(1, h, tap)));
                    self.convolve::<S, VECTORS, 1>(simd, weights, corner, to, is_inside);
                    column += 1;
                }
            }
        }
    }

    /// So many neighbouring results, from `to` on. The first one's taps are counted from `corner`.
    #[inline(always)]
    fn convolve<S: Simd, const VECTORS: usize, const COUNT: usize>(
        &self,
        simd: S,
        weights: &[[T::Vector<S>; VECTORS]],
        corner: *const T,
        to: *mut T,
        is_inside: impl Fn(usize) -> bool,
    ) {
        let steps = [IMAGE, RESULT].map(|it| self.block.step(ROWS.end - 1, it) as isize);
        let zeros: [T::Vector<S>; VECTORS] = [Zeroable::zeroed(); VECTORS];
        let mut sums = [zeros; COUNT];
        for (tap, (&offset, weights)) in self.offsets.iter().zip(weights).enumerate() {
            for (pixel, sums) in (0..).zip(&mut sums) {
                let from =
                    corner.wrapping_offset(offset as isize).wrapping_offset(pixel * steps[0]);
                let values = match is_inside(tap) {
                    // SAFETY: the promise that `run` was called with.
                    true => unsafe { from.cast::<[_; VECTORS]>().read_unaligned() },
                    false => zeros,
                };
                for i in 0..VECTORS {
                    sums[i] = T::mul_add(simd, [values[i], weights[i], sums[i]]);
                }
            }
        }
        for (pixel, sums) in (0..).zip(&sums) {
            // SAFETY: as above.
            unsafe { to.offset(pixel * steps[1]).cast::<[_; VECTORS]>().write_unaligned(*sums) };
        }
    }
}

impl<T: Number> WithSimd for Vouched<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.block.axes[GROUPS].size * size_of::<T>() / size_of::<T::Vector<S>>() {
            1 => self.run::<S, 1>(simd),
            2 => self.run::<S, 2>(simd),
            3 => self.run::<S, 3>(simd),
            _ => self.run::<S, 4>(simd),
        }
    }
}
