//! The `.approx` functions. The polynomials interpolate at Chebyshev nodes.

use super::{Format, abs, as_bits, as_float, is, is_nan, scaled};
use crate::ir::Approximation;
use crate::llvm::FloatPredicate::{OEQ, OGT, OLT};
use crate::llvm::{Builder, Element, Value};
use crate::lower::{Native, outlined};
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

/// `(2^x - 1) / x` for `|x| <= 1/2`.
const EXP2: [f64; 6] =
    [LN_2, 0.240226507, 0.0555035695, 0.00961808302, 0.00133908633, 0.000154531634];

/// `log2(1 + x) / x` for `1 + x` between `sqrt(1/2)` and `sqrt(2)`.
const LOG2: [f64; 9] = [
    LOG2_E,
    -0.721347451,
    0.480910748,
    -0.360693276,
    0.287903249,
    -0.239169881,
    0.216078222,
    -0.205861881,
    0.123109683,
];

/// `sin(x) / x` and `cos(x)` in `x^2`, for `|x| <= pi/4`.
const SIN: [f64; 4] = [1.0, -0.166666642, 0.00833272282, -0.00019582524];
const COS: [f64; 5] = [1.0, -0.5, 0.0416666493, -0.0013887533, 2.44566345e-5];

/// Taylor's series of `tanh(x) / x` in `x^2`, used for `|x| < 1/4`.
const TANH: [f64; 4] = [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0];

/// Adding this to a small f32 rounds it to a whole number, which the sum's lowest bits then hold.
const ROUNDER: f64 = (3 << 22) as f64;

/// With `ftz`, `x` is not subnormal and the caller flushes the result.
pub fn approximate(
    b: &Builder,
    native: &Native,
    function: Approximation,
    x: Value,
    ftz: bool,
) -> Value {
    let math = Math { b, native };
    if x.ty.element == Element::F64 && ftz {
        // These forms work on the upper 32 bits alone.
        let upper = |x| as_float(b, b.and(as_bits(b, x), u64::MAX << 32));
        let result = approximate(b, native, function, upper(x), false);
        let bits = Format::F64.canonical(b, is_nan(b, result), as_bits(b, result));
        return upper(as_float(b, bits));
    }
    let long =
        |name, body: &dyn Fn(Value) -> Value| outlined(b, name, Element::F32, &[x], |x| body(x[0]));
    if let Some(result) = native.instructions.approximate(b, function, x, ftz) {
        return result;
    }
    match function {
        Approximation::Rcp => b.fdiv(b.float(x.ty, 1.0), x),
        Approximation::Sqrt => b.lanewise("sqrt", &[x]),
        Approximation::Rsqrt => math.rsqrt(x),
        Approximation::Ex2 => math.exp2(x),
        Approximation::Lg2 => long("lg2", &|x| math.log2(x)),
        Approximation::Sin => long("sin", &|x| math.sine(x, 0)),
        Approximation::Cos => long("cos", &|x| math.sine(x, 1)),
        Approximation::Tanh => long("tanh", &|x| math.tanh(x)),
    }
}

/// `div.approx`: a divisor whose reciprocal is subnormal counts as infinite.
pub fn approximate_quotient(b: &Builder, native: &Native, x: Value, y: Value, ftz: bool) -> Value {
    if let Some(quotient) = native.instructions.approximate_quotient(b, x, y, ftz) {
        return quotient;
    }
    let huge = is(b, abs(b, y), OGT, 1.0 / f64::from(f32::MIN_POSITIVE));
    b.fdiv(x, b.select(huge, scaled(b, y, f64::INFINITY), y))
}

#[derive(Clone, Copy)]
struct Math<'a, 'ctx> {
    b: &'a Builder<'ctx>,
    native: &'a Native,
}

impl Math<'_, '_> {
    /// `x * y + z`, fused or not.
    fn multiply_add(self, x: Value, y: Value, z: Value) -> Value {
        let b = self.b;
        if self.native.fma { b.lanewise("fma", &[x, y, z]) } else { b.fadd(b.fmul(x, y), z) }
    }

    /// The constant term comes first.
    fn polynomial(self, x: Value, coefficients: &[f64]) -> Value {
        let terms = coefficients.iter().rev().map(|&value| self.b.float(x.ty, value));
        terms.reduce(|sum, term| self.multiply_add(sum, x, term)).expect("there are coefficients")
    }

    /// Keeps a NaN.
    fn clamp(self, x: Value, least: f64, greatest: f64) -> Value {
        let b = self.b;
        let x = b.select(is(b, x, OLT, least), b.float(x.ty, least), x);
        b.select(is(b, x, OGT, greatest), b.float(x.ty, greatest), x)
    }

