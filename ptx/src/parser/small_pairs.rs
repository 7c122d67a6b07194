//! `cvt` to and from pairs of small numbers: floats of 8 bits and fewer, powers of two and `.s2f6`.

use super::Parser;
use super::builder::Builder;
use super::operands::Fit;
use super::small_floats::{E2M1, E2M3, E3M2, E4M3, E5M2, SmallFloat};
use crate::error::{Result, ensure};
use crate::ir::IntegerOp::*;
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Clamp, ConvertOp, FloatClass, FloatMode, FloatOp, FloatType, IntType, PermuteMode, Rounding,
    Width,
};
use crate::syntax::{Kind, Type};

#[derive(Clone, Copy, PartialEq)]
enum Small {
    Float(SmallFloat),
    /// `.ue8m0`.
    Power,
    /// `.s2f6`: a signed byte of 64ths.
    Fixed,
}

const NAMES: [(&str, Small); 7] = [
    ("e4m3x2", Small::Float(E4M3)),
    ("e5m2x2", Small::Float(E5M2)),
    ("e3m2x2", Small::Float(E3M2)),
    ("e2m3x2", Small::Float(E2M3)),
    ("e2m1x2", Small::Float(E2M1)),
    ("ue8m0x2", Small::Power),
    ("s2f6x2", Small::Fixed),
];

const F32: FloatMode = FloatMode::plain(FloatType::F32);

impl Small {
    fn pair(self) -> Type {
        Type::bits(if self == Self::Float(E2M1) { Width::B8 } else { Width::B16 })
    }

    /// Where the second of a pair starts.
    fn stride(self) -> u64 {
        (self.pair().width.bits() / 2).into()
    }
}

impl Parser<'_, '_> {
    /// `None` for a `cvt` between other types.
    pub(super) fn cvt_small(&mut self) -> Option<Result<()>> {
        NAMES.into_iter().find_map(|(name, small)| {
            let widens = self.modifiers.has_type_before(name);
            let convert = if widens { Self::cvt_from_small } else { Self::cvt_to_small };
            self.modifiers.flag(name).then(|| convert(self, small))
        })
    }

    fn cvt_to_small(&mut self, small: Small) -> Result<()> {
        let (mut up, mut finite) = (false, true);
        if small == Small::Power {
            up = self.modifiers.required(&[("rz", false), ("rp", true)])?;
            finite = self.modifiers.flag("satfinite");
        } else {
            self.modifiers.require("rn")?;
            self.modifiers.require("satfinite")?;
        }
        let relu = small != Small::Power && self.modifiers.flag("relu");
        let from = self.modifiers.ty()?;
        self.next_operand()?;
        let dst = self.destination_register(small.pair(), Fit::OrWider)?;
        let values = if let Kind::FloatPair(half @ (FloatType::F16 | FloatType::BF16)) = from.kind {
            let pair = self.src(from)?;
            let [low, high] = self.code.halves(pair, Width::B16)?;
            [self.code.widen(low, half)?, self.code.widen(high, half)?]
        } else {
            ensure!(from == Type::F32, "it does not take the type {from}");
            let [high, low] = self.srcs([from; 2])?;
            [low, high]
        };
        let (scales, mut both) = (self.scale_factors(small)?, Imm(0));
        let code = &mut self.code;
        for (index, x) in (0..).zip(values) {
            let bits = match small {
                Small::Float(format) => code.narrow(x, format, relu)?,
                Small::Power => code.narrow_to_power(x, up, finite)?,
                Small::Fixed => code.narrow_to_fixed(x, scales[index as usize], relu)?,
            };
            let placed = code.u32(Shl, bits, Imm(index * small.stride()))?;
            both = code.u32(Or, both, placed)?;
        }
        let both = code.resize(both, Width::B32, small.pair().width)?;
        code.copy(dst, both)
    }

