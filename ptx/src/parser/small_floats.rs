//! Floats of 8 bits and fewer, as arithmetic on their bits.

use super::builder::Builder;
use super::narrow::{INFINITY, Round, SIGN};
use crate::error::Result;
use crate::ir::IntegerOp::*;
use crate::ir::Operand::{self, Imm};
use crate::ir::{FloatMode, FloatOp, FloatType, Relation, Width};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SmallFloat {
    bits: u64,
    fraction_bits: u64,
    bias: u64,
    /// The bits of the largest finite number.
    largest: u64,
}

pub(super) const E4M3: SmallFloat = SmallFloat::new(4, 3, 0x7e);
pub(super) const E5M2: SmallFloat = SmallFloat::new(5, 2, 0x7b);
pub(super) const E3M2: SmallFloat = SmallFloat::new(3, 2, 0x1f);
pub(super) const E2M3: SmallFloat = SmallFloat::new(2, 3, 0x1f);
pub(super) const E2M1: SmallFloat = SmallFloat::new(2, 1, 0x7);

/// One in each half of a word.
const BOTH: u64 = 0x1_0001;

impl SmallFloat {
    const fn new(exponent_bits: u64, fraction_bits: u64, largest: u64) -> Self {
        let (bits, bias) = (1 + exponent_bits + fraction_bits, (1 << (exponent_bits - 1)) - 1);
        Self { bits, fraction_bits, bias, largest }
    }

    /// All bits but the sign. They are the NaN, or the largest number of a format without one.
    fn magnitude(self) -> u64 {
        (1 << (self.bits - 1)) - 1
    }
}

impl Builder {
    /// The nearest finite small float to the f32 `x`.
    pub(super) fn narrow(&mut self, x: Operand, format: SmallFloat, relu: bool) -> Result<Operand> {
        let SmallFloat { fraction_bits, bias, largest, .. } = format;
        let (dropped, least_exponent) = (23 - fraction_bits, 127 + 1 - bias);
        let magnitude = self.u32(And, x, Imm(SIGN - 1))?;
        let rounded = self.round_off(magnitude, dropped, Round::NearestEven)?;
        let normal = self.u32(Sub, rounded, Imm((127 - bias) << fraction_bits))?;
        // The last place of this power of two is the least subnormal, so the addition rounds.
        let power = Imm((least_exponent + dropped) << 23);
        let add = (FloatOp::Add, FloatMode { ftz: true, ..FloatMode::plain(FloatType::F32) });
        let sum = self.compute(add, &[magnitude, power])?;
        let subnormal = self.u32(Sub, sum, power)?;
        let is_small = self.u32(Compare(Relation::Lt), magnitude, Imm(least_exponent << 23))?;
        let unbounded = self.select(Width::B32, is_small, subnormal, normal)?;
        let bounded = self.u32(Min, unbounded, Imm(largest))?;
        self.finish_narrowing(x, bounded, format.magnitude(), relu)
    }

    /// The f16x2 of the floats at the low end of each half of `pair`. Other bits are ignored.
    pub(super) fn widen_pair(&mut self, pair: Operand, format: SmallFloat) -> Result<Operand> {
        let SmallFloat { bits, fraction_bits, bias, .. } = format;
        let raised = self.u32(Shl, pair, Imm(16 - bits))?;
        // An e5m2 is the upper byte of an f16.
        if format == E5M2 {
            return self.u32(And, raised, Imm(0xff00 * BOTH));
        }
        let signs = self.u32(And, raised, Imm(0x8000 * BOTH))?;
        let magnitudes = self.u32(And, pair, Imm(format.magnitude() * BOTH))?;
        let fields = self.u32(Shl, magnitudes, Imm(10 - fraction_bits))?;
        let small = self.u32(Or, fields, signs)?;
        // The factor makes up for the difference of the biases.
        let mode = FloatMode { packed: true, ..FloatMode::plain(FloatType::F16) };
        let scaled =
            self.compute((FloatOp::Mul, mode), &[small, Imm(((30 - bias) << 10) * BOTH)])?;
        if format != E4M3 {
            return Ok(scaled);
        }
        // Only a NaN, all ones, carries into its sign bit.
        let carried = self.u32(Add, magnitudes, Imm(BOTH))?;
        let ones = self.u32(Shr, carried, Imm(7))?;
        let ones = self.u32(And, ones, Imm(BOTH))?;
        let nans = self.u32(MulLo, ones, Imm(0x7fff))?;
        self.u32(Or, scaled, nans)
    }

    /// The ue8m0 of the magnitude of the f32 `x`. That is an exponent alone, where 0xff is NaN.
    pub(super) fn narrow_to_power(
        &mut self,
        x: Operand,
        up: bool,
        finite: bool,
    ) -> Result<Operand> {
        let magnitude = self.u32(And, x, Imm(SIGN - 1))?;
        let rounded = self.u32(Add, magnitude, Imm(if up { (1 << 23) - 1 } else { 0 }))?;
        let exponent = self.u32(Shr, rounded, Imm(23))?;
        let exponent = self.u32(Min, exponent, Imm(0xff - u64::from(finite)))?;
        let is_least = self.u32(Compare(Relation::Le), magnitude, Imm(LEAST_POWER))?;
        let number = self.select(Width::B32, is_least, Imm(0), exponent)?;
        let is_nan = self.u32(Compare(Relation::Gt), magnitude, Imm(INFINITY))?;
        self.select(Width::B32, is_nan, Imm(0xff), number)
    }

    /// The f32 of a ue8m0.
    pub(super) fn widen_power(&mut self, exponent: Operand) -> Result<Operand> {
        let normal = self.u32(Shl, exponent, Imm(23))?;
        let number = self.u32(Max, normal, Imm(LEAST_POWER))?;
        let is_nan = self.u32(Compare(Relation::Eq), exponent, Imm(0xff))?;
        self.select(Width::B32, is_nan, Imm(SIGN - 1), number)
    }
}

/// 2^-127, which is a subnormal f32.
const LEAST_POWER: u64 = 1 << 22;
