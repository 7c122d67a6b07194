//! Recognises values that depend on the lane's number alone, as a fixed shuffle's pattern does.

use crate::ir::IntegerOp::{Add, And, MulLo, Or, Shl};
use crate::ir::Operand::{self, Imm};
use crate::ir::{Body, ControlOp, ConvertOp, Instruction, Op, Reg, Special, WARP_SIZE, fold};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const LANES: usize = WARP_SIZE as usize;

/// A value for each lane.
pub type Pattern = [u64; LANES];

#[derive(Default)]
pub struct Patterns {
    whole: FxHashMap<Reg, Pattern>,
    /// Right in their low five bits, which is what a thread's index shows of its lane.
    low: FxHashMap<Reg, Pattern>,
}

impl Patterns {
    pub fn new(kernel: &Body) -> Self {
        let mut known = Self::default();
        for instruction in kernel.instructions().filter(|instruction| instruction.dst.len() == 1) {
            if let Some(pattern) = known.evaluate(instruction) {
                known.whole.insert(instruction.dst[0], pattern);
            } else if let Some(pattern) = known.evaluate_low(instruction) {
                let masked = matches!(
                    (instruction.op, &instruction.src[..]),
                    (Op::Integer(And, _), [_, Imm(..32)])
                );
                (if masked { &mut known.whole } else { &mut known.low })
                    .insert(instruction.dst[0], pattern);
            }
        }
        known
    }

    pub fn of(&self, operand: Operand) -> Option<Pattern> {
        match operand {
            Imm(value) => Some([value; LANES]),
            Operand::Reg(reg) => self.whole.get(&reg).copied(),
        }
    }

    /// Right in its low five bits.
    pub fn low_bits(&self, operand: Operand) -> Option<Pattern> {
        self.of(operand).or_else(|| self.low.get(&operand.reg()?).copied())
    }

    fn evaluate(&self, Instruction { op, src, .. }: &Instruction) -> Option<Pattern> {
        let mut pattern = std::array::from_fn(|lane| lane as u64);
        if *op != Op::Control(ControlOp::Special(Special::LaneId)) {
            let sources: Vec<Pattern> = src.iter().map(|&it| self.of(it)).collect::<Option<_>>()?;
            for (lane, value) in pattern.iter_mut().enumerate() {
                let sources: SmallVec<[u64; 4]> = sources.iter().map(|it| it[lane]).collect();
                *value = fold::evaluate(*op, &sources)?;
            }
        }
        Some(pattern)
    }

    fn evaluate_low(&self, Instruction { op, src, .. }: &Instruction) -> Option<Pattern> {
        let both = |a, b, combine: fn(u64, u64) -> u64| {
            let (a, b) = (self.low_bits(a)?, self.low_bits(b)?);
            Some(std::array::from_fn(|lane| combine(a[lane], b[lane])))
        };
        match (*op, &src[..]) {
            (Op::Integer(MulLo, _), &[_, Imm(factor)]) if factor % 32 == 0 => Some([0; LANES]),
            (Op::Integer(Shl, _), &[_, Imm(5..)]) => Some([0; LANES]),
            (Op::Integer(Add, _), &[a, b]) => both(a, b, u64::wrapping_add),
            (Op::Integer(And, _), &[a, b]) => both(a, b, |a, b| a & b),
            (Op::Integer(Or, _), &[a, b]) => both(a, b, |a, b| a | b),
            (Op::Convert(ConvertOp::IntToInt { saturate: false, .. }), &[a]) => self.low_bits(a),
            _ => None,
        }
    }
}
