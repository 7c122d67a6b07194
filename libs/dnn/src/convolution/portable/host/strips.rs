//! The inner loop: a strip of rows by a panel, with its sums in registers.

use crate::host::elements::Number;
use anywarp_blas::pairs::{Arithmetic, Brains};
use pulp::bytemuck::Zeroable;
use pulp::{Arch, Simd, WithSimd};
use std::mem::transmute_copy;

/// The rows of a strip.
pub const HEIGHT: usize = 6;

/// The lanes of a vector, and the most vectors of a panel that leave registers for the operands.
pub fn panel(arch: Arch, element_bytes: usize) -> [usize; 2] {
    match arch {
        Arch::V4(_) => [64 / element_bytes, 4],
        Arch::V3(_) => [32 / element_bytes, 2],
        _ => [1, 2],
    }
}

/// `sums[row, lane]` gets the sum over the depths of `image[rows[row] + depths[depth]] * panel[depth, lane]`.
pub struct Strips<'a, T> {
    pub image: *const T,
    /// Whether the image has lanes too. Otherwise one element serves them all.
    pub has_lanes: bool,
    /// Whether each number of the image and the panel is two of bf16. The processor then has BF16.
    pub has_pairs: bool,
    /// A whole number of strips.
    pub rows: &'a [i64],
    pub depths: &'a [i64],
    pub panel: &'a [T],
    pub sums: &'a mut [T],
    /// The vectors of a line of the panel or the sums.
    pub vectors: usize,
    /// Whether to add to what the sums hold.
    pub adds: bool,
}

impl<T: Number> Strips<'_, T> {
    /// # Safety
    /// The image has every element that the offsets lead to.
    pub unsafe fn multiply(self, arch: Arch) {
        match arch {
            // SAFETY: the processor has BF16.
            Arch::V4(simd) if self.has_pairs && size_of::<T>() == 4 => unsafe {
                Brains::enter(
                    #[inline(always)]
                    || self.run_any::<_, false, true>(simd),
                )
            },
            _ => arch.dispatch(Vouched(self)),
        }
    }

    #[inline(always)]
    fn run_any<S: Simd, const HAS_LANES: bool, const HAS_PAIRS: bool>(self, simd: S) {
        match self.vectors {
            1 => self.run::<S, 1, HAS_LANES, HAS_PAIRS>(simd),
            2 => self.run::<S, 2, HAS_LANES, HAS_PAIRS>(simd),
            3 => self.run::<S, 3, HAS_LANES, HAS_PAIRS>(simd),
            _ => self.run::<S, 4, HAS_LANES, HAS_PAIRS>(simd),
        }
    }

    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize, const HAS_LANES: bool, const HAS_PAIRS: bool>(
        self,
        simd: S,
    ) {
        type Line<T, S, const VECTORS: usize> = [<T as Number>::Vector<S>; VECTORS];
        let panel =
            pulp::bytemuck::cast_slice::<T, T::Vector<S>>(self.panel).as_chunks::<VECTORS>().0;
        let sums = pulp::bytemuck::cast_slice_mut::<T, T::Vector<S>>(self.sums)
            .as_chunks_mut::<VECTORS>()
            .0;
        for (rows, sums) in
            self.rows.as_chunks::<HEIGHT>().0.iter().zip(sums.as_chunks_mut::<HEIGHT>().0)
        {
            let rows = rows.map(|row| self.image.wrapping_offset(row as isize));
            let mut strip: [Line<T, S, VECTORS>; HEIGHT] = [[Zeroable::zeroed(); VECTORS]; HEIGHT];
            for (&depth, &line) in self.depths.iter().zip(panel) {
                for row in 0..HEIGHT {
                    let at = rows[row].wrapping_offset(depth as isize);
                    for i in 0..VECTORS {
                        // SAFETY: the promise that `multiply` was called with.
                        let value = unsafe {
                            match HAS_LANES {
                                true => at.cast::<T::Vector<S>>().add(i).read_unaligned(),
                                false => T::splat(simd, *at),
                            }
                        };
                        let terms = [value, line[i], strip[row][i]];
                        strip[row][i] = match HAS_PAIRS {
                            // SAFETY: the processor has BF16, and these are its vectors.
                            true => unsafe {
                                let [a, b, sum] = transmute_copy(&terms);
                                transmute_copy(&Brains::dot(sum, a, b))
                            },
                            false => T::mul_add(simd, terms),
                        };
                    }
                }
            }
            if self.adds {
                for row in 0..HEIGHT {
                    for i in 0..VECTORS {
                        strip[row][i] = T::add_vectors(simd, strip[row][i], sums[row][i]);
                    }
                }
            }
            *sums = strip;
        }
    }
}

struct Vouched<'a, T>(Strips<'a, T>);

impl<T: Number> WithSimd for Vouched<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.0.has_lanes {
            true => self.0.run_any::<S, true, false>(simd),
            false => self.0.run_any::<S, false, false>(simd),
        }
    }
}
