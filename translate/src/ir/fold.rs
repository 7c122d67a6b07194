//! Evaluates the integer operations that addresses, lane numbers and conditions are made of.

use super::{ConvertOp, IntType, IntegerOp, Op, Relation, UnitOp};

fn number(ty: IntType, bits: u64) -> i128 {
    if ty.signed { ty.width.sign_extend(bits).into() } else { bits.into() }
}

pub fn holds<T: Ord>(relation: Relation, a: T, b: T) -> bool {
    match relation {
        Relation::Eq => a == b,
        Relation::Ne => a != b,
        Relation::Lt => a < b,
        Relation::Le => a <= b,
        Relation::Gt => a > b,
        Relation::Ge => a >= b,
    }
}

/// The result of `op` on constants, or `None` where that is left to LLVM.
pub fn evaluate(op: Op, src: &[u64]) -> Option<u64> {
    match op {
        Op::Integer(op, ty) => integer(op, ty, src),
        Op::Convert(ConvertOp::Move(_)) | Op::Unit(UnitOp::Copy) => Some(src[0]),
        Op::Convert(ConvertOp::Select(_)) => Some(if src[2] != 0 { src[0] } else { src[1] }),
        Op::Convert(ConvertOp::IntToInt { from, to, saturate: false }) => {
            Some(number(from, src[0]) as u64 & to.width.mask())
        }
        Op::Convert(ConvertOp::Pack { part, .. }) => {
            Some(src.iter().rev().fold(0, |whole, next| whole << part.bits() | next))
        }
        _ => None,
    }
}

fn integer(op: IntegerOp, ty: IntType, src: &[u64]) -> Option<u64> {
    let (a, b) = (number(ty, src[0]), src.get(1).map_or(0, |&bits| number(ty, bits)));
    let shift = || src[1].min(ty.width.bits().into());
    let result = match op {
        IntegerOp::Add => a + b,
        IntegerOp::Sub => a - b,
        IntegerOp::MulLo => a.wrapping_mul(b),
        IntegerOp::MulHi => a.wrapping_mul(b) >> ty.width.bits(),
        IntegerOp::MulWide => return Some(a.wrapping_mul(b) as u64 & ty.width.times(2).mask()),
        IntegerOp::Div => a.checked_div(b)?,
        IntegerOp::Rem => a.checked_rem(b)?,
        IntegerOp::Neg => -a,
        IntegerOp::Min => a.min(b),
        IntegerOp::Max => a.max(b),
        IntegerOp::And => a & b,
        IntegerOp::Or => a | b,
        IntegerOp::Xor => a ^ b,
        IntegerOp::Not => !a,
        IntegerOp::Shl => a << shift(),
        IntegerOp::Shr => a >> shift(),
        IntegerOp::Bfe if src[2] > 0 && src[1] + src[2] <= ty.width.bits().into() => {
            let top = a << (128 - src[1] - src[2]);
            let unused = 128 - src[2];
            if ty.signed { top >> unused } else { (top as u128 >> unused) as i128 }
        }
        IntegerOp::Compare(relation) => holds(relation, a, b).into(),
        _ => return None,
    };
    Some(result as u64 & ty.width.mask())
}
