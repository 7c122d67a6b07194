//! The correctly rounded operations on f32 and f64, in each direction.

use super::double_fma::{Finish, double_fma};
use super::format::to_single;
use super::rounded::Rounded;
use super::{Format, abs, as_bits, as_float, is};
use crate::ir::FloatOp;
use crate::ir::Rounding::{self, Down, NearestEven};
use crate::llvm::FloatPredicate::{OEQ, OGE, OLT, ONE};
use crate::llvm::{Builder, Element, Type, Value};
use crate::lower::{Native, outlined};

fn is_single(x: Value) -> bool {
    x.ty.element == Element::F32
}

fn double(b: &Builder, x: Value) -> Value {
    b.float_cast(x, Element::F64)
}

/// Only when rounding down is an exact cancellation -0, so such a sum is that of the negated terms,
/// rounded up and negated.
fn signed_sum(
    b: &Builder,
    [x, y]: [Value; 2],
    rounding: Rounding,
    round: impl Fn(Rounded, Rounding) -> Value,
) -> Value {
    if rounding == Down {
        b.fneg(round(Rounded::sum(b, b.fneg(x), b.fneg(y)), Rounding::Up))
    } else {
        round(Rounded::sum(b, x, y), rounding)
    }
}

pub fn add(b: &Builder, native: &Native, x: Value, y: Value, rounding: Rounding) -> Value {
    match rounding {
        NearestEven => b.fadd(x, y),
        _ if native.directed_rounding => {
            native.instructions.rounded(b, FloatOp::Add, &[x, y], rounding)
        }
        _ => signed_sum(b, [x, y], rounding, |sum, rounding| sum.round(b, rounding)),
    }
}

pub fn multiply(b: &Builder, native: &Native, x: Value, y: Value, rounding: Rounding) -> Value {
    match rounding {
        NearestEven => b.fmul(x, y),
        _ if native.directed_rounding => {
            native.instructions.rounded(b, FloatOp::Mul, &[x, y], rounding)
        }
        _ if is_single(x) => to_single(b, b.fmul(double(b, x), double(b, y))).round(b, rounding),
        _ => {
            let neutral = b.float(x.ty, if rounding == Down { 0.0 } else { -0.0 });
            fma(b, native, [x, y, neutral], rounding)
        }
    }
}

pub fn fma(b: &Builder, native: &Native, operands: [Value; 3], rounding: Rounding) -> Value {
    match rounding {
        NearestEven if native.fma => b.lanewise("fma", &operands),
        _ if native.directed_rounding => {
            native.instructions.rounded(b, FloatOp::Fma, &operands, rounding)
        }
        _ if native.fma => {
            let name = format!("corrected_fma.{rounding:?}");
            outlined(b, &name, operands[0].ty.element, &operands, |x| {
                corrected_fma(b, [0, 1, 2].map(|index| b.freeze(x[index])), rounding)
            })
        }
        _ => soft_fma(b, operands, rounding),
    }
}

/// Directed rounding from the hardware's fma, which is worth having as `expf` rounds one down.
fn corrected_fma(b: &Builder, [x, y, z]: [Value; 3], rounding: Rounding) -> Value {
    if rounding == Down {
        // See `signed_sum`.
        return b.fneg(corrected_fma(b, [b.fneg(x), y, b.fneg(z)], Rounding::Up));
    }
    let nearest = b.lanewise("fma", &[x, y, z]);
    // Knuth's two-sum: `nearest - z` is exactly `high + low`.
    let high = b.fsub(nearest, z);
    let taken = b.fsub(nearest, high);
    let low = b.fadd(b.fsub(nearest, b.fadd(high, taken)), b.fsub(taken, z));
    // `x * y - high` is exact whenever it is near `low`, so this has the sign of the true error.
    let error = b.fsub(b.lanewise("fma", &[x, y, b.fneg(high)]), low);

    // That fails if anything overflows, or if the product has bits below the least subnormal.
    let format = Format::of_value(x);
    let least_product = u64::from(format.fraction_bits + 4) << format.fraction_bits;
    let least_product = as_float(b, b.int(as_bits(b, x).ty, least_product));
    let no_product = b.or(is(b, x, OEQ, 0.0), is(b, y, OEQ, 0.0));
    let no_underflow = b.or(no_product, b.fcmp(OGE, abs(b, b.fmul(x, y)), least_product));
    let mut sound = b.and(no_underflow, is(b, abs(b, error), OLT, f64::INFINITY));
    if sound.ty.lanes > 1 {
        sound = b.eq(b.bitcast(sound, Type::int(sound.ty.lanes)), u64::MAX);
    }
    let corrected = Rounded::compared(b, as_bits(b, nearest), error, b.float(x.ty, 0.0));
    b.if_else(
        b.likely(sound),
        || vec![corrected.round(b, rounding)],
        || vec![soft_fma(b, [x, y, z], rounding)],
    )[0]
}

