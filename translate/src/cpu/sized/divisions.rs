//! Spells each division by a constant so that the analysis of shapes can follow it.
//!
//! Programs divide by multiplying with a reciprocal, which hides what they do. And if the divisor
//! is a multiple of 32, a shift ahead of the division shows that a warp has one quotient:
//!
//! ```text
//! (mulhi(i, 0x55555556) + i) >> 11        =>        (i >> 9) / 3
//! ```

use crate::ir::IntegerOp::{Add, And, Div, MulHi, MulLo, Rem, Shr, Sub};
use crate::ir::Operand::{self, Imm};
use crate::ir::{Body, Editor, IntType, Op};
use rustc_hash::FxHashMap;

/// Leaves dead and repeated code.
pub fn simplify(kernel: &mut Body) {
    // The low word of `dividend * factor >> 32`, for a factor of up to 33 bits.
    let mut products = FxHashMap::<Operand, (Operand, u64)>::default();
    kernel.rewrite(|editor, it| {
        let (Op::Integer(op, ty), &[dst], &[a, b]) = (it.op, &it.dst[..], &it.src[..]) else {
            return editor.keep(it);
        };
        let plus_dividend = |product, other| {
            let (dividend, factor) = *products.get(&product)?;
            (dividend == other && factor >> 32 == 0).then_some((dividend, factor + (1 << 32)))
        };
        let value = match (op, b) {
            _ if ty.signed => None,
            (MulHi, Imm(factor)) if ty == IntType::U32 => {
                products.insert(dst.into(), (a, factor));
                None
            }
            (Add, _) => {
                let sum = plus_dividend(a, b).or(plus_dividend(b, a));
                products.extend(sum.map(|sum| (dst.into(), sum)));
                None
            }
            (Shr, Imm(shift @ ..32)) => products.get(&a).and_then(|&(dividend, factor)| {
                let quotient = divide(editor, ty, dividend, divisor(factor, shift)?);
                // The sum has lost its carry.
                Some(editor.u32(And, quotient, Imm(ty.width.mask() >> shift)))
            }),
            (Div, Imm(divisor @ 2..)) => Some(divide(editor, ty, a, divisor)),
            (Rem, Imm(divisor @ 2..)) => {
                let quotient = divide(editor, ty, a, divisor);
                let whole = editor.integer(MulLo, ty, quotient, b);
                Some(editor.integer(Sub, ty, a, whole))
            }
            _ => None,
        };
        match value {
            Some(value) => editor.assign(dst, value),
            None => editor.keep(it),
        }
    });
}

/// The `d` for which `x * factor >> 32 + shift` is `x / d` for every word `x`, by the bound of
/// Granlund and Montgomery (1994).
fn divisor(factor: u64, shift: u64) -> Option<u64> {
    let (factor, one) = (u128::from(factor), 1u128 << (32 + shift));
    let divisor = u32::try_from(one.div_ceil(factor.max(1))).ok()?;
    (factor * u128::from(divisor) - one <= 1 << shift).then_some(divisor.into())
}

fn divide(editor: &mut Editor<'_>, ty: IntType, dividend: Operand, divisor: u64) -> Operand {
    // With fewer zeros each part of a warp has a quotient. In long rows it is better to hope for one.
    let zeros = match divisor.trailing_zeros() {
        zeros @ 5.. => zeros,
        zeros @ 3.. if divisor < 128 => zeros,
        _ => 0,
    };
    let shifted = editor.integer(Shr, ty, dividend, Imm(zeros.into()));
    editor.integer(Div, ty, shifted, Imm(divisor >> zeros))
}
