//! Correctly rounded arithmetic in every format and rounding mode.
//!
//! Every value of every PTX format is an `f64`. An operation is done in quadruple precision and
//! rounded to odd, which keeps enough for the second rounding to act on the exact result.

use anywarp_ptx::ir::{FloatType, Rounding};
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status, StatusAnd};

/// A result that has not been rounded to its format yet.
#[derive(Clone, Copy)]
pub struct Unrounded(Quad);

impl Unrounded {
    pub fn exact(value: f64) -> Self {
        Self(widen(value))
    }

    pub fn integer(value: i128) -> Self {
        Self(Quad::from_i128(value).value)
    }

    pub fn sum(a: f64, b: f64, rounding: Rounding) -> Self {
        to_odd(rounding, |round| widen(a).add_r(widen(b), round))
    }

    /// Exact, as 106 bits fit.
    pub fn product(a: f64, b: f64) -> Self {
        Self((widen(a) * widen(b)).value)
    }

    pub fn fused(a: f64, b: f64, c: f64, rounding: Rounding) -> Self {
        let product = Self::product(a, b).0;
        to_odd(rounding, |round| product.add_r(widen(c), round))
    }

    pub fn quotient(a: f64, b: f64) -> Self {
        to_odd(Rounding::NearestEven, |round| widen(a).div_r(widen(b), round))
    }

    pub fn square_root(a: f64) -> Self {
        if !(a > 0.0 && a.is_finite()) {
            return Self::exact(a.sqrt());
        }
        // Scaled by an even power of two, `a` is an integer of 121 or 122 bits, with a 61-bit root.
        let a = widen(a);
        let half_scale = 60 - a.ilogb().div_euclid(2);
        let scaled = a.scalbn(2 * half_scale).to_u128(128).value;
        let root = scaled.isqrt();
        let odd_root = root | u128::from(root * root != scaled);
        Self(Quad::from_u128(odd_root).value.scalbn(-half_scale))
    }

    pub fn round(self, ty: FloatType, rounding: Rounding) -> u64 {
        fn narrow<F: Float>(value: Quad, rounding: Rounding) -> u64
        where
            Quad: FloatConvert<F>,
        {
            value.convert_r(direction(rounding), &mut false).value.to_bits() as u64
        }
        if self.0.is_nan() {
            return nan(ty);
        }
        match ty {
            FloatType::F16 => narrow::<Half>(self.0, rounding),
            FloatType::BF16 => narrow::<BFloat>(self.0, rounding),
            FloatType::F32 => narrow::<Single>(self.0, rounding),
            FloatType::F64 => narrow::<Double>(self.0, rounding),
        }
    }
}

/// The number that `bits` stands for.
pub fn value(ty: FloatType, bits: u64) -> f64 {
    match ty {
        FloatType::F16 => {
            let wide: Double = Half::from_bits(bits.into()).convert(&mut false).value;
            f64::from_bits(wide.to_bits() as u64)
        }
        FloatType::BF16 => f32::from_bits((bits as u32) << 16).into(),
        FloatType::F32 => f32::from_bits(bits as u32).into(),
        FloatType::F64 => f64::from_bits(bits),
    }
}

pub fn nearest(ty: FloatType, value: f64) -> u64 {
    Unrounded::exact(value).round(ty, Rounding::NearestEven)
}

pub fn sign_bit(ty: FloatType) -> u64 {
    1 << (ty.width().bits() - 1)
}

pub fn nan(ty: FloatType) -> u64 {
    sign_bit(ty) - 1
}

pub fn is_subnormal(ty: FloatType, bits: u64) -> bool {
    let fraction_bits = match ty {
        FloatType::F16 => 10,
        FloatType::BF16 => 7,
        FloatType::F32 => 23,
        FloatType::F64 => 52,
    };
    (1..1 << fraction_bits).contains(&(bits & !sign_bit(ty)))
}

/// With `ftz`, turns a subnormal number into the zero of its sign.
pub fn flush(ty: FloatType, bits: u64, ftz: bool) -> u64 {
    if ftz && is_subnormal(ty, bits) { bits & sign_bit(ty) } else { bits }
}

fn widen(value: f64) -> Quad {
    Double::from_bits(value.to_bits().into()).convert(&mut false).value
}

/// `rounding` only decides the sign of an exact zero.
fn to_odd(rounding: Rounding, operation: impl Fn(Round) -> StatusAnd<Quad>) -> Unrounded {
    let truncated = operation(Round::TowardZero);
    Unrounded(if truncated.status.contains(Status::INEXACT) {
        Quad::from_bits(truncated.value.to_bits() | 1)
    } else if truncated.value.is_zero() {
        operation(direction(rounding)).value
    } else {
        truncated.value
    })
}

fn direction(rounding: Rounding) -> Round {
    match rounding {
        Rounding::NearestEven => Round::NearestTiesToEven,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The host rounds to nearest correctly, which makes it a second opinion on that mode.
    #[test]
    fn rounding_to_nearest_agrees_with_the_host() {
        let mut state = 1u64;
        let mut next = || {
            state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            f64::from_bits(state.rotate_left(23))
        };
        let agree = |ours: Unrounded, host: f64| {
            let ours = f64::from_bits(ours.round(FloatType::F64, Rounding::NearestEven));
            assert!(ours.to_bits() == host.to_bits() || (ours.is_nan() && host.is_nan()));
        };
        for _ in 0..20_000 {
            let (a, b) = (next(), next());
            agree(Unrounded::sum(a, b, Rounding::NearestEven), a + b);
            agree(Unrounded::product(a, b), a * b);
            agree(Unrounded::quotient(a, b), a / b);
            agree(Unrounded::square_root(a), a.sqrt());
            agree(Unrounded::fused(a, b, -(a * b), Rounding::NearestEven), a.mul_add(b, -(a * b)));
        }
    }
}
