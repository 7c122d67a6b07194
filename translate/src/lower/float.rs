//! Floating-point operations. The 16-bit formats are computed in a wider one.

use super::Native;
use super::softmath::{self, Format, arithmetic, as_bits, as_float, is_nan};
use crate::ir::{
    Approximation, Clamp, FloatClass, FloatMode, FloatOp, FloatRelation, FloatType, MinMax, Op,
    Relation, Rounding,
};
use crate::llvm::FloatPredicate::{self, OEQ, OGT, OLE, OLT, UNO};
use crate::llvm::IntPredicate::{UGT, ULE, ULT};
use crate::llvm::{Builder, Element, Type, Value};
use smallvec::SmallVec;

const CANONICALISED: &str = "anywarp.canonicalised";

pub fn lower(b: &Builder, native: &Native, op: FloatOp, mode: FloatMode, src: &[Value]) -> Value {
    let register = src[0].ty;
    let operand = |&bits: &Value| {
        let halves = Type::int(16).with_lanes(2 * register.lanes);
        let bits = if mode.packed { b.bitcast(bits, halves) } else { bits };
        // LLVM folds constants without regard to the hardware's mode.
        if mode.ftz && b.constant(bits).is_some() {
            Format::of(mode.ty).flush(b, bits)
        } else if mode.ftz && !flushes_operands(native, op, mode.ty) {
            flush(b, native, mode.ty, bits)
        } else if mode.ftz && native.explicit_flushes {
            // The hardware flushes it here, and the flush goes if all its users do.
            before_flush(b, bits)
        } else {
            bits
        }
    };
    let operands: SmallVec<[Value; 3]> = src.iter().map(operand).collect();
    let result = unpacked(b, native, op, mode, &operands);
    if mode.packed { b.bitcast(result, register) } else { result }
}

/// What `bits` were before they were flushed, if the hardware's mode did that.
pub fn before_flush(b: &Builder, bits: Value) -> Value {
    match b.is_marked(bits, CANONICALISED) {
        true => as_bits(b, b.operands(b.operands(bits)[0])[0]),
        false => bits,
    }
}

/// Notes of `to`, which holds only lanes of `from`, that it needs no flush if they need none.
pub fn moved(b: &Builder, from: &[Value], to: Value) -> Value {
    if from.iter().all(|&it| Format::is_flushed(b, it)) {
        Format::F32.mark_flushed(b, to)
    } else {
        to
    }
}

/// Whether `op` may take its operands from [`before_flush`].
pub fn flushes_by_itself(native: &Native, op: Op) -> bool {
    matches!(op, Op::Float(op, mode) if mode.ftz && flushes_operands(native, op, mode.ty))
}

fn flush(b: &Builder, native: &Native, ty: FloatType, bits: Value) -> Value {
    if native.flushes && ty == FloatType::F32 {
        if native.explicit_flushes && Format::is_flushed(b, bits) {
            return bits;
        }
        // This is free after arithmetic, and still flushes if LLVM removes a product by 1.
        let flushed = as_bits(b, b.lanewise("canonicalize", &[as_float(b, bits)]));
        return Format::F32.mark_flushed(b, b.mark(flushed, CANONICALISED));
    }
    let is_due = ty == FloatType::F32 && !Format::is_flushed(b, bits);
    match is_due.then(|| native.instructions.flush(b, bits)).flatten() {
        Some(flushed) => Format::F32.mark_flushed(b, flushed),
        None => Format::of(ty).flush(b, bits),
    }
}

fn flushes_operands(native: &Native, op: FloatOp, ty: FloatType) -> bool {
    use FloatOp::{Add, Compare, DivApprox, Fma, Max, Min, Mul, Sub};
    let flushes = matches!(op, Add | Sub | Mul | Fma | DivApprox | Min(_) | Max(_))
        || matches!(op, Compare(_)) && native.explicit_flushes;
    native.flushes && ty == FloatType::F32 && flushes
}

