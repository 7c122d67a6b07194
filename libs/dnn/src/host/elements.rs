//! The types of sums, and of the elements that they are read from and written to.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use pulp::Simd;
use pulp::bytemuck::Pod;
use std::ops::{Add, Mul};

pub trait Number: Pod + Default + Add<Output = Self> + Mul<Output = Self> + Stored<Self> {
    type Vector<S: Simd>: Pod;
    /// The narrower types, or else this one.
    type F16: Stored<Self>;
    type Bf16: Stored<Self>;

    fn nearest(value: f64) -> Self;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn add_vectors<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn mul_add<S: Simd>(simd: S, terms: [Self::Vector<S>; 3]) -> Self::Vector<S>;
}

pub trait Stored<T>: Copy {
    fn widen(self) -> T;
    fn narrow(value: T) -> Self;

    fn widen_all(from: &[Self], to: &mut [T]) {
        to.iter_mut().zip(from).for_each(|(to, from)| *to = from.widen());
    }

    fn narrow_all(from: &[T], to: &mut [Self])
    where
        T: Copy,
    {
        to.iter_mut().zip(from).for_each(|(to, from)| *to = Self::narrow(*from));
    }
}

macro_rules! number {
    ($type:ty, $f16:ty, $bf16:ty, $vector:ident: $splat:ident $add:ident $mul_add:ident) => {
        impl Number for $type {
            type Vector<S: Simd> = S::$vector;
            type F16 = $f16;
            type Bf16 = $bf16;

            fn nearest(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn add_vectors<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }

            #[inline(always)]
            fn mul_add<S: Simd>(simd: S, [a, b, c]: [S::$vector; 3]) -> S::$vector {
                simd.$mul_add(a, b, c)
            }
        }

        impl Stored<$type> for $type {
            fn widen(self) -> Self {
                self
            }

            fn narrow(value: Self) -> Self {
                value
            }
        }
    };
}

number!(f32, f16, bf16, f32s: splat_f32s add_f32s mul_add_e_f32s);
number!(f64, f64, f64, f64s: splat_f64s add_f64s mul_add_e_f64s);

macro_rules! narrow {
    ($($type:ty)*) => {$(
        impl Stored<f32> for $type {
            fn widen(self) -> f32 {
                self.to_f32()
            }

            fn narrow(value: f32) -> Self {
                Self::from_f32(value)
            }

            fn widen_all(from: &[Self], to: &mut [f32]) {
                from.convert_to_f32_slice(to)
            }

            fn narrow_all(from: &[f32], to: &mut [Self]) {
                to.convert_from_f32_slice(from)
            }
        }
    )*};
}

narrow!(f16 bf16);