fn soft_fma(b: &Builder, operands: [Value; 3], rounding: Rounding) -> Value {
    if !is_single(operands[0]) {
        return double_fma(b, operands, Finish::Round(rounding));
    }
    outlined(b, &format!("fma.{rounding:?}"), Element::F32, &operands, |x| {
        let doubles = [0, 1, 2].map(|index| double(b, x[index]));
        to_single(b, fma_of_exact_product(b, doubles, rounding)).round(b, rounding)
    })
}

/// The fma of numbers from a format less than half as precise, ready to be narrowed to it.
pub fn fma_of_exact_product(b: &Builder, [x, y, z]: [Value; 3], rounding: Rounding) -> Value {
    signed_sum(b, [b.fmul(x, y), z], rounding, |sum, _| sum.round_to_odd(b))
}

/// An fma that is rounded to odd, and so can be rounded to nearest again. Of two neighbours one is
/// odd, and an exact result is the same both ways, but for the -0 of a cancellation.
pub fn odd_fma(b: &Builder, native: &Native, operands: [Value; 3]) -> Value {
    let [below, above] =
        [Down, Rounding::Up].map(|it| native.instructions.rounded(b, FloatOp::Fma, &operands, it));
    b.select(b.ne(b.and(as_bits(b, below), 1), 0), below, above)
}

/// The same without directed rounding, for f16. As in [`Rounded::sum`], one of the two differences
/// is the exact error, and the other has its sign or is zero. Nothing here can underflow.
pub fn odd_fma_of_halves(b: &Builder, [x, y, z]: [Value; 3]) -> Value {
    let fma = |z| b.lanewise("fma", &[x, y, z]);
    let nearest = fma(z);
    let error = b.fadd(fma(b.fsub(z, nearest)), b.fadd(fma(b.fneg(nearest)), z));
    let outwards = b.fmul(error, nearest);
    let inwards = b.resize(is(b, outwards, OLT, 0.0), 32, true);
    let inexact = b.resize(is(b, outwards, ONE, 0.0), 32, false);
    as_float(b, b.or(b.add(as_bits(b, nearest), inwards), inexact))
}

// An f64 quotient or root of f32 operands is an f32 only if it is exact, so it may be rounded again.

pub fn divide(b: &Builder, native: &Native, x: Value, y: Value, rounding: Rounding) -> Value {
    match rounding {
        NearestEven => b.fdiv(x, y),
        _ if native.directed_rounding => {
            native.instructions.rounded(b, FloatOp::Div, &[x, y], rounding)
        }
        _ if is_single(x) => to_single(b, b.fdiv(double(b, x), double(b, y))).round(b, rounding),
        _ => {
            let quotient = b.fdiv(x, y);
            let sign = b.lanewise("copysign", &[b.float(y.ty, 1.0), y]);
            by_remainder(b, quotient, b.fmul(y, sign), b.fmul(x, sign), rounding)
        }
    }
}

pub fn square_root(b: &Builder, native: &Native, x: Value, rounding: Rounding) -> Value {
    let root = |x| b.lanewise("sqrt", &[x]);
    match rounding {
        NearestEven => root(x),
        _ if native.directed_rounding => {
            native.instructions.rounded(b, FloatOp::Sqrt, &[x], rounding)
        }
        _ if is_single(x) => to_single(b, root(double(b, x))).round(b, rounding),
        _ => {
            let nearest = root(x);
            by_remainder(b, nearest, nearest, x, rounding)
        }
    }
}

/// Rounds the f64 solution of `solution * factor = product`, where `factor` is not negative.
fn by_remainder(
    b: &Builder,
    nearest: Value,
    factor: Value,
    product: Value,
    rounding: Rounding,
) -> Value {
    let remainder = double_fma(b, [b.fneg(nearest), factor, product], Finish::Odd);
    Rounded::compared(b, as_bits(b, nearest), remainder, b.float(nearest.ty, 0.0))
        .round(b, rounding)
}
