//! Builds one matrix operation's instructions, none of them twice.

use super::Style;
use crate::ir::IntegerOp::{And, Compare, Or, Shl, Shr};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Clamp, ControlOp, ConvertOp, Editor, FloatMode, FloatOp, FloatType, IntType, IntegerOp, LaneOp,
    MatrixType, Op, Relation, Rounding, Special, Width,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub struct Lanes<'a, 'e> {
    pub editor: &'a mut Editor<'e>,
    pub style: Style,
    computed: FxHashMap<(Op, SmallVec<[Operand; 4]>), Operand>,
}

impl<'a, 'e> Lanes<'a, 'e> {
    pub fn new(editor: &'a mut Editor<'e>, style: Style) -> Self {
        Self { editor, style, computed: FxHashMap::default() }
    }

    pub fn compute(&mut self, op: Op, src: &[Operand]) -> Operand {
        *self.computed.entry((op, src.into())).or_insert_with(|| self.editor.value(op, src))
    }

    pub fn u32(&mut self, op: IntegerOp, a: Operand, b: Operand) -> Operand {
        self.compute(Op::Integer(op, IntType::U32), &[a, b])
    }

    /// `count` bits of the lane's number, from bit `first` up.
    pub fn lane_bits(&mut self, first: u64, count: u64) -> Operand {
        let lane = self.compute(Op::Control(ControlOp::Special(Special::LaneId)), &[]);
        let shifted = self.u32(Shr, lane, Imm(first));
        self.u32(And, shifted, Imm((1 << count) - 1))
    }

    pub fn read(&mut self, word: Operand, lane: Operand) -> Operand {
        self.compute(Op::Lanes(LaneOp::ReadConverged), &[word, lane])
    }

    pub fn resize(&mut self, value: Operand, from: Width, to: Width) -> Operand {
        let (from, to) = (IntType::unsigned(from), IntType::unsigned(to));
        self.compute(Op::Convert(ConvertOp::IntToInt { from, to, saturate: false }), &[value])
    }

    pub fn join(&mut self, part: Width, halves: [Operand; 2]) -> Operand {
        self.compute(Op::Convert(ConvertOp::Pack { part, count: 2 }), &halves)
    }

    /// `if_equal` where `value` is `constant`.
    pub fn choose(
        &mut self,
        value: Operand,
        constant: u64,
        [if_equal, or]: [Operand; 2],
    ) -> Operand {
        let equal = self.u32(Compare(Relation::Eq), value, Imm(constant));
        self.compute(Op::Convert(ConvertOp::Select(Width::B32)), &[if_equal, or, equal])
    }

    pub fn f32(&mut self, op: FloatOp, src: &[Operand]) -> Operand {
        let mode = FloatMode { ftz: self.style.flushes, ..FloatMode::plain(FloatType::F32) };
        self.compute(Op::Float(op, mode), src)
    }

    fn convert(&mut self, value: Operand, from: FloatType, to: FloatType) -> Operand {
        let (rounding, clamp) = (Rounding::NearestEven, Clamp::None);
        let op = ConvertOp::FloatToFloat { from, to, rounding, ftz: false, clamp, finite: false };
        self.compute(Op::Convert(op), &[value])
    }

    /// The f16 in the low half of a word, as an f32.
    pub fn widen_half(&mut self, word: Operand) -> Operand {
        let half = self.resize(word, Width::B32, Width::B16);
        self.convert(half, FloatType::F16, FloatType::F32)
    }

    /// Element `index` of a register of floats, as an f32.
    pub fn widen(&mut self, ty: MatrixType, word: Operand, index: u64) -> Operand {
        let low =
            if index == 0 { word } else { self.u32(Shr, word, Imm(index * u64::from(ty.bits()))) };
        match ty {
            MatrixType::F16 => self.widen_half(low),
            MatrixType::BF16 => self.u32(Shl, low, Imm(16)),
            MatrixType::TF32 => self.u32(And, word, Imm(0xffff_e000)),
            MatrixType::E5M2 => {
                let half = self.u32(Shl, low, Imm(8));
                self.widen_half(half)
            }
            // In an f16's fields, its value is 256 times too small. It has no infinity.
            MatrixType::E4M3 => {
                let (sign, magnitude) =
                    (self.u32(And, low, Imm(0x80)), self.u32(And, low, Imm(0x7f)));
                let (sign, fields) =
                    (self.u32(Shl, sign, Imm(8)), self.u32(Shl, magnitude, Imm(7)));
                let half = self.u32(Or, sign, fields);
                let half = self.choose(magnitude, 0x7f, [Imm(0x7fff), half]);
                let small = self.widen_half(half);
                self.f32(FloatOp::Mul, &[small, Imm(256f32.to_bits().into())])
            }
            _ => word,
        }
    }

    /// The reverse of [`Self::narrow`].
    pub fn elements(&mut self, ty: MatrixType, registers: &[Operand]) -> Vec<Operand> {
        if ty != MatrixType::F16 {
            return registers.to_vec();
        }
        registers.iter().flat_map(|&pair| [0, 1].map(|n| self.widen(ty, pair, n))).collect()
    }

    /// The registers of an accumulator of type `ty`, from its elements as f32 or as they are.
    pub fn narrow(&mut self, ty: MatrixType, elements: Vec<Operand>) -> Vec<Operand> {
        if ty != MatrixType::F16 {
            return elements;
        }
        let register = |pair: &[Operand]| {
            let halves = [0, 1].map(|n| self.convert(pair[n], FloatType::F32, FloatType::F16));
            self.join(Width::B16, halves)
        };
        elements.chunks(2).map(register).collect()
    }
}
