//! The results that take no code of their own for each thread.

use super::graph::{Assumption, Cell, Graph, Id, size};
use crate::ir::{ConvertOp, IntType, IntegerOp, Op, Width, fold};
use Cell::{Constant, Part, Scalar};
use smallvec::SmallVec;

/// A constant beyond this is too likely to make its index wrap.
const MAX_OFFSET: u64 = 1 << 28;

impl Graph {
    /// One thread's result with this index, if it is a cell that needs at most a shared scalar.
    pub fn simplified(&mut self, op: Op, src: &[Cell], result: usize) -> Option<Cell> {
        let constant = |it: &Cell| if let Constant(bits) = *it { Some(bits) } else { None };
        let constants: Option<SmallVec<[u64; 4]>> = src.iter().map(constant).collect();
        if let Some(bits) = constants.and_then(|it| fold::evaluate(op, &it)) {
            return Some(Constant(bits));
        }
        match (op, src) {
            (Op::Integer(op, ty), _) => self.integer(op, ty, src),
            (Op::Convert(ConvertOp::Move(_)), &[x]) => Some(x),
            (Op::Convert(ConvertOp::Select(_)), &[x, y, Constant(is_x)]) => {
                Some(if is_x != 0 { x } else { y })
            }
            (Op::Convert(ConvertOp::Select(_)), &[x, y, _]) if x == y => Some(x),
            (Op::Convert(ConvertOp::Unpack { part, .. }), &[Constant(bits)]) => {
                Some(Constant(bits >> (result as u32 * part.bits()) & part.mask()))
            }
            (Op::Convert(ConvertOp::Unpack { part, .. }), &[Part(id, at)]) => {
                Some(Part(id, at + (result * size(part)) as i64))
            }
            (Op::Convert(ConvertOp::Pack { part, .. }), &[Part(id, at), ..]) => {
                let follows =
                    |(index, &it): (usize, &Cell)| it == Part(id, at + (index * size(part)) as i64);
                src.iter().enumerate().all(follows).then_some(src[0])
            }
            (Op::Convert(ConvertOp::IntToInt { from, to, saturate: false }), &[x]) => {
                let narrows = to.width.bits() <= from.width.bits();
                match x {
                    Part(..) if narrows && to.width != Width::Pred => Some(x),
                    Scalar(id, offset) if to.width != Width::Pred => {
                        let offset = if narrows { offset } else { self.exact(id, offset, from)? };
                        let resized = self.scalar(op, &[Scalar(id, 0)]);
                        self.facts[resized].zeros = self.facts[id].zeros.min(from.width.bits());
                        Some(Scalar(resized, offset & to.width.mask()))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn integer(&mut self, op: IntegerOp, ty: IntType, src: &[Cell]) -> Option<Cell> {
        use IntegerOp::{Add, And, MulLo, Neg, Not, Or, Shl, Shr, Sub};
        let (mask, as_is) = (ty.width.mask(), Op::Integer(op, ty));
        let scalar = |id, offset: u64| Some(Scalar(id, offset & mask));
        match (op, src) {
            (Add | MulLo | And | Or, &[x @ Constant(_), y @ (Scalar(..) | Part(..))]) => {
                self.integer(op, ty, &[y, x])
            }
            (And | MulLo, &[_, Constant(0)]) => Some(Constant(0)),
            (Add | Sub | Or | Shl | Shr, &[x, Constant(0)]) => Some(x),
            (And, &[x, Constant(bits)]) if bits == mask => Some(x),
            (Or, &[_, Constant(bits)]) if bits == mask => Some(Constant(mask)),
            _ if ty.width == Width::Pred => None,
            (Add, &[Scalar(x, a), Constant(b)]) => scalar(x, a.wrapping_add(b)),
            (Sub, &[Scalar(x, a), Constant(b)]) => scalar(x, a.wrapping_sub(b)),
            (Sub, &[Scalar(x, a), Scalar(y, b)]) if x == y => {
                Some(Constant(a.wrapping_sub(b) & mask))
            }
            (Add | Sub, &[Scalar(x, a), Scalar(y, b)]) => scalar(
                self.scalar(as_is, &[Scalar(x, 0), Scalar(y, 0)]),
                fold::evaluate(as_is, &[a, b])?,
            ),
            (Sub, &[Constant(a), Scalar(y, b)]) => {
                scalar(self.scalar(as_is, &[Constant(0), Scalar(y, 0)]), a.wrapping_sub(b))
            }
            (Neg, &[x]) => self.integer(Sub, ty, &[Constant(0), x]),
            (Not, &[x]) => self.integer(Sub, ty, &[Constant(mask), x]),
            (Shl, &[x @ Scalar(..), Constant(by)]) if by < ty.width.bits().into() => {
                self.integer(MulLo, ty, &[x, Constant(1 << by)])
            }
            (MulLo, &[Scalar(x, a), Constant(b)]) => {
                scalar(self.scalar(as_is, &[Scalar(x, 0), Constant(b)]), a.wrapping_mul(b))
            }
            (Shr, &[Scalar(x, a), Constant(by)])
                if ty.signed
                    && by + 1 == ty.width.bits().into()
                    && self.facts[x].varies
                    && !self.facts[x].is_late =>
            {
                // How a signed index is divided. Such an index is hardly ever negative.
                let offset = self.exact(x, a, ty)? as i64;
                self.assume(x, ty, -offset, i64::MAX);
                Some(Constant(0))
            }
            (Shr, &[Scalar(x, a), Constant(by)]) if by <= self.facts[x].zeros.into() => {
                let offset = self.exact(x, a, ty)? as i64 >> by;
                let shifted = self.scalar(as_is, &[Scalar(x, 0), Constant(by)]);
                let zeros = self.facts[x].zeros.min(ty.width.bits());
                self.facts[shifted].zeros = zeros.saturating_sub(by as u32);
                scalar(shifted, offset as u64)
            }
            (And | Or, &[Scalar(x, a), Constant(b)]) => {
                let unknown = u64::MAX << self.facts[x].zeros & mask;
                match op {
                    And if b & unknown == 0 => Some(Constant(a & b)),
                    And if b & unknown == unknown => scalar(x, a & b),
                    Or if b & unknown == 0 => scalar(x, a | b),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The offset as a signed number, on the assumption that adding it to the scalar does not wrap.
    pub fn exact(&mut self, id: Id, offset: u64, ty: IntType) -> Option<u64> {
        let offset = ty.width.sign_extend(offset);
        if offset == 0 {
            return Some(0);
        }
        if ty.width.bits() < 32 || offset.unsigned_abs() > MAX_OFFSET || self.facts[id].is_late {
            return None;
        }
        // The bounds are signed, so of u64 only the lower half is allowed.
        let most = (ty.width.mask() >> u32::from(ty.signed)).min(i64::MAX as u64) as i64;
        let least = if ty.signed { -most - 1 } else { 0 };
        self.assume(id, ty, least + (-offset).max(0), most - offset.max(0));
        Some(offset as u64)
    }

    fn assume(&mut self, id: Id, ty: IntType, least: i64, most: i64) {
        let bounds = self.assumptions.entry(Assumption::Within(id, ty)).or_insert((least, most));
        *bounds = (bounds.0.max(least), bounds.1.min(most));
    }
}