    fn cvt_from_small(&mut self, small: Small) -> Result<()> {
        self.modifiers.require("rn")?;
        let half = if matches!(small, Small::Float(_)) { FloatType::F16 } else { FloatType::BF16 };
        let to = self.modifiers.ty_where(|ty| ty.kind == Kind::FloatPair(half))?;
        let relu = small != Small::Power && self.modifiers.flag("relu");
        let finite = small == Small::Fixed && self.modifiers.flag("satfinite");
        let dst = self.dst(to)?;
        self.next_operand()?;
        let pair = self.source_value(small.pair(), Fit::OrWider)?;
        let scales = self.scale_factors(small)?;
        let code = &mut self.code;
        let pair = code.resize(pair, small.pair().width, Width::B32)?;
        let mut halves = if let Small::Float(format) = small {
            let raised = code.u32(Shl, pair, Imm(16 - small.stride()))?;
            let apart = code.u32(Or, pair, raised)?;
            code.widen_pair(apart, format)?
        } else {
            let mut words = Vec::new();
            for (index, scale) in (0..).zip(scales) {
                let byte = code.field(pair, 8 * index, 8)?;
                words.push(match small {
                    Small::Power => code.widen_power(byte)?,
                    _ => code.widen_fixed(byte, scale, finite)?,
                });
            }
            // A bf16 is the upper half of an f32.
            words.push(Imm(0x7632));
            code.compute((Prmt(PermuteMode::Generic), IntType::U32), &words)?
        };
        if relu {
            halves = code.relu(halves, FloatMode { packed: true, ..FloatMode::plain(half) })?;
        }
        code.copy(dst, halves)
    }

    /// Those of the low and the high number, as f32.
    fn scale_factors(&mut self, small: Small) -> Result<[Operand; 2]> {
        let mut factors = [Imm(1f32.to_bits().into()); 2];
        if small == Small::Fixed && self.modifiers.flag("scaled::n2::ue8m0") {
            let pair = self.src(small.pair())?;
            let pair = self.code.resize(pair, Width::B16, Width::B32)?;
            for (index, factor) in (0..).zip(&mut factors) {
                let exponent = self.code.field(pair, 8 * index, 8)?;
                *factor = self.code.widen_power(exponent)?;
            }
        }
        Ok(factors)
    }
}

impl Builder {
    fn narrow_to_fixed(&mut self, x: Operand, scale: Operand, relu: bool) -> Result<Operand> {
        let scaled = self.compute((FloatOp::Div, F32), &[x, scale])?;
        let units = self.compute((FloatOp::Mul, F32), &[scaled, Imm(64f32.to_bits().into())])?;
        let (from, to, rounding) = (FloatType::F32, IntType::S32, Rounding::NearestEven);
        let whole =
            self.compute(ConvertOp::FloatToInt { from, to, rounding, ftz: false }, &[units])?;
        let bounded = self.saturate(whole, if relu { 7 } else { 8 }, !relu)?;
        let is_nan = self.compute((FloatOp::Test(FloatClass::NotANumber), F32), &[units])?;
        let number = self.select(Width::B32, is_nan, Imm(0x7f), bounded)?;
        self.u32(And, number, Imm(0xff))
    }

    /// The product with `scale`, as an f32 whose upper half is its bf16.
    fn widen_fixed(&mut self, byte: Operand, scale: Operand, finite: bool) -> Result<Operand> {
        let (rounding, clamp) = (Rounding::NearestEven, Clamp::None);
        let (from, byte) = (IntType::signed(Width::B8), self.resize(byte, Width::B32, Width::B8)?);
        let units = self.compute(
            ConvertOp::IntToFloat { from, to: FloatType::F32, rounding, clamp },
            &[byte],
        )?;
        let value =
            self.compute((FloatOp::Mul, F32), &[units, Imm(0.015625f32.to_bits().into())])?;
        let scaled = self.compute((FloatOp::Mul, F32), &[value, scale])?;
        let (from, to) = (FloatType::F32, FloatType::BF16);
        let narrow = ConvertOp::FloatToFloat { from, to, rounding, ftz: false, clamp, finite };
        let half = self.compute(narrow, &[scaled])?;
        self.compute(ConvertOp::Pack { part: Width::B16, count: 2 }, &[Imm(0), half])
    }
}
