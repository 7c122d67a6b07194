//! Cheaper forms of a vector, which the instructions of one block reveal. LLVM drops the vector
//! itself if only these are used.

use super::Emitter;
use super::registers::Held;
use crate::ir::{ConvertOp, Instruction, IntType, IntegerOp, Op, Relation, Width};
use crate::llvm::{IntPredicate, Type, Value};

#[derive(Clone, Copy)]
pub enum Shortcut {
    /// A predicate, as a mask.
    Bits(Value),
    Indexed(Indexed),
    /// No cheaper, but made of what each lane loaded, so that it has no pattern to look for.
    Data,
}

/// A 64-bit value that is `base + index * scale`, with a scalar base and signed 32-bit indices.
#[derive(Clone, Copy)]
pub struct Indexed {
    pub base: Value,
    pub indices: Value,
    pub scale: u64,
    is_data: bool,
}

impl Held {
    pub fn indexed(&self) -> Option<Indexed> {
        match self.shortcut? {
            Shortcut::Indexed(indexed) => Some(indexed),
            _ => None,
        }
    }

    pub fn is_data(&self) -> bool {
        matches!(
            self.shortcut,
            Some(Shortcut::Data | Shortcut::Indexed(Indexed { is_data: true, .. }))
        )
    }

    fn has_cheap_bits(&self) -> bool {
        self.shape.affine().is_some() || matches!(self.shortcut, Some(Shortcut::Bits(_)))
    }
}

impl Emitter<'_, '_> {
    pub(super) fn shortcut(&self, instruction: &Instruction, src: &[Held]) -> Option<Shortcut> {
        use IntegerOp::{And, Compare, Not, Or, Xor};
        let b = self.b;
        let bits = match (instruction.op, src) {
            (Op::Integer(Compare(relation), ty), [x, y]) => self.compared(relation, ty, x, y)?,
            (Op::Integer(op, ty), _) if ty.width == Width::Pred => match (op, src) {
                _ if !src.iter().all(Held::has_cheap_bits) => return None,
                (And, [x, y]) => b.and(x.bits(b), y.bits(b)),
                (Or, [x, y]) => b.or(x.bits(b), y.bits(b)),
                (Xor, [x, y]) => b.xor(x.bits(b), y.bits(b)),
                (Not, [x]) => b.not(x.bits(b)),
                _ => return None,
            },
            (op, _) => {
                let data = src.iter().any(Held::is_data).then_some(Shortcut::Data);
                return self.indexed(op, src).map(Shortcut::Indexed).or(data);
            }
        };
        Some(Shortcut::Bits(bits))
    }

    /// A count that goes up by one a lane, against a limit: the lanes below it come first.
    fn compared(&self, relation: Relation, ty: IntType, x: &Held, y: &Held) -> Option<Value> {
        use Relation::{Ge, Gt, Le, Lt};
        let b = self.b;
        let (counter, limit, inclusive, below) = match (relation, y.shape.is_uniform()) {
            (Lt | Le | Ge | Gt, true) => {
                (x, y, matches!(relation, Le | Gt), matches!(relation, Lt | Le))
            }
            (Lt | Le | Ge | Gt, false) if x.shape.is_uniform() => {
                (y, x, matches!(relation, Ge | Lt), matches!(relation, Gt | Ge))
            }
            _ => return None,
        };
        let lanes = self.input.lanes;
        let affine = counter.shape.affine().filter(|it| it.parts == 1 && it.wraps.is_empty())?;
        let counts = (0..lanes as usize).all(|lane| affine.distance(0, lane) == lane as i64);
        if ty.width != Width::B32 || !counts {
            return None;
        }
        let wide = |held: &Held| b.resize(held.lane(b, 0), 64, ty.signed);
        let lanes_before = |bound: Value| {
            let count = b.lanewise("smax", &[b.sub(bound, wide(counter)), b.int(Type::I64, 0)]);
            let count = b.lanewise("umin", &[count, b.int(Type::I64, lanes.into())]);
            b.resize(b.sub(b.shl(b.int(Type::I64, 1), count), 1), 32, false)
        };
        let bound = b.add(wide(limit), u64::from(inclusive));
        let mut bits = lanes_before(bound);
        let is_aligned =
            affine.zeros >= lanes.ilog2() && affine.offsets[0].is_multiple_of(lanes.into());
        if !is_aligned {
            // Lanes past the type's end start again from its least value.
            let end = b.int(Type::I64, 1 << (32 - u32::from(ty.signed)));
            let wraps = b.icmp(IntPredicate::SGT, b.add(wide(counter), u64::from(lanes)), end);
            let wrapped = || {
                let again = lanes_before(b.add(bound, 1 << 32));
                vec![b.or(bits, b.and(again, b.not(lanes_before(end))))]
            };
            bits = b.if_else(b.likely(b.not(wraps)), || vec![bits], wrapped)[0];
        }
        Some(if below { bits } else { b.not(bits) })
    }

    fn indexed(&self, op: Op, src: &[Held]) -> Option<Indexed> {
        let b = self.b;
        let number = |held: &Held| held.shape.affine()?.number();
        let scaled = |held: &Held, factor: u64| {
            let old = held.indexed()?;
            Some(Indexed {
                base: b.mul(old.base, factor),
                scale: old.scale.wrapping_mul(factor),
                ..old
            })
        };
        let moved = |held: &Held, by: &Held| {
            let indexed = held.indexed().filter(|_| by.shape.is_uniform())?;
            Some(Indexed { base: b.add(indexed.base, by.lane(b, 0)), ..indexed })
        };
        match (op, src) {
            (Op::Convert(ConvertOp::IntToInt { from, to, saturate: false }), [x])
                if (from.width, to.width) == (Width::B32, Width::B64) =>
            {
                // An unsigned index is a signed one, counted from the middle of its range.
                let middle = if from.signed { 0 } else { 1 << 31 };
                let indices = b.xor(x.vector(b), middle);
                Some(Indexed {
                    base: b.int(Type::I64, middle),
                    indices,
                    scale: 1,
                    is_data: x.is_data(),
                })
            }
            (Op::Integer(IntegerOp::MulLo, _), [x, y]) => scaled(x, number(y)?),
            (Op::Integer(IntegerOp::Shl, _), [x, y]) => {
                scaled(x, 1u64.unbounded_shl(number(y)? as u32))
            }
            (Op::Integer(IntegerOp::Add, _), [x, y]) => moved(x, y).or_else(|| moved(y, x)),
            _ => None,
        }
    }
}
