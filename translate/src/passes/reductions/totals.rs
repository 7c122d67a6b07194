//! What a ladder can combine, and what takes its place.

use crate::ir::IntegerOp::{And, Shr, Xor};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Clamp, ControlOp, Editor, FloatMode, FloatOp, FloatRelation, FloatType, IntType, IntegerOp,
    LaneOp, MinMax, Op, Reduction, Special, WARP_SIZE, Width,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Integer(Reduction),
    /// Of floats, in halves: first the lanes that are 16 apart, then 8, and so on.
    Sum(FloatMode),
    /// The least or the greatest float, by this operation.
    Extremum(FloatOp, FloatMode),
}

#[derive(Clone, Copy)]
pub enum Total {
    Reduce(Kind),
    Scan(Reduction),
}

impl Kind {
    pub fn of(op: Op) -> Option<Self> {
        Some(match op {
            Op::Integer(op, ty) if ty.width == Width::B32 => Self::Integer(match op {
                IntegerOp::Add => Reduction::Add,
                IntegerOp::Min => Reduction::Min { signed: ty.signed },
                IntegerOp::Max => Reduction::Max { signed: ty.signed },
                IntegerOp::And => Reduction::And,
                IntegerOp::Or => Reduction::Or,
                IntegerOp::Xor => Reduction::Xor,
                _ => return None,
            }),
            Op::Float(op, mode) if mode.ty == FloatType::F32 && mode.clamp == Clamp::None => {
                match op {
                    FloatOp::Add => Self::Sum(mode),
                    FloatOp::Min(rules) | FloatOp::Max(rules) => {
                        let is_plain = rules == MinMax { propagate_nan: false, xorsign_abs: false };
                        is_plain.then_some(Self::Extremum(op, mode))?
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    pub fn ignores_zero(self) -> bool {
        use Reduction::{Add, Max, Or, Xor};
        matches!(self, Self::Integer(Add | Or | Xor | Max { signed: false }))
    }

    /// Whether a step may combine the values of these two sets of lanes.
    pub fn may_join(self, own: u32, other: u32) -> bool {
        match self {
            Self::Integer(Reduction::Add | Reduction::Xor) => own & other == 0,
            Self::Sum(_) => {
                own != other && own.rotate_left(WARP_SIZE / 2 / own.count_ones()) == other
            }
            Self::Integer(_) | Self::Extremum(..) => true,
        }
    }
}

impl Total {
    pub fn emit(self, editor: &mut Editor<'_>, value: Operand, scalars: u64) -> Operand {
        match self {
            Self::Scan(kind) => editor.value(Op::Lanes(LaneOp::Scan(kind)), &[value]),
            Self::Reduce(Kind::Integer(kind)) => {
                editor.value(Op::Lanes(LaneOp::Reduce(kind)), &[value])
            }
            Self::Reduce(Kind::Sum(mode)) => {
                sum(editor, Op::Float(FloatOp::Add, mode), value, scalars)
            }
            Self::Reduce(Kind::Extremum(op, mode)) => extremum(editor, op, mode, value),
        }
    }
}

/// A target's own reduction promises no order. This is the ladder's, but it ends in scalars.
fn sum(editor: &mut Editor<'_>, add: Op, mut value: Operand, scalars: u64) -> Operand {
    const READ: Op = Op::Lanes(LaneOp::ReadConverged);
    let lane = editor.value(Op::Control(ControlOp::Special(Special::LaneId)), &[]);
    for distance in [16, 8, 4, 2, 1].into_iter().filter(|&it| it >= scalars) {
        let other = editor.u32(Xor, lane, Imm(distance));
        let theirs = editor.value(READ, &[value, other]);
        value = editor.value(add, &[value, theirs]);
    }
    let mut sums = Vec::from_iter((0..scalars).map(|lane| editor.value(READ, &[value, Imm(lane)])));
    while sums.len() > 1 {
        let (lower, upper) = sums.split_at(sums.len() / 2);
        sums = lower.iter().zip(upper).map(|(&x, &y)| editor.value(add, &[x, y])).collect();
    }
    sums[0]
}

/// Compares floats as integers, which puts -0 below +0. A NaN becomes the integer that loses, and
/// that turns back into a NaN.
fn extremum(editor: &mut Editor<'_>, op: FloatOp, mode: FloatMode, value: Operand) -> Operand {
    let flip_if_negative = |editor: &mut Editor<'_>, bits| {
        let signs = editor.integer(Shr, IntType::S32, bits, Imm(31));
        let flips = editor.u32(And, signs, Imm(0x7fff_ffff));
        editor.u32(Xor, bits, flips)
    };
    let (kind, loser) = match op {
        FloatOp::Min(_) => (Reduction::Min { signed: true }, 0x7fff_ffff),
        _ => (Reduction::Max { signed: true }, 0x8000_0000),
    };
    let is_nan = editor.value(Op::Float(FloatOp::Compare(FloatRelation::Nan), mode), &[value; 2]);
    let key = flip_if_negative(editor, value);
    let key = editor.select(Width::B32, is_nan, Imm(loser), key);
    let best = editor.value(Op::Lanes(LaneOp::Reduce(kind)), &[key]);
    let best = flip_if_negative(editor, best);
    // Flushing keeps the order, so it may come last.
    if mode.ftz { editor.value(Op::Float(op, mode), &[best; 2]) } else { best }
}