/// `op` on operands that are flushed already.
fn unpacked(b: &Builder, native: &Native, op: FloatOp, mode: FloatMode, src: &[Value]) -> Value {
    let FloatMode { ty, rounding, ftz, .. } = mode;
    let format = Format::of(ty);
    let x = |index: usize| softmath::widen(b, native, ty, src[index]);
    let magnitude = |bits| b.and(bits, format.sign() - 1);
    let flushed = |bits| if ftz { format.mark_flushed(b, bits) } else { bits };
    let in_halves =
        ty == FloatType::F16 && native.half_arithmetic && rounding == Rounding::NearestEven;
    let result = match op {
        FloatOp::Neg => return flushed(b.xor(src[0], format.sign())),
        FloatOp::Abs => return flushed(magnitude(src[0])),
        FloatOp::CopySign => return b.or(b.and(src[0], format.sign()), magnitude(src[1])),
        FloatOp::Test(class) => return is_class(b, format, class, magnitude(src[0])),
        FloatOp::Compare(relation) => return b.fcmp(predicate(relation), x(0), x(1)),
        FloatOp::Add => arithmetic::add(b, native, x(0), x(1), rounding),
        FloatOp::Sub => arithmetic::add(b, native, x(0), b.fneg(x(1)), rounding),
        // Through f32, LLVM would use a mixed-precision instruction that loses the sign of zero.
        FloatOp::Mul if in_halves => {
            b.float_cast(b.fmul(as_float(b, src[0]), as_float(b, src[1])), Element::F32)
        }
        FloatOp::Mul => arithmetic::multiply(b, native, x(0), x(1), rounding),
        FloatOp::Fma => match ty {
            FloatType::F32 | FloatType::F64 => {
                arithmetic::fma(b, native, [x(0), x(1), x(2)], rounding)
            }
            FloatType::F16 if in_halves => {
                let halves = [0, 1, 2].map(|index| as_float(b, src[index]));
                b.float_cast(b.lanewise("fma", &halves), Element::F32)
            }
            // The product is exact.
            FloatType::F16
                if b.constant(src[2]) == Some(0)
                    && native.fma
                    && rounding == Rounding::NearestEven =>
            {
                b.lanewise("fma", &[x(0), x(1), x(2)])
            }
            FloatType::F16 if native.directed_rounding && rounding == Rounding::NearestEven => {
                arithmetic::odd_fma(b, native, [x(0), x(1), x(2)])
            }
            FloatType::F16 if native.fma && rounding == Rounding::NearestEven => {
                arithmetic::odd_fma_of_halves(b, [x(0), x(1), x(2)])
            }
            FloatType::F16 => arithmetic::fma_of_exact_product(b, [x(0), x(1), x(2)], rounding),
            FloatType::BF16 => {
                let doubles = [0, 1, 2].map(|index| b.float_cast(x(index), Element::F64));
                arithmetic::fma_of_exact_product(b, doubles, rounding)
            }
        },
        FloatOp::Div => arithmetic::divide(b, native, x(0), x(1), rounding),
        FloatOp::Rcp => {
            let x = x(0);
            arithmetic::divide(b, native, b.float(x.ty, 1.0), x, rounding)
        }
        FloatOp::Sqrt => arithmetic::square_root(b, native, x(0), rounding),
        FloatOp::Min(rules) => extremum(b, native, OLT, rules, x(0), x(1)),
        FloatOp::Max(rules) => extremum(b, native, OGT, rules, x(0), x(1)),
        FloatOp::DivApprox => softmath::approximate_quotient(b, native, x(0), x(1), ftz),
        FloatOp::Approx(function) => {
            softmath::approximate(b, native, function, x(0), ftz && ty != FloatType::F16)
        }
    };
    let bits = softmath::narrow(b, native, clamp(b, mode.clamp, result), ty, rounding);
    let bits = match op {
        FloatOp::Min(rules) | FloatOp::Max(rules) if rules.propagate_nan => {
            format.canonical(b, b.fcmp(UNO, x(0), x(1)), bits)
        }
        _ if mode.clamp == Clamp::Relu => format.canonical(b, is_nan(b, result), bits),
        _ => bits,
    };
    // LLVM may fold an operation to an operand, which the hardware would have flushed.
    let may_be_subnormal = can_underflow(op) || flushes_operands(native, op, ty);
    if ftz && may_be_subnormal { flush(b, native, ty, bits) } else { flushed(bits) }
}

