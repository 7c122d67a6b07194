//! Floating-point instructions.

use super::Parser;
use super::builder::Builder;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::FloatOp::*;
use crate::ir::*;
use crate::syntax::{Kind, Type};

/// The NaN that a tensor copy may put in place of 16-bit elements outside the tensor.
const OUT_OF_BOUNDS: u64 = 0x7ff7;

impl Parser<'_, '_> {
    /// Takes `.ftz`, `.sat` and `.relu`. Whether they suit the operation is checked when it is emitted.
    fn float_mode(&mut self, ty: Type, rounding: Option<Rounding>) -> Result<FloatMode> {
        Ok(FloatMode {
            ty: ty.format().ok_or_else(|| invalid!("it does not take the type {ty}"))?,
            packed: matches!(ty.kind, Kind::FloatPair(_)),
            rounding: rounding.unwrap_or(Rounding::NearestEven),
            ftz: self.modifiers.flag("ftz"),
            clamp: self.clamp(),
            contracts: false,
        })
    }

    pub(super) fn clamp(&mut self) -> Clamp {
        self.modifiers.choice(&[("sat", Clamp::Unit), ("relu", Clamp::Relu)]).unwrap_or(Clamp::None)
    }

    fn required_rounding(&mut self) -> Result<Option<Rounding>> {
        let rounding = self.modifiers.rounding();
        ensure!(rounding.is_some(), "it needs a rounding mode");
        Ok(rounding)
    }

    pub(super) fn float_arithmetic(&mut self, opcode: &str, ty: Type) -> Result<()> {
        let scalar = matches!(ty.kind, Kind::Float(FloatType::F32 | FloatType::F64));
        let (op, arity, rounding) = match opcode {
            "add" => (Add, 2, self.modifiers.rounding()),
            "sub" => (Sub, 2, self.modifiers.rounding()),
            "mul" => (Mul, 2, self.modifiers.rounding()),
            "fma" => (Fma, 3, self.required_rounding()?),
            "mad" if scalar => (Fma, 3, self.required_rounding()?),
            "div" if ty == Type::F32 && self.modifiers.flag("approx") => (DivApprox, 2, None),
            "div" if ty == Type::F32 && self.modifiers.flag("full") => (Div, 2, None),
            "div" => (Div, 2, self.required_rounding()?),
            "abs" => (Abs, 1, None),
            "neg" => (Neg, 1, None),
            "min" => return self.min_max(Min, ty),
            "max" => return self.min_max(Max, ty),
            _ => return Err(invalid!("it does not take the type {ty}")),
        };
        let contracts = matches!(op, Add | Sub | Mul) && rounding.is_none();
        let mode = FloatMode { contracts, ..self.float_mode(ty, rounding)? };
        if ty == Type::F32
            && matches!(op, Add | Sub | Fma)
            && let Some(half) =
                self.modifiers.choice(&[("f16", FloatType::F16), ("bf16", FloatType::BF16)])
        {
            return self.mixed_precision(op, mode, half, arity);
        }
        if op == Fma && mode.ty.width() == Width::B16 && self.modifiers.flag("oob") {
            return self.fma_out_of_bounds(ty, mode);
        }
        if op == Fma && mode.ty == FloatType::BF16 && mode.rounding != Rounding::NearestEven {
            return self.directed_bf16_fma(ty, mode);
        }
        if ty.kind == Kind::FloatPair(FloatType::F32) && matches!(op, Add | Sub | Mul | Fma) {
            let (dst, src) = (self.dst(ty)?, self.src_list(&[ty; 3][..arity])?);
            let lane = (op, FloatMode { packed: false, ..mode });
            return self.code.pairwise(Width::B32, dst, &src, |code, src| code.compute(lane, src));
        }
        self.simple((op, mode), ty, &[ty; 3][..arity])
    }

    /// Every source but the last is a `half`, which an f32 holds exactly.
    fn mixed_precision(
        &mut self,
        op: FloatOp,
        mode: FloatMode,
        half: FloatType,
        arity: usize,
    ) -> Result<()> {
        ensure!(!mode.ftz, "these types and modifiers do not go together");
        let (dst, mut src) = (self.dst(Type::F32)?, Vec::new());
        for _ in 1..arity {
            let narrow = self.src(Type::float(half))?;
            src.push(self.code.widen(narrow, half)?);
        }
        src.push(self.src(Type::F32)?);
        self.code.emit((op, mode), &[dst], &src)
    }

