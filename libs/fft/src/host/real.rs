//! The two precisions, and the arithmetic that is done on vectors of their complex numbers.

use num_complex::{Complex, Complex64};
use pulp::{Simd, bytemuck};
use rustfft::FftNum;

pub trait Real: FftNum {
    type Vector<S: Simd>: Copy;

    fn nearest(value: Complex64) -> Complex<Self>;

    /// Neighbouring numbers from each end of Z become those of X, or back. See [`super::line`].
    fn untangle<S: Simd>(
        simd: S,
        ends: [Self::Vector<S>; 2],
        twiddles: Self::Vector<S>,
        scale: Self,
    ) -> [Self::Vector<S>; 2];
}

macro_rules! real {
    ($real:ty, $vector:ident: $add:ident $sub:ident $mul:ident $conj:ident) => {
        impl Real for $real {
            type Vector<S: Simd> = S::$vector;

            fn nearest(value: Complex64) -> Complex<Self> {
                Complex::new(value.re as Self, value.im as Self)
            }

            #[inline(always)]
            fn untangle<S: Simd>(
                simd: S,
                [low, high]: [S::$vector; 2],
                twiddles: S::$vector,
                scale: Self,
            ) -> [S::$vector; 2] {
                let high = simd.$conj(reversed::<Self, _>(high));
                let (even, odd) = (simd.$add(low, high), simd.$mul(simd.$sub(low, high), twiddles));
                let high = reversed::<Self, _>(simd.$conj(simd.$sub(even, odd)));
                let mut ends = [simd.$add(even, odd), high];
                for part in bytemuck::cast_slice_mut::<_, Self>(&mut ends) {
                    *part *= scale;
                }
                ends
            }
        }
    };
}

real!(f32, c32s: add_c32s sub_c32s mul_c32s conj_c32s);
real!(f64, c64s: add_c64s sub_c64s mul_c64s conj_c64s);

#[inline(always)]
fn reversed<T: bytemuck::Pod, V: bytemuck::Pod>(vector: V) -> V {
    let mut result = [vector];
    bytemuck::cast_slice_mut::<V, [T; 2]>(&mut result).reverse();
    result[0]
}

/// The bound makes `work` a closure that is called once. Any other kind is called through a shim that
/// is not inlined, and so gets no wider instructions.
#[inline(always)]
pub fn with_widest_vectors(work: impl FnOnce()) {
    pulp::Arch::new().dispatch(work);
}
