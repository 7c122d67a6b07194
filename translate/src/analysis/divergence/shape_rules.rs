//! The shape of an instruction's result, from the shapes of its operands.
//!
//! A rule only has to say how lanes relate. The code then runs the instruction as it stands, on
//! each part's first lane.

use super::Lattice;
use super::shape::{Affine, DIVISIONS, LANES, Shape, Wrap, leader, same_within};
use crate::ir::{ControlOp, ConvertOp, Instruction, IntType, IntegerOp, Op, Special, Width, fold};
use smallvec::SmallVec;

/// Each wrap costs a check at every access.
const MAX_WRAPS: usize = 3;

/// Says how each lane's value relates to its neighbours', for a warp or a slice of one. A slice's
/// shapes repeat its pattern across the warp.
pub struct Shapes;

impl Lattice for Shapes {
    type Fact = Shape;

    fn constant(width: Width, bits: u64) -> Shape {
        Some(Affine::constant(width, |_| bits)).into()
    }

    fn uniform(width: Width) -> Shape {
        Some(Affine::uniform(width, 1)).into()
    }

    fn varying(_: Width) -> Shape {
        Shape::Varying
    }

    fn is_uniform(shape: &Shape) -> bool {
        shape.is_uniform()
    }

    fn merge(a: &Shape, b: &Shape, _: Width) -> Shape {
        a.meet(b)
    }

    fn result(&self, it: &Instruction, width: Width, src: &[Shape], lanes: u32) -> Shape {
        result(it.op, width, src, lanes)
    }
}

fn result(op: Op, width: Width, src: &[Shape], lanes: u32) -> Shape {
    let uniform = || Some(Affine::uniform(width, 1));
    let affine: Option<SmallVec<[&Affine; 4]>> = src.iter().map(Shape::affine).collect();
    match op {
        Op::Control(ControlOp::Special(Special::LaneId)) => {
            let zeros = if lanes as usize == LANES { width.bits() } else { lanes.ilog2() };
            Some(Affine::new(width, 1, zeros, |lane| lane as u64 % u64::from(lanes)))
        }
        Op::Control(ControlOp::Special(Special::WarpId)) => uniform(),
        _ if op.reads_lane() => uniform().filter(|_| src[1].is_uniform()),
        // With several parts, a few scalar operations would cost more than a vector one.
        Op::Float(..)
        | Op::Convert(
            ConvertOp::IntToFloat { .. }
            | ConvertOp::FloatToInt { .. }
            | ConvertOp::FloatToFloat { .. }
            | ConvertOp::RoundToIntegral { .. },
        ) => uniform().filter(|_| src.iter().all(Shape::is_uniform)),
        _ => affine.and_then(|src| {
            constant(op, width, &src)
                .or_else(|| patterned(op, &src))
                .or_else(|| Some(Affine::uniform(width, parts_uniform_above(0, &src)?)))
        }),
    }
    .into()
}

fn constant(op: Op, width: Width, src: &[&Affine]) -> Option<Affine> {
    if !src.iter().all(|source| source.is_constant()) {
        return None;
    }
    let lane = |lane: usize| {
        fold::evaluate(
            op,
            &src.iter().map(|source| source.offsets[lane]).collect::<SmallVec<[u64; 4]>>(),
        )
    };
    let values: Vec<u64> = (0..LANES).map(lane).collect::<Option<_>>()?;
    Some(Affine::constant(width, |lane| values[lane]))
}

/// The fewest parts within which every operand differs only in its known low `bits`.
fn parts_uniform_above(bits: u32, src: &[&Affine]) -> Option<usize> {
    DIVISIONS
        .into_iter()
        .find(|&parts| src.iter().all(|source| source.is_uniform_above(bits, parts)))
}

