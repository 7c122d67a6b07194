//! Instructions across the lanes of a warp.

use super::Parser;
use crate::error::Result;
use crate::ir::*;
use crate::syntax::Type;

impl Parser<'_, '_> {
    /// The last operand of a `.sync` form. The old forms mean the lanes that are active.
    fn members(&mut self) -> Result<Operand> {
        if self.modifiers.flag("sync") {
            self.src(Type::U32)
        } else {
            self.code.compute(WarpOp::ActiveMask, &[])
        }
    }

    /// `d|p` or `d`.
    fn value_and_flag(&mut self) -> Result<[Reg; 2]> {
        let (value, flag) = (self.dst(Type::B32)?, self.second_dst()?);
        Ok([value, flag.unwrap_or_else(|| self.code.register(Width::Pred))])
    }

    pub(super) fn shfl(&mut self) -> Result<()> {
        use ShuffleMode::*;
        let mode = self.modifiers.required(&[
            ("up", Up),
            ("down", Down),
            ("bfly", Butterfly),
            ("idx", Index),
        ])?;
        self.modifiers.require("b32")?;
        let (dst, [a, b, c]) = (self.value_and_flag()?, self.srcs([Type::B32; 3])?);
        let members = self.members()?;
        self.code.emit(WarpOp::Shuffle(mode), &dst, &[a, b, c, members])
    }

    pub(super) fn vote(&mut self) -> Result<()> {
        use VoteMode::*;
        let mode = self.modifiers.required(&[
            ("all", All),
            ("any", Any),
            ("uni", Uniform),
            ("ballot", Ballot),
        ])?;
        let ty = self
            .modifiers
            .ty_where(|ty| ty == if mode == Ballot { Type::B32 } else { Type::PRED })?;
        let (dst, src) = (self.dst(ty)?, [self.src(Type::PRED)?, self.members()?]);
        self.code.emit(WarpOp::Vote(mode), &[dst], &src)
    }

    pub(super) fn match_lanes(&mut self) -> Result<()> {
        self.modifiers.require("sync")?;
        let ty = self.modifiers.ty_where(Type::is_bits)?;
        if self.modifiers.required(&[("any", true), ("all", false)])? {
            return self.simple(WarpOp::MatchAny(ty.width), Type::B32, &[ty, Type::U32]);
        }
        let (dst, src) = (self.value_and_flag()?, self.srcs([ty, Type::U32])?);
        self.code.emit(WarpOp::MatchAll(ty.width), &dst, &src)
    }

    pub(super) fn redux(&mut self) -> Result<()> {
        use Reduction::*;
        self.modifiers.require("sync")?;
        let ty = self.modifiers.ty_where(|ty| ty.is_plain() && ty.width == Width::B32)?;
        let signed = ty == Type::S32;
        let reduction = self.modifiers.required(&match ty {
            Type::F32 => return self.redux_floats(),
            Type::B32 => [("and", And), ("or", Or), ("xor", Xor)],
            _ => [("add", Add), ("min", Min { signed }), ("max", Max { signed })],
        })?;
        self.simple(WarpOp::Reduce(reduction), ty, &[ty, Type::U32])
    }

    /// Reduces keys that are in the order of the floats. A NaN gets the key that wins, with `.NaN`,
    /// or else the one that loses.
    fn redux_floats(&mut self) -> Result<()> {
        use {IntegerOp::*, Operand::Imm};
        const CANONICAL_NAN: u64 = 0x7fff_ffff;
        let is_max = self.modifiers.required(&[("min", false), ("max", true)])?;
        let (abs, nan_wins) = (self.modifiers.flag("abs"), self.modifiers.flag("NaN"));
        let (dst, [x, members]) = (self.dst(Type::F32)?, self.srcs([Type::F32, Type::U32])?);
        let code = &mut self.code;
        // It is its own inverse.
        let key_of = |code: &mut super::Builder, bits| {
            let signs = code.compute((Shr, IntType::S32), &[bits, Imm(31)])?;
            let flipped = code.u32(Shr, signs, Imm(1))?;
            code.u32(Xor, bits, flipped)
        };
        let magnitude = code.u32(And, x, Imm(CANONICAL_NAN))?;
        let key = if abs { magnitude } else { key_of(code, x)? };
        let is_nan =
            code.u32(Compare(Relation::Gt), magnitude, Imm(f32::INFINITY.to_bits().into()))?;
        let nan_key = Imm(CANONICAL_NAN + u64::from(is_max != nan_wins));
        let key = code.select(Width::B32, is_nan, nan_key, key)?;
        let how =
            if is_max { Reduction::Max { signed: true } } else { Reduction::Min { signed: true } };
        let best = code.compute(WarpOp::Reduce(how), &[key, members])?;
        let (number, is_nan) =
            (key_of(code, best)?, code.u32(Compare(Relation::Eq), best, nan_key)?);
        code.emit(ConvertOp::Select(Width::B32), &[dst], &[Imm(CANONICAL_NAN), number, is_nan])
    }

    pub(super) fn activemask(&mut self) -> Result<()> {
        self.modifiers.require("b32")?;
        self.simple(WarpOp::ActiveMask, Type::B32, &[])
    }

    /// The lowest member is the leader.
    pub(super) fn elect(&mut self) -> Result<()> {
        self.modifiers.require("sync")?;
        let ([leader, is_leader], members) = (self.value_and_flag()?, self.src(Type::U32)?);
        let code = &mut self.code;
        let present = code.compute(WarpOp::Vote(VoteMode::Ballot), &[Operand::Imm(1), members])?;
        let reversed = code.compute((IntegerOp::Brev, IntType::U32), &[present])?;
        code.emit((IntegerOp::Clz, IntType::U32), &[leader], &[reversed])?;
        let lane = code.compute(ControlOp::Special(Special::LaneId), &[])?;
        let equal = (IntegerOp::Compare(Relation::Eq), IntType::U32);
        code.emit(equal, &[is_leader], &[lane, leader.into()])
    }

    pub(super) fn warp_sync(&mut self) -> Result<()> {
        self.modifiers.require("sync")?;
        let members = self.src(Type::U32)?;
        self.code.emit(WarpOp::Sync, &[], &[members])
    }
}