    /// A factor that a tensor copy has filled in makes the result +0.
    fn fma_out_of_bounds(&mut self, ty: Type, mode: FloatMode) -> Result<()> {
        ensure!(!mode.ftz, "these types and modifiers do not go together");
        let is_filler = (IntegerOp::Compare(Relation::Eq), IntType::unsigned(Width::B16));
        let lane = |code: &mut Builder, src: &[Operand]| {
            src[1..].iter().try_fold(src[0], |sum, &factor| {
                let is_filler = code.compute(is_filler, &[factor, Operand::Imm(OUT_OF_BOUNDS)])?;
                code.select(Width::B16, is_filler, Operand::Imm(0), sum)
            })
        };
        let (dst, [a, b, c]) = (self.dst(ty)?, self.srcs([ty; 3])?);
        let src = [self.code.compute((Fma, mode), &[a, b, c])?, a, b];
        if mode.packed {
            return self.code.pairwise(Width::B16, dst, &src, lane);
        }
        let sum = lane(&mut self.code, &src)?;
        self.code.copy(dst, sum)
    }

    /// ptxas takes these roundings, though the ISA has only `.rn`. Two roundings in one direction
    /// are as good as one, so it goes through f32.
    fn directed_bf16_fma(&mut self, ty: Type, mode: FloatMode) -> Result<()> {
        use FloatType::{BF16, F32};
        let FloatMode { rounding, ftz, clamp, packed, .. } = mode;
        ensure!(!ftz && clamp != Clamp::Unit, "these types and modifiers do not go together");
        let convert = |from, to| ConvertOp::FloatToFloat {
            from,
            to,
            rounding,
            ftz,
            clamp: Clamp::None,
            finite: false,
        };
        let lane = |code: &mut Builder, src: &[Operand]| {
            let wide = src.iter().map(|&it| code.compute(convert(BF16, F32), &[it]));
            let wide = wide.collect::<Result<Vec<_>>>()?;
            let sum =
                code.compute((Fma, FloatMode { rounding, ..FloatMode::plain(F32) }), &wide)?;
            let sum = code.compute(convert(F32, BF16), &[sum])?;
            if clamp == Clamp::Relu { code.relu(sum, FloatMode::plain(BF16)) } else { Ok(sum) }
        };
        let (dst, src) = (self.dst(ty)?, self.srcs([ty; 3])?);
        if packed {
            return self.code.pairwise(Width::B16, dst, &src, lane);
        }
        let sum = lane(&mut self.code, &src)?;
        self.code.copy(dst, sum)
    }

    fn min_max(&mut self, op: fn(MinMax) -> FloatOp, ty: Type) -> Result<()> {
        let propagate_nan = self.modifiers.flag("NaN");
        let (xorsign_abs, abs) = (self.modifiers.flag("xorsign"), self.modifiers.flag("abs"));
        let mode = self.float_mode(ty, None)?;
        let op = (op(MinMax { propagate_nan, xorsign_abs }), mode);
        let (dst, [a, b]) = (self.dst(ty)?, self.srcs([ty; 2])?);
        if !(ty == Type::F32 && !xorsign_abs && self.has_operand()) {
            ensure!(xorsign_abs == abs, "`.xorsign` and `.abs` go together");
            return self.code.emit(op, &[dst], &[a, b]);
        }
        let mut operands = [a, b, self.src(ty)?];
        if abs {
            for operand in &mut operands {
                *operand = self.code.compute((Abs, mode), &[*operand])?;
            }
        }
        let first = self.code.compute(op, &operands[..2])?;
        self.code.emit(op, &[dst], &[first, operands[2]])
    }

    /// A function of one operand: `.approx`, or with a rounding mode if it has an `exact` form.
    pub(super) fn float_function(
        &mut self,
        exact: Option<FloatOp>,
        approximation: Approximation,
    ) -> Result<()> {
        let ty = self.modifiers.ty()?;
        let (op, rounding) = match exact {
            _ if self.modifiers.flag("approx") => (Approx(approximation), None),
            Some(op) => (op, self.required_rounding()?),
            None => return Err(invalid!("it needs `.approx`")),
        };
        let mode = self.float_mode(ty, rounding)?;
        if mode.ftz && mode.ty == FloatType::F64 && op == Rcp {
            return Err(unsupported!("`.ftz` on an exact f64 reciprocal is not supported"));
        }
        self.simple((op, mode), ty, &[ty])
    }

    pub(super) fn copysign(&mut self) -> Result<()> {
        let ty = self.modifiers.ty()?;
        let mode = self.float_mode(ty, None)?;
        self.simple((CopySign, mode), ty, &[ty; 2])
    }

    pub(super) fn testp(&mut self) -> Result<()> {
        use FloatClass::*;
        let class = self.modifiers.required(&[
            ("finite", Finite),
            ("infinite", Infinite),
            ("number", Number),
            ("notanumber", NotANumber),
            ("normal", Normal),
            ("subnormal", Subnormal),
        ])?;
        let ty = self.modifiers.ty()?;
        let mode = self.float_mode(ty, None)?;
        self.simple((Test(class), mode), Type::PRED, &[ty])
    }
}