/// Whether operands that are not subnormal can give a result that is.
fn can_underflow(op: FloatOp) -> bool {
    use Approximation::{Cos, Lg2, Rsqrt, Sin, Sqrt, Tanh};
    !matches!(
        op,
        FloatOp::Min(_)
            | FloatOp::Max(_)
            | FloatOp::Sqrt
            | FloatOp::Approx(Sqrt | Rsqrt | Sin | Cos | Lg2 | Tanh)
    )
}

/// Every format holds the bounds, so this may come before the rounding as well as after it.
pub fn clamp(b: &Builder, clamp: Clamp, x: Value) -> Value {
    let (zero, one) = (b.float(x.ty, 0.0), b.float(x.ty, 1.0));
    match clamp {
        Clamp::None => x,
        Clamp::Unit => {
            let x = b.select(b.fcmp(OGT, x, zero), x, zero);
            b.select(b.fcmp(OLT, x, one), x, one)
        }
        Clamp::Relu => b.select(b.fcmp(OLE, x, zero), zero, x),
    }
}

/// The operand that stands in the relation `wins` to the other, where -0 is less than +0. A NaN
/// loses.
fn extremum(
    b: &Builder,
    native: &Native,
    wins: FloatPredicate,
    rules: MinMax,
    x: Value,
    y: Value,
) -> Value {
    let operand = |value| if rules.xorsign_abs { softmath::abs(b, value) } else { value };
    let (first, second) = (operand(x), operand(y));
    let mut result = if native.minimum_number {
        b.lanewise(if wins == OLT { "minimumnum" } else { "maximumnum" }, &[first, second])
    } else if let Some(result) = native.instructions.extremum(b, [first, second], wins == OGT) {
        result
    } else {
        let winner = b.select(b.fcmp(wins, first, second), first, second);
        let winner = as_bits(b, b.select(is_nan(b, second), first, winner));
        let first_bits = as_bits(b, first);
        let tie = if wins == OLT { b.or(winner, first_bits) } else { b.and(winner, first_bits) };
        as_float(b, b.select(b.fcmp(OEQ, first, second), tie, winner))
    };
    if rules.xorsign_abs {
        let sign = as_float(b, b.xor(as_bits(b, x), as_bits(b, y)));
        result = b.lanewise("copysign", &[result, sign]);
    }
    result
}

fn is_class(b: &Builder, format: Format, class: FloatClass, magnitude: Value) -> Value {
    let finite = b.icmp(ULT, magnitude, format.infinity());
    let subnormal = || b.icmp(ULT, b.sub(magnitude, 1), format.smallest_normal() - 1);
    match class {
        FloatClass::Finite => finite,
        FloatClass::Infinite => b.eq(magnitude, format.infinity()),
        FloatClass::Number => b.icmp(ULE, magnitude, format.infinity()),
        FloatClass::NotANumber => b.icmp(UGT, magnitude, format.infinity()),
        FloatClass::Normal => b.and(finite, b.not(subnormal())),
        FloatClass::Subnormal => subnormal(),
    }
}

fn predicate(relation: FloatRelation) -> FloatPredicate {
    use FloatPredicate::*;
    let (FloatRelation::Ordered(order) | FloatRelation::Unordered(order)) = relation else {
        return if relation == FloatRelation::Num { ORD } else { UNO };
    };
    let (ordered, unordered) = match order {
        Relation::Eq => (OEQ, UEQ),
        Relation::Ne => (ONE, UNE),
        Relation::Lt => (OLT, ULT),
        Relation::Le => (OLE, ULE),
        Relation::Gt => (OGT, UGT),
        Relation::Ge => (OGE, UGE),
    };
    if matches!(relation, FloatRelation::Ordered(_)) { ordered } else { unordered }
}
