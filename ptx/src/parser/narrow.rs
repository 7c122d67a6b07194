//! Conversions to tf32, and the rounding that it shares with smaller floats.

use super::Parser;
use super::builder::Builder;
use crate::error::Result;
use crate::ir::IntegerOp::*;
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;

pub(super) const SIGN: u64 = 0x8000_0000;
pub(super) const INFINITY: u64 = 0x7f80_0000;

/// The low bits of an f32 that a tf32 lacks. Here they are zero.
const TF32_DROPPED: u64 = 13;

#[derive(Clone, Copy)]
pub(super) enum Round {
    NearestEven,
    NearestAway,
    Zero,
}

impl Parser<'_, '_> {
    /// `None` for a `cvt` between other types.
    pub(super) fn cvt_narrow(&mut self) -> Option<Result<()>> {
        if !self.modifiers.has_type_before("tf32") && self.modifiers.flag("tf32") {
            return Some(self.cvt_to_tf32());
        }
        self.cvt_small()
    }

    fn cvt_to_tf32(&mut self) -> Result<()> {
        use Round::*;
        self.modifiers.require("f32")?;
        let round =
            self.modifiers.required(&[("rna", NearestAway), ("rn", NearestEven), ("rz", Zero)])?;
        let (finite, relu) = (self.modifiers.flag("satfinite"), self.modifiers.flag("relu"));
        let (dst, x) = (self.dst(Type::B32)?, self.src(Type::F32)?);
        let code = &mut self.code;
        let magnitude = code.u32(And, x, Imm(SIGN - 1))?;
        let mut kept = code.round_off(magnitude, TF32_DROPPED, round)?;
        if finite {
            kept = code.u32(Min, kept, Imm((INFINITY >> TF32_DROPPED) - 1))?;
        }
        let kept = code.finish_narrowing(x, kept, (SIGN >> TF32_DROPPED) - 1, relu)?;
        code.emit((Shl, IntType::U32), &[dst], &[kept, Imm(TF32_DROPPED)])
    }
}

impl Builder {
    /// `magnitude` without its low `dropped` bits. A carry rightly goes into the exponent.
    pub(super) fn round_off(
        &mut self,
        magnitude: Operand,
        dropped: u64,
        round: Round,
    ) -> Result<Operand> {
        let half = 1 << (dropped - 1);
        let addend = match round {
            Round::Zero => Imm(0),
            Round::NearestAway => Imm(half),
            Round::NearestEven => {
                let kept = self.u32(Shr, magnitude, Imm(dropped))?;
                let odd = self.u32(And, kept, Imm(1))?;
                self.u32(Add, odd, Imm(half - 1))?
            }
        };
        let sum = self.u32(Add, magnitude, addend)?;
        self.u32(Shr, sum, Imm(dropped))
    }

    /// Gives the narrowed `magnitude` of the f32 `x` its sign, which lies just above the bits of `nan`.
    pub(super) fn finish_narrowing(
        &mut self,
        x: Operand,
        magnitude: Operand,
        nan: u64,
        relu: bool,
    ) -> Result<Operand> {
        let if_negative = if relu { Imm(0) } else { self.u32(Or, magnitude, Imm(nan + 1))? };
        let is_negative = self.u32(Compare(Relation::Ge), x, Imm(SIGN))?;
        let number = self.select(Width::B32, is_negative, if_negative, magnitude)?;
        let unsigned = self.u32(And, x, Imm(SIGN - 1))?;
        let is_nan = self.u32(Compare(Relation::Gt), unsigned, Imm(INFINITY))?;
        self.select(Width::B32, is_nan, Imm(nan), number)
    }
}
