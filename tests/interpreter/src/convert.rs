//! Moves, selections and conversions.

use super::Values;
use super::float;
use super::integer::{number, saturate};
use super::softfloat::{self, Unrounded, nearest, value};
use anywarp_ptx::ir::{ConvertOp, FloatType, Rounding, Width};
use smallvec::smallvec;

/// The results may have bits above their width, which the caller drops.
pub fn evaluate(op: ConvertOp, src: &[u64]) -> Values {
    let a = src[0];
    smallvec![match op {
        ConvertOp::Move(_) => a,
        ConvertOp::Select(_) => src[if src[2] != 0 { 0 } else { 1 }],
        ConvertOp::Pack { part, .. } => {
            src.iter().rev().fold(0, |upper: u64, bits| upper.unbounded_shl(part.bits()) | bits)
        }
        ConvertOp::Unpack { part, count } => {
            return (0..count.into()).map(|n: u32| a >> (n * part.bits())).collect();
        }
        ConvertOp::IntToInt { from, saturate: false, .. } => number(from, a) as u64,
        ConvertOp::IntToInt { from, to, saturate: true } => saturate(to, number(from, a)) as u64,
        ConvertOp::IntToFloat { from, to, rounding, clamp } => {
            float::clamp(to, Unrounded::integer(number(from, a)).round(to, rounding), clamp)
        }
        ConvertOp::FloatToInt { from, to, rounding, ftz } => {
            let whole = integral(value(from, flush(from, a, ftz)), rounding);
            if !whole.is_nan() {
                saturate(to, whole as i128) as u64
            } else if from == FloatType::F64 || to.width == Width::B64 {
                1 << (to.width.bits() - 1)
            } else {
                0
            }
        }
        ConvertOp::FloatToFloat { from, to, rounding, ftz, clamp, finite } => {
            let rounded = Unrounded::exact(value(from, flush(from, a, ftz))).round(to, rounding);
            // The largest number's bits come just before infinity's.
            let bounded = rounded - u64::from(finite && value(to, rounded).is_infinite());
            float::clamp(to, flush(to, bounded, ftz), clamp)
        }
        ConvertOp::RoundToIntegral { ty, rounding, ftz, clamp } => {
            float::clamp(ty, nearest(ty, integral(value(ty, flush(ty, a, ftz)), rounding)), clamp)
        }
    }]
}

fn flush(ty: FloatType, bits: u64, ftz: bool) -> u64 {
    softfloat::flush(ty, bits, ftz && ty == FloatType::F32)
}

fn integral(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::NearestEven => value.round_ties_even(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}
