//! The scalar video instructions (`vadd`, `vshr`, `vmad` and so on), as 64-bit arithmetic.
//!
//! Since Maxwell, NVIDIA's compiler emulates them, and not always as the ISA says. Programs were
//! tested against the emulation, so this follows what an H100 computes, and notes each departure.

use super::Parser;
use super::compare::relation;
use super::operands::Fit;
use crate::error::{Result, ensure, invalid};
use crate::ir::IntegerOp::*;
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;

/// The part of a register that a selector such as `.b2` or `.h1` names.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Part {
    position: u64,
    bits: u64,
}

const WORD: Part = Part { position: 0, bits: 32 };
const HIGH_HALF: Part = Part { position: 16, bits: 16 };

impl Parser<'_, '_> {
    pub(super) fn scalar_video(&mut self, opcode: &str) -> Result<()> {
        let signed = opcode != "vset" && self.is_signed_word()?;
        let signs = [self.is_signed_word()?, self.is_signed_word()?];
        if opcode == "vmad" {
            return self.video_multiply_add(signs);
        }
        let saturates = opcode != "vset" && self.modifiers.flag("sat");
        let second = self.modifiers.choice(&[("add", Add), ("min", Min), ("max", Max)]);
        let (dst, part) = (self.dst(Type::B32)?, self.part()?);
        ensure!(second.is_none() || part == WORD, "it cannot both merge and combine");
        let (a, from) = (self.src(Type::B32)?, self.part()?);
        let a = self.extended(a, from, signs[0])?;
        let (b, from) = (self.src(Type::B32)?, self.part()?);
        let b = self.extended(b, from, signs[1])?;
        let mut value = self.video_operation(opcode, a, b)?;

        if saturates && part == HIGH_HALF {
            // The H100 saturates into the low half, and then merges the high one.
            value = Imm(0);
        } else if saturates && part != WORD {
            // It compares as unsigned, so a negative result becomes the greatest.
            let greatest = (1 << (part.bits - u64::from(signed))) - 1;
            value = self.code.u64(Min, value, Imm(greatest))?;
        } else if saturates && (opcode, signed, signs) != ("vadd", false, [false; 2]) {
            // It lets an unsigned sum wrap.
            value = self.saturated_word(value, signed)?;
        }
        if matches!(opcode, "vadd" | "vsub") {
            // It goes on with a sum's low 32 bits and their sign.
            value = self.with_sign_of(value, 32)?;
        }
        if let Some(op) = second {
            let c = self.src(Type::B32)?;
            let c = self.extended(c, WORD, signed)?;
            value = self.code.compute((op, IntType { width: Width::B64, signed }), &[value, c])?;
        }
        let value = self.code.resize(value, Width::B64, Width::B32)?;
        if part == WORD {
            return self.code.copy(dst, value);
        }
        let merged = [value, self.src(Type::B32)?, Imm(part.position), Imm(part.bits)];
        self.code.emit((Bfi, IntType::U32), &[dst], &merged)
    }

    fn video_operation(&mut self, opcode: &str, a: Operand, b: Operand) -> Result<Operand> {
        let op = match opcode {
            "vadd" => Add,
            "vsub" | "vabsdiff" => Sub,
            "vmin" => Min,
            "vmax" => Max,
            "vset" => Compare(
                self.modifiers.pick(relation).ok_or_else(|| invalid!("it needs a comparison"))?,
            ),
            _ => return self.video_shift(opcode == "vshl", a, b),
        };
        let value = self.code.compute((op, IntType::S64), &[a, b])?;
        match opcode {
            "vabsdiff" => self.code.compute((Abs, IntType::S64), &[value]),
            "vset" => self.code.select(Width::B64, value, Imm(1), Imm(0)),
            _ => Ok(value),
        }
    }

    fn video_shift(&mut self, left: bool, a: Operand, b: Operand) -> Result<Operand> {
        let (bound, by) = self.modifiers.required(&[("clamp", (Min, 32)), ("wrap", (And, 31))])?;
        let amount = self.code.resize(b, Width::B64, Width::B32)?;
        let amount = self.code.u32(bound, amount, Imm(by))?;
        let value =
            self.code.compute((if left { Shl } else { Shr }, IntType::S64), &[a, amount])?;
        // The ISA's intermediate result has 34 bits.
        if left { self.with_sign_of(value, 34) } else { Ok(value) }
    }

    fn video_multiply_add(&mut self, signs: [bool; 2]) -> Result<()> {
        let (saturates, plus_one) = (self.modifiers.flag("sat"), self.modifiers.flag("po"));
        let shift = self.modifiers.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0);
        let dst = self.dst(Type::B32)?;
        let (mut values, mut negated) = ([Imm(0); 3], [false; 3]);
        for index in 0..3 {
            self.next_operand()?;
            let mut ahead = self.lexer;
            negated[index] =
                ahead.eat(b'-') && ahead.identifier().is_some() && self.lexer.eat(b'-');
            let value = self.source_value(Type::B32, Fit::Exact)?;
            let part = if index < 2 { self.part()? } else { WORD };
            // The H100 takes every whole word as signed.
            values[index] = self.extended(value, part, part == WORD || signs[index])?;
        }
        let negated = [negated[0] != negated[1], negated[2]];
        ensure!(negated != [true; 2], "it cannot negate both the product and the addend");
        let terms = [self.code.u64(MulLo, values[0], values[1])?, values[2]];
        let mut sum = Imm(plus_one.into());
        for (term, negated) in terms.into_iter().zip(negated) {
            sum = self.code.u64(if negated { Sub } else { Add }, sum, term)?;
        }
        let mut value = self.code.compute((Shr, IntType::S64), &[sum, Imm(shift)])?;
        if saturates {
            value = self.saturated_word(value, [signs, negated] != [[false; 2]; 2])?;
        }
        let value = self.code.resize(value, Width::B64, Width::B32)?;
        self.code.copy(dst, value)
    }

    fn is_signed_word(&mut self) -> Result<bool> {
        Ok(self.modifiers.ty_where(|ty| ty == Type::U32 || ty == Type::S32)? == Type::S32)
    }

    fn part(&mut self) -> Result<Part> {
        let Some(selector) = self.lexer.dotted() else { return Ok(WORD) };
        let (bits, index) = match *selector.as_bytes() {
            [b'b', index @ b'0'..=b'3'] => (8, index),
            [b'h', index @ b'0'..=b'1'] => (16, index),
            _ => return Err(invalid!("`.{selector}` does not select a byte or a half")),
        };
        Ok(Part { position: bits * u64::from(index - b'0'), bits })
    }

    fn extended(&mut self, word: Operand, part: Part, signed: bool) -> Result<Operand> {
        let from = IntType { width: Width::B32, signed };
        let field = self.code.compute((Bfe, from), &[word, Imm(part.position), Imm(part.bits)])?;
        self.code.compute(ConvertOp::IntToInt { from, to: IntType::S64, saturate: false }, &[field])
    }

    fn with_sign_of(&mut self, value: Operand, bits: u64) -> Result<Operand> {
        self.code.compute((Bfe, IntType::S64), &[value, Imm(0), Imm(bits)])
    }

    fn saturated_word(&mut self, value: Operand, signed: bool) -> Result<Operand> {
        let (from, to) = (IntType::S64, IntType { width: Width::B32, signed });
        let word = self.code.compute(ConvertOp::IntToInt { from, to, saturate: true }, &[value])?;
        self.extended(word, WORD, signed)
    }
}