fn patterned(op: Op, src: &[&Affine]) -> Option<Affine> {
    match (op, src) {
        (Op::Integer(IntegerOp::Add, _), [a, b]) => sum(a, b),
        (Op::Integer(IntegerOp::Sub, _), [a, b]) => sum(a, &scaled(b, u64::MAX)),
        (Op::Integer(IntegerOp::Neg, _), [a]) => Some(scaled(a, u64::MAX)),
        (Op::Integer(IntegerOp::Not, _), [a]) => {
            sum(&scaled(a, u64::MAX), &Affine::constant(a.width, |_| u64::MAX))
        }
        (Op::Integer(IntegerOp::MulLo, _), [a, b]) => match (a.number(), b.number()) {
            (_, Some(factor)) => Some(scaled(a, factor)),
            (Some(factor), _) => Some(scaled(b, factor)),
            _ => Some(Affine::new(
                a.width,
                parts_uniform_above(0, src)?,
                a.trailing_zeros() + b.trailing_zeros(),
                |_| 0,
            )),
        },
        (Op::Integer(IntegerOp::Shl, _), [a, b]) => {
            Some(scaled(a, 1u64.unbounded_shl(b.number()? as u32)))
        }
        (Op::Integer(IntegerOp::Shr, _), [a, b]) if !a.is_constant() => {
            let shift = b.number()? as u32;
            Some(Affine::new(
                a.width,
                parts_uniform_above(a.zeros, &[a])?,
                a.zeros.saturating_sub(shift),
                |lane| a.low(a.zeros, lane).unbounded_shr(shift),
            ))
        }
        (Op::Integer(op @ (IntegerOp::And | IntegerOp::Or | IntegerOp::Xor), _), [a, b])
            if a.is_constant() =>
        {
            bitwise(op, b, a)
        }
        (Op::Integer(op @ (IntegerOp::And | IntegerOp::Or | IntegerOp::Xor), _), [a, b]) => {
            bitwise(op, a, b)
        }
        (Op::Integer(IntegerOp::Compare(relation), _), [a, b]) => {
            // The unknown high bits decide alike for a whole part, and if they tie, the low ones do.
            let bits = a.zeros.min(b.zeros);
            let least = parts_uniform_above(bits, src)?;
            let alike = |parts| {
                same_within(parts, |lane| {
                    fold::holds(relation, a.low(bits, lane), b.low(bits, lane))
                })
            };
            Some(Affine::uniform(
                Width::Pred,
                DIVISIONS.into_iter().find(|&parts| parts >= least && alike(parts))?,
            ))
        }
        (Op::Convert(ConvertOp::Select(_)), [a, b, condition]) if a.wraps.is_empty() => {
            a.meet(b, parts_uniform_above(0, &[condition])?)
        }
        (Op::Convert(ConvertOp::IntToInt { from, to, saturate: false }), [a])
            if to.width.bits() < from.width.bits() =>
        {
            Some(Affine::new(to.width, a.parts, a.zeros, |lane| a.offsets[lane]))
        }
        (Op::Convert(ConvertOp::IntToInt { from, to, saturate: false }), [a])
            if to.width != from.width =>
        {
            widened(a, from, to.width)
        }
        _ => None,
    }
}

/// The wraps of a result are those of its operands, in order; the emitter relies on that.
fn sum(a: &Affine, b: &Affine) -> Option<Affine> {
    let wraps = [&a.wraps[..], &b.wraps[..]].concat();
    let sum = Affine::new(a.width, a.parts.max(b.parts), a.zeros.min(b.zeros), |lane| {
        a.offsets[lane].wrapping_add(b.offsets[lane])
    });
    (wraps.len() <= MAX_WRAPS).then_some(Affine { wraps, ..sum })
}

fn scaled(a: &Affine, factor: u64) -> Affine {
    let zeros = if a.wraps.is_empty() { a.zeros + factor.trailing_zeros() } else { 0 };
    let wraps = a
        .wraps
        .iter()
        .map(|wrap| Wrap { scale: wrap.scale.wrapping_mul(factor), ..wrap.clone() })
        .collect();
    Affine {
        wraps,
        ..Affine::new(a.width, a.parts, zeros, |lane| a.offsets[lane].wrapping_mul(factor))
    }
}

fn bitwise(op: IntegerOp, a: &Affine, b: &Affine) -> Option<Affine> {
    let apply = |x: u64, y: u64| match op {
        IntegerOp::And => x & y,
        IntegerOp::Or => x | y,
        _ => x ^ y,
    };
    let bits = a.zeros.min(b.zeros);
    if b.is_constant() && a.wraps.is_empty() {
        let high_is = |pattern: u64| {
            b.offsets.iter().all(|offset| offset.unbounded_shr(bits) == pattern.unbounded_shr(bits))
        };
        let combined = |lane: usize| apply(a.offsets[lane], b.offsets[lane]);
        match op {
            IntegerOp::And if high_is(0) => return Some(Affine::constant(a.width, combined)),
            IntegerOp::And if high_is(a.width.mask()) => {
                return Some(Affine::new(a.width, a.parts, bits, combined));
            }
            IntegerOp::Or | IntegerOp::Xor if high_is(0) => {
                return Some(Affine::new(a.width, a.parts, bits, combined));
            }
            _ => {}
        }
    }
    let zeros = if op == IntegerOp::And {
        bits.max(a.trailing_zeros()).max(b.trailing_zeros())
    } else {
        bits
    };
    Some(Affine::new(a.width, parts_uniform_above(bits, &[a, b])?, zeros, |lane| {
        apply(a.low(bits, lane), b.low(bits, lane))
    }))
}

fn widened(a: &Affine, from: IntType, to: Width) -> Option<Affine> {
    let parts = parts_uniform_above(a.zeros, &[a]);
    if parts == Some(a.parts) || from.width != Width::B32 {
        return Some(Affine::new(to, parts?, a.zeros, |lane| a.low(a.zeros, lane)));
    }
    let offsets: [i64; LANES] = std::array::from_fn(|lane| a.distance(leader(lane, a.parts), lane));
    let wraps = vec![Wrap { signed: from.signed, scale: 1, offsets }];
    offsets
        .iter()
        .all(|offset| offset.abs() < 1 << 24)
        .then(|| Affine { wraps, ..Affine::new(to, a.parts, 0, |lane| offsets[lane] as u64) })
}