    /// The nearest whole number, as an f32 and as an integer.
    fn whole_part(self, x: Value) -> (Value, Value) {
        let (b, rounder) = (self.b, self.b.float(x.ty, ROUNDER));
        let sum = b.fadd(x, rounder);
        (b.fsub(sum, rounder), b.sub(as_bits(b, sum), as_bits(b, rounder)))
    }

    fn rsqrt(self, x: Value) -> Value {
        let (b, one) = (self.b, self.b.float(x.ty, 1.0));
        let Some(estimate) = self.native.instructions.rsqrt_estimate(b, x) else {
            return b.fdiv(one, b.lanewise("sqrt", &[x]));
        };
        let error = self.multiply_add(b.fneg(b.fmul(x, estimate)), estimate, one);
        let step = scaled(b, estimate, 0.5);
        // For zero and infinity the estimate is exact, and its error is NaN.
        b.select(is_nan(b, error), estimate, self.multiply_add(step, error, estimate))
    }

    fn exp2(self, x: Value) -> Value {
        let b = self.b;
        if self.native.exp2 {
            return b.lanewise("exp2", &[x]);
        }
        // At the lower bound both factors below are zero, which is quicker than an underflow.
        let x = self.clamp(x, -254.0, 254.0);
        let (whole, exponent) = self.whole_part(x);
        let fraction = b.fsub(x, whole);
        let power =
            self.multiply_add(self.polynomial(fraction, &EXP2), fraction, b.float(x.ty, 1.0));
        let unless_tiny = b.select(is(b, x, OLT, -200.0), b.float(x.ty, 0.0), power);
        if let Some(result) = self.native.instructions.scale(b, unless_tiny, whole) {
            return result;
        }
        // Two factors reach the subnormals and infinity.
        let factor = |exponent| as_float(b, b.shl(b.add(exponent, 127), 23));
        let first = b.ashr(exponent, 1);
        b.fmul(b.fmul(power, factor(first)), factor(b.sub(exponent, first)))
    }

    fn log2(self, x: Value) -> Value {
        let b = self.b;
        let number = |value| b.float(x.ty, value);
        let subnormal = is(b, x, OLT, f32::MIN_POSITIVE.into());
        let normal = b.select(subnormal, scaled(b, x, Format::F32.smallest_normal() as f64), x);
        let bits = as_bits(b, normal);
        let exponent = b.ashr(b.sub(bits, u64::from(0.5_f32.sqrt().to_bits())), 23);
        let excess = b.fsub(as_float(b, b.sub(bits, b.shl(exponent, 23))), number(1.0));
        let exponent = b.select(subnormal, b.sub(exponent, 23), exponent);
        let whole = b.signed_to_float(exponent, Element::F32);
        let logarithm = self.multiply_add(self.polynomial(excess, &LOG2), excess, whole);
        let positive = b.select(is(b, x, OLT, f64::INFINITY), logarithm, x);
        let other = b.select(is(b, x, OEQ, 0.0), number(f64::NEG_INFINITY), number(f64::NAN));
        b.select(is(b, x, OGT, 0.0), positive, other)
    }

    /// The sine of `x` plus some quarter turns.
    fn sine(self, x: Value, quarter_turns: u64) -> Value {
        // Pi/2 in parts so short that their multiples are exact.
        const PARTS: [f64; 2] = [201.0 / 128.0, 507.0 / 1048576.0];
        let b = self.b;
        let (turns, quadrant) = self.whole_part(scaled(b, x, FRAC_2_PI));
        let parts = [PARTS[0], PARTS[1], FRAC_PI_2 - PARTS[0] - PARTS[1]].into_iter();
        let angle =
            parts.fold(x, |rest, part| self.multiply_add(turns, b.float(x.ty, -part), rest));
        // A huge argument has no accurate result, but still gets one between -1 and 1.
        let angle = self.clamp(angle, -1.0, 1.0);
        let square = b.fmul(angle, angle);
        let (sine, cosine) =
            (b.fmul(angle, self.polynomial(square, &SIN)), self.polynomial(square, &COS));
        let quadrant = b.add(quadrant, quarter_turns);
        let magnitude = b.select(b.eq(b.and(quadrant, 1), 0), sine, cosine);
        as_float(b, b.xor(as_bits(b, magnitude), b.shl(b.and(quadrant, 2), 30)))
    }

    fn tanh(self, x: Value) -> Value {
        let b = self.b;
        let (magnitude, one) = (abs(b, x), b.float(x.ty, 1.0));
        let near_zero = b.fmul(x, self.polynomial(b.fmul(x, x), &TANH));
        let growth = self.exp2(scaled(b, magnitude, 2.0 * LOG2_E));
        let elsewhere = b.fsub(one, b.fdiv(b.float(x.ty, 2.0), b.fadd(growth, one)));
        b.select(is(b, magnitude, OLT, 0.25), near_zero, b.lanewise("copysign", &[elsewhere, x]))
    }
}
