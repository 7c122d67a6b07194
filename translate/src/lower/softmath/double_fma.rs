//! The f64 fused multiply-add in integer arithmetic, as no wider format can hold its result.

use super::{Format, abs, as_bits, as_float, is};
use crate::ir::Rounding;
use crate::llvm::FloatPredicate::{OLT, UNE};
use crate::llvm::IntPredicate::{SGT, SLT, UGT};
use crate::llvm::{Builder, Type, Value};
use crate::lower::outlined_by_lane;

const DOUBLE: Format = Format::F64;

/// How many bits below the last place survive until the rounding.
const EXTRA_BITS: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Finish {
    Round(Rounding),
    /// To the odd neighbour, so that only an exact zero gives zero.
    Odd,
}

pub fn double_fma(b: &Builder, operands: [Value; 3], finish: Finish) -> Value {
    let name = match finish {
        Finish::Round(rounding) => format!("fma.{rounding:?}"),
        Finish::Odd => "fma.Odd".to_owned(),
    };
    outlined_by_lane(b, &name, &operands, |lane| {
        let (x, y, z) = (lane[0], lane[1], lane[2]);
        let finite = |value| is(b, abs(b, value), OLT, f64::INFINITY);
        let ordinary = |value| b.and(finite(value), is(b, value, UNE, 0.0));
        let ordinary_product = b.and(ordinary(x), ordinary(y));
        let rounds_down = finish == Finish::Round(Rounding::Down);
        // A product of zero, infinity or NaN is exact, and so is the sum.
        let product = b.fmul(x, y);
        let exact = match rounds_down {
            true => b.fneg(b.fsub(b.fneg(product), z)),
            false => b.fadd(product, z),
        };
        let (sum, cancelled) = finite_fma(b, [x, y, z].map(|value| as_bits(b, value)), finish);
        let zero = b.int(Type::I64, if rounds_down { DOUBLE.sign() } else { 0 });
        let sum = as_float(b, b.select(cancelled, zero, sum));
        b.select(ordinary_product, b.select(finite(z), sum, z), exact)
    })
}

/// The significand with its leading bit at 52, and the biased exponent that then goes with it.
/// Zero gets an exponent below that of any product.
fn decompose(b: &Builder, bits: Value) -> (Value, Value) {
    let field = b.lshr(b.and(bits, DOUBLE.infinity()), 52);
    let fraction = b.and(bits, DOUBLE.smallest_normal() - 1);
    let normal = b.ne(field, 0);
    let significand = b.select(normal, b.or(fraction, DOUBLE.smallest_normal()), fraction);
    let shift = b.sub(leading_zeros(b, significand), 11);
    let exponent = b.sub(b.select(normal, field, 1), shift);
    (b.shl(significand, shift), b.select(b.ne(significand, 0), exponent, -4096_i64 as u64))
}

fn leading_zeros(b: &Builder, x: Value) -> Value {
    b.resize(b.lanewise("ctlz", &[x, b.int(Type::I1, 0)]), 64, false)
}

/// Shifts a number whose top bit is clear, and sets the lowest bit if any set one is lost.
fn shift_right_sticky(b: &Builder, x: Value, amount: Value) -> Value {
    let bits = x.ty.bits();
    let amount = b.lanewise("umin", &[amount, b.int(amount.ty, (bits - 1).into())]);
    let amount = b.resize(amount, bits, false);
    let shifted = b.lshr(x, amount);
    b.or(shifted, b.resize(b.ne(b.shl(shifted, amount), x), bits, false))
}

/// The bits of the result for finite operands and a product that is not zero, and whether the
/// terms cancel instead.
fn finite_fma(b: &Builder, [x, y, z]: [Value; 3], finish: Finish) -> (Value, Value) {
    let [(x_digits, x_exponent), (y_digits, y_exponent), (z_digits, z_exponent)] =
        [x, y, z].map(|bits| decompose(b, bits));
    let wide = |value| b.resize(value, 128, false);

    // Each term's exponent is that of bit 124. Bits are only lost where little can cancel.
    let product = b.shl(b.mul(wide(x_digits), wide(y_digits)), 20);
    let product_exponent = b.sub(b.add(x_exponent, y_exponent), 1023);
    let exponent = b.lanewise("smax", &[product_exponent, z_exponent]);
    let negated_if =
        |negative, value: Value| b.select(negative, b.sub(b.int(value.ty, 0), value), value);
    let term = |digits, own_exponent, sign| {
        negated_if(
            b.icmp(SLT, sign, 0),
            shift_right_sticky(b, digits, b.sub(exponent, own_exponent)),
        )
    };
    let sum = b.add(
        term(product, product_exponent, b.xor(x, y)),
        term(b.shl(wide(z_digits), 72), z_exponent, z),
    );
    let negative = b.icmp(SLT, sum, 0);
    let magnitude = negated_if(negative, sum);

    // Bring the leading bit to 126, then keep the upper half.
    let shift = b.sub(leading_zeros(b, magnitude), 1);
    let digits = shift_right_sticky(b, b.shl(magnitude, wide(shift)), b.int(Type::I64, 64));
    let exponent = b.sub(b.add(exponent, 2), shift);
    let normal_exponent = b.lanewise("smax", &[exponent, b.int(Type::I64, 1)]);
    let digits =
        shift_right_sticky(b, b.resize(digits, 64, false), b.sub(normal_exponent, exponent));

    let all_extra = (1 << EXTRA_BITS) - 1;
    let overflow = b.icmp(SGT, exponent, 2046);
    let truncated = b.add(b.shl(b.sub(normal_exponent, 1), 52), b.lshr(digits, EXTRA_BITS));
    let truncated = b.select(overflow, b.int(Type::I64, DOUBLE.infinity() - 1), truncated);
    let extra = b.select(overflow, b.int(Type::I64, all_extra), b.and(digits, all_extra));
    let (inexact, last_bit) = (b.ne(extra, 0), b.and(truncated, 1));
    let outwards = match finish {
        Finish::Round(Rounding::NearestEven) => {
            b.icmp(UGT, b.add(extra, last_bit), 1 << (EXTRA_BITS - 1))
        }
        Finish::Round(Rounding::Zero) => b.int(Type::I1, 0),
        Finish::Round(Rounding::Down) => b.and(inexact, negative),
        Finish::Round(Rounding::Up) => b.and(inexact, b.not(negative)),
        Finish::Odd => b.and(inexact, b.eq(last_bit, 0)),
    };
    let rounded = b.add(truncated, b.resize(outwards, 64, false));
    (b.or(rounded, b.shl(b.resize(negative, 64, false), 63)), b.eq(sum, 0))
}
