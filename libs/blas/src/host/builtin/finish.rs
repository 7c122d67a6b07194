//! Turns sums into elements of the result: the factors, the bias and ReLU, then one rounding.

use super::super::View;
use super::simd::Simd;
use crate::Element;

/// `d = relu(alpha * sums + beta * c + bias)`. None of the views is transposed.
#[derive(Clone, Copy)]
pub struct Output {
    pub alpha: f64,
    /// If it is zero, `c` is not read.
    pub beta: f64,
    pub c: View,
    pub d: View,
    /// The address of an element of `d`'s type for each row, or 0.
    pub bias: u64,
    pub has_relu: bool,
}

impl Output {
    /// Whether the sums are only rounded.
    #[inline]
    pub fn is_plain(&self) -> bool {
        (self.alpha, self.beta, self.bias, self.has_relu) == (1.0, 0.0, 0, false)
    }
}

/// The sums of some rows and columns of the result. Each column is padded to whole vectors.
#[derive(Clone, Copy)]
pub struct Sums {
    pub start: *const u8,
    pub pitch: usize,
    pub place: [usize; 2],
    pub shape: [usize; 2],
}

pub type Finish = unsafe fn(&Output, &Sums);

pub fn choose<V: Simd>(input: Element, output: Element) -> Finish {
    use Element::*;
    match output {
        F16 => finish::<V, { F16 as u8 }, false>,
        Bf16 => finish::<V, { Bf16 as u8 }, false>,
        F32 if input == I8 => finish::<V, { F32 as u8 }, true>,
        F32 => finish::<V, { F32 as u8 }, false>,
        F64 => finish::<V, { F64 as u8 }, false>,
        I32 => finish::<V, { I32 as u8 }, false>,
        other => unreachable!("no real product gives {other:?}"),
    }
}

/// Vectors of the type in which results of one type are computed.
struct Results<const TYPE: u8>;

impl<const TYPE: u8> Results<TYPE> {
    const ELEMENT: Element = {
        use Element::*;
        [F16, Bf16, F32, F64, I8, I32][TYPE as usize]
    };

    #[inline(always)]
    unsafe fn splat<V: Simd>(value: f64) -> V {
        match Self::ELEMENT {
            Element::F64 => V::splat_64(value.to_bits()),
            Element::I32 => V::splat_32(value as i32 as u32),
            _ => V::splat_32((value as f32).to_bits()),
        }
    }

    #[inline(always)]
    unsafe fn mul_add<V: Simd>(value: V, factor: V, term: V) -> V {
        match Self::ELEMENT {
            Element::F64 => value.mul_add_f64(factor, term),
            Element::I32 => value.mul_i32(factor).add_i32(term),
            _ => value.mul_add_f32(factor, term),
        }
    }

    #[inline(always)]
    unsafe fn read<V: Simd>(from: u64, bytes: usize, is_whole: bool) -> V {
        let from = from as *const u8;
        let stored = if is_whole { V::load_first(from, bytes) } else { V::load_some(from, bytes) };
        match Self::ELEMENT {
            Element::F16 => stored.f16_to_f32(),
            Element::Bf16 => stored.u16_to_u32().left_32(16),
            _ => stored,
        }
    }

    #[inline(always)]
    unsafe fn round<V: Simd>(value: V) -> V {
        match Self::ELEMENT {
            Element::F16 => value.f32_to_f16(),
            Element::Bf16 => value.f32_to_bf16(),
            _ => value,
        }
    }

    #[inline(always)]
    unsafe fn store<V: Simd, const OF_INTEGERS: bool, const IS_PLAIN: bool>(
        output: &Output,
        sums: Sums,
    ) {
        let (Output { c, d, bias, has_relu, .. }, reads_c) = (*output, output.beta != 0.0);
        let (bytes, lanes) =
            (Self::ELEMENT.bytes(), V::BYTES / Self::ELEMENT.accumulator().bytes());
        let (alpha, beta) = (Self::splat(output.alpha), Self::splat(output.beta));
        for column in 0..sums.shape[1] {
            let place = |view: View| {
                view.address + ((sums.place[1] + column) * view.leading * bytes) as u64
            };
            let (from, c, d) = (sums.start.add(column * sums.pitch), place(c), place(d));
            macro_rules! store_vector {
                ($i:expr, $bytes:expr, $is_whole:expr) => {
                    let at = ((sums.place[0] + $i * lanes) * bytes) as u64;
                    let sum = V::load(from.add($i * V::BYTES));
                    let mut value = if OF_INTEGERS { sum.i32_to_f32() } else { sum };
                    if !IS_PLAIN {
                        value = Self::mul_add(value, alpha, V::zero());
                        if reads_c {
                            value =
                                Self::mul_add(Self::read(c + at, $bytes, $is_whole), beta, value);
                        }
                        if bias != 0 {
                            let bias = Self::read(bias + at, $bytes, $is_whole);
                            value = Self::mul_add(bias, Self::splat(1.0), value);
                        }
                        value = match Self::ELEMENT {
                            _ if !has_relu => value,
                            Element::F64 => V::zero().max_f64(value),
                            _ => V::zero().max_f32(value),
                        };
                    }
                    Self::round(value).store_some((d + at) as _, $bytes);
                };
            }
            let (whole, rest) = (sums.shape[0] / lanes, sums.shape[0] % lanes);
            for i in 0..whole {
                store_vector!(i, lanes * bytes, true);
            }
            if rest != 0 {
                store_vector!(whole, rest * bytes, false);
            }
        }
    }
}

unsafe fn finish<V: Simd, const TYPE: u8, const OF_INTEGERS: bool>(output: &Output, sums: &Sums) {
    V::enter(
        #[inline(always)]
        move || match output.is_plain() {
            true => Results::<TYPE>::store::<V, OF_INTEGERS, true>(output, *sums),
            false => Results::<TYPE>::store::<V, OF_INTEGERS, false>(output, *sums),
        },
    )
}
