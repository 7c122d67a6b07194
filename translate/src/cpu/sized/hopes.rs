//! The instructions whose results are the same in every lane of nearly every warp.

use crate::analysis::divergence::shape::{LANES, Shape};
use crate::analysis::divergence::{Lattice, Shapes};
use crate::ir::IntegerOp::{Add, And, Compare, Div, MulLo, Rem, Sub, Xor};
use crate::ir::Operand::{self, Imm};
use crate::ir::Relation::{Ge, Gt, Le, Lt};
use crate::ir::{
    ControlOp, Editor, Instruction, IntType, MemoryOp, Op, Reg, Space, Special, Width,
};
use rustc_hash::FxHashSet;

/// An index that rises by `step` from lane to lane is divided by a length, or compared with one.
#[derive(Clone, Copy)]
pub struct Hope {
    step: u64,
}

impl Hope {
    pub fn of(it: &Instruction, src: &[Shape]) -> Option<Self> {
        // A length must hold so many warps for the hope to pay.
        let warps = match it.op {
            Op::Integer(Div | Rem, ty) if ty.width.bits() >= 32 => 2,
            Op::Integer(Compare(Lt | Le | Gt | Ge), ty) if ty.width.bits() >= 32 => 4,
            _ => return None,
        };
        let (index, length) = (src[0].affine()?, src[1].affine().filter(|_| src[1].is_uniform())?);
        let step = u64::try_from(index.distance(0, 1)).ok().filter(|it| (1..=64).contains(it))?;
        let is_even = (0..LANES).all(|lane| index.distance(0, lane) == step as i64 * lane as i64);
        let is_plain = index.parts == 1 && index.wraps.is_empty() && !index.is_constant();
        let is_long = match length.number() {
            Some(length) => length >= warps * step * LANES as u64,
            None => !matches!(it.op, Op::Integer(Compare(_), _)),
        };
        let is_sure = Shapes.result(it, Width::Pred, src, LANES as u32).is_uniform();
        (is_even && is_plain && is_long && !is_sure).then_some(Self { step })
    }

    /// Whether the hope holds, and what the instruction then gives. Both are right for each lane by
    /// itself, whatever the others hold.
    pub fn test(self, editor: &mut Editor<'_>, it: &Instruction) -> (Operand, Operand) {
        let (Op::Integer(op, given), &[index, length]) = (it.op, &it.src[..]) else {
            unreachable!("a hope has two integers")
        };
        let (ty, truth) = (IntType::unsigned(given.width), IntType::unsigned(Width::Pred));
        let span = self.step * (LANES as u64 - 1);
        let lane = editor.value(Op::Control(ControlOp::Special(Special::LaneId)), &[]);
        let lane = editor.resize(lane, IntType::U32, ty.width);
        let ahead = editor.integer(MulLo, ty, lane, Imm(self.step));
        let first = editor.integer(Sub, ty, index, ahead);
        let is_in_range = editor.integer(Compare(Le), ty, first, Imm(ty.width.mask() / 2 - span));
        let (agrees, result) = if let Compare(_) = op {
            let last = editor.integer(Add, ty, first, Imm(span));
            let [first, last] = [first, last].map(|end| editor.value(it.op, &[end, length]));
            let differs = editor.integer(Xor, truth, first, last);
            (editor.integer(Xor, truth, differs, Imm(1)), first)
        } else {
            let quotient = editor.integer(Div, ty, first, length);
            let whole = editor.integer(MulLo, ty, quotient, length);
            let left = editor.integer(Sub, ty, first, whole);
            let reach = editor.integer(Add, ty, left, Imm(span));
            // As a signed test this also fails for a length of 0, or a negative one.
            let agrees = editor.integer(Compare(Lt), IntType { signed: true, ..ty }, reach, length);
            (agrees, if op == Div { quotient } else { editor.integer(Add, ty, left, ahead) })
        };
        (editor.integer(And, truth, is_in_range, agrees), result)
    }
}

/// Shapes as they are if the hopes for these registers hold, before addresses are flattened.
pub struct Hopeful<'a>(pub &'a FxHashSet<Reg>);

impl Lattice for Hopeful<'_> {
    type Fact = Shape;

    fn constant(width: Width, bits: u64) -> Shape {
        Shapes::constant(width, bits)
    }

    fn uniform(width: Width) -> Shape {
        Shapes::uniform(width)
    }

    fn varying(width: Width) -> Shape {
        Shapes::varying(width)
    }

    fn is_uniform(shape: &Shape) -> bool {
        shape.is_uniform()
    }

    fn merge(a: &Shape, b: &Shape, width: Width) -> Shape {
        Shapes::merge(a, b, width)
    }

    fn result(&self, it: &Instruction, width: Width, src: &[Shape], lanes: u32) -> Shape {
        let is_hoped = self.0.contains(&it.dst[0]) && Hope::of(it, src).is_some();
        match it.op {
            Op::Memory(MemoryOp::Load(access))
                if matches!(access.space, Space::Local | Space::Generic) =>
            {
                Shape::Varying
            }
            Op::Integer(Rem, ty) if is_hoped => {
                let difference = Instruction { op: Op::Integer(Sub, ty), ..it.clone() };
                Shapes.result(&difference, width, &[src[0].clone(), Self::uniform(width)], lanes)
            }
            _ if is_hoped => Self::uniform(width),
            _ => Shapes.result(it, width, src, lanes),
        }
    }
}
