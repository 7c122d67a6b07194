//! Floating-point operations.

use super::integer::holds;
use super::softfloat::{Unrounded, flush, is_subnormal, nan, nearest, sign_bit, value};
use anywarp_ptx::ir::{
    Approximation, Clamp, FloatClass, FloatMode, FloatOp, FloatRelation, FloatType, MinMax,
};
use std::cmp::Ordering;

pub fn evaluate(op: FloatOp, mode: FloatMode, src: &[u64]) -> u64 {
    let operands = |shift: u32| {
        std::array::from_fn(|n| {
            let bits = src.get(n).map_or(0, |bits| (bits >> shift) & mode.ty.width().mask());
            flush(mode.ty, bits, mode.ftz)
        })
    };
    let low = scalar(op, mode, operands(0));
    if mode.packed { scalar(op, mode, operands(16)) << 16 | low } else { low }
}

fn scalar(op: FloatOp, mode: FloatMode, bits: [u64; 3]) -> u64 {
    let FloatMode { ty, rounding, .. } = mode;
    let [a, b, c] = bits.map(|bits| value(ty, bits));
    let sign = sign_bit(ty);
    let result = match op {
        FloatOp::Add => Unrounded::sum(a, b, rounding).round(ty, rounding),
        FloatOp::Sub => Unrounded::sum(a, -b, rounding).round(ty, rounding),
        FloatOp::Mul => Unrounded::product(a, b).round(ty, rounding),
        FloatOp::Fma => Unrounded::fused(a, b, c, rounding).round(ty, rounding),
        FloatOp::Div => Unrounded::quotient(a, b).round(ty, rounding),
        FloatOp::Rcp => Unrounded::quotient(1.0, a).round(ty, rounding),
        FloatOp::Sqrt => Unrounded::square_root(a).round(ty, rounding),
        FloatOp::Neg => bits[0] ^ sign,
        FloatOp::Abs => bits[0] & !sign,
        FloatOp::CopySign => (bits[0] & sign) | (bits[1] & !sign),
        FloatOp::Min(rules) => extreme(ty, Ordering::Less, rules, a, b),
        FloatOp::Max(rules) => extreme(ty, Ordering::Greater, rules, a, b),
        FloatOp::DivApprox if b.abs() > 2f64.powi(126) => nearest(ty, a * 0f64.copysign(b)),
        FloatOp::DivApprox => nearest(ty, a / b),
        // The `.ftz.f64` forms read and write the upper word only.
        FloatOp::Approx(function) if ty == FloatType::F64 && mode.ftz => {
            const UPPER: u64 = u64::MAX << 32;
            let result = approximated(function, f64::from_bits(bits[0] & UPPER));
            UPPER & if result.is_nan() { nan(ty) } else { nearest(ty, result) }
        }
        FloatOp::Approx(function) => nearest(ty, approximated(function, a)),
        FloatOp::Compare(relation) => return compare(relation, a, b).into(),
        FloatOp::Test(class) => return belongs(class, a, is_subnormal(ty, bits[0])).into(),
    };
    clamp(ty, flush(ty, result, mode.ftz), mode.clamp)
}

pub fn clamp(ty: FloatType, bits: u64, clamp: Clamp) -> u64 {
    let number = value(ty, bits);
    match clamp {
        Clamp::Unit if number.is_nan() => 0,
        Clamp::Relu if number.is_nan() => nan(ty),
        Clamp::Unit if number > 1.0 => nearest(ty, 1.0),
        Clamp::Unit | Clamp::Relu if number <= 0.0 => 0,
        _ => bits,
    }
}

fn extreme(ty: FloatType, wanted: Ordering, rules: MinMax, a: f64, b: f64) -> u64 {
    if (a.is_nan() && b.is_nan()) || (rules.propagate_nan && (a.is_nan() || b.is_nan())) {
        return nan(ty);
    }
    // The total order puts -0 below +0, as PTX does.
    let pick = |a: f64, b: f64| {
        if b.is_nan() || (!a.is_nan() && a.total_cmp(&b) == wanted) { a } else { b }
    };
    if !rules.xorsign_abs {
        return nearest(ty, pick(a, b));
    }
    let magnitude = pick(a.abs(), b.abs());
    nearest(ty, if a.is_sign_negative() == b.is_sign_negative() { magnitude } else { -magnitude })
}

fn approximated(function: Approximation, a: f64) -> f64 {
    match function {
        Approximation::Rcp => a.recip(),
        Approximation::Sqrt => a.sqrt(),
        Approximation::Rsqrt => a.sqrt().recip(),
        Approximation::Sin => a.sin(),
        Approximation::Cos => a.cos(),
        Approximation::Lg2 => a.log2(),
        Approximation::Ex2 => a.exp2(),
        Approximation::Tanh => a.tanh(),
    }
}

fn compare(relation: FloatRelation, a: f64, b: f64) -> bool {
    let order = a.partial_cmp(&b);
    match relation {
        FloatRelation::Ordered(relation) => order.is_some_and(|order| holds(relation, order)),
        FloatRelation::Unordered(relation) => order.is_none_or(|order| holds(relation, order)),
        FloatRelation::Num => order.is_some(),
        FloatRelation::Nan => order.is_none(),
    }
}

fn belongs(class: FloatClass, a: f64, subnormal: bool) -> bool {
    match class {
        FloatClass::Finite => a.is_finite(),
        FloatClass::Infinite => a.is_infinite(),
        FloatClass::Number => !a.is_nan(),
        FloatClass::NotANumber => a.is_nan(),
        FloatClass::Normal => a.is_finite() && !subnormal,
        FloatClass::Subnormal => subnormal,
    }
}
