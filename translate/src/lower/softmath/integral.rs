//! Whole numbers.

use super::rounded::Rounded;
use super::{Format, abs, scaled};
use crate::ir::{FloatType, Rounding};
use crate::llvm::FloatPredicate::{OGT, OLT};
use crate::llvm::{Builder, Element, Value};
use crate::lower::Native;

pub fn round_to_integral(b: &Builder, native: &Native, x: Value, rounding: Rounding) -> Value {
    if native.round_to_integral {
        let name = match rounding {
            Rounding::NearestEven => "roundeven",
            Rounding::Zero => "trunc",
            Rounding::Down => "floor",
            Rounding::Up => "ceil",
        };
        return b.lanewise(name, &[x]);
    }
    let format = Format::of_value(x);
    // From here on every number is whole, so adding it rounds the fraction away.
    let threshold = b.float(x.ty, (1u64 << format.fraction_bits) as f64);
    let (magnitude, one) = (abs(b, x), b.float(x.ty, 1.0));
    let with_sign = |value| b.lanewise("copysign", &[value, x]);
    let nearest = b.fsub(b.fadd(magnitude, threshold), threshold);
    let at_most = |whole, limit| b.select(b.fcmp(OGT, whole, limit), b.fsub(whole, one), whole);
    let whole = match rounding {
        Rounding::NearestEven => nearest,
        Rounding::Zero => at_most(nearest, magnitude),
        Rounding::Down => at_most(with_sign(nearest), x),
        Rounding::Up => at_most(b.fneg(with_sign(nearest)), b.fneg(x)),
    };
    b.select(b.fcmp(OLT, magnitude, threshold), with_sign(whole), x)
}

/// An f32 or f64 that `narrow` turns into the integer `x`, correctly rounded to `to`.
pub fn from_integer(
    b: &Builder,
    x: Value,
    signed: bool,
    to: FloatType,
    rounding: Rounding,
) -> Value {
    let nearest = |x, signed, element| {
        if signed { b.signed_to_float(x, element) } else { b.unsigned_to_float(x, element) }
    };
    let (bits, to_nearest) = (x.ty.bits(), rounding == Rounding::NearestEven);
    match to {
        FloatType::F64 if to_nearest => nearest(x, signed, Element::F64),
        // An integer that f32 must round is far beyond the range of f16.
        FloatType::F16 => nearest(x, signed, Element::F32),
        FloatType::F32 if to_nearest => nearest(x, signed, Element::F32),
        _ if bits <= 16 => nearest(x, signed, Element::F32),
        _ if bits <= 32 => nearest(x, signed, Element::F64),
        _ => {
            let high = nearest(b.resize(b.lshr(x, 32), 32, false), signed, Element::F64);
            let low = nearest(b.resize(x, 32, false), false, Element::F64);
            let sum = Rounded::sum(b, scaled(b, high, (1u64 << 32) as f64), low);
            if to == FloatType::F64 { sum.round(b, rounding) } else { sum.round_to_odd(b) }
        }
    }
}
