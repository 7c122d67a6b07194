//! Registers and constants, as the disassembler writes them.

use half::f16;

use crate::descriptor::Target;
use crate::fault::{Result, fault, unknown};
use crate::wave::{EXEC, M0, SCC, SINK, TTMP, VCC, Wave};
use crate::{FaultKind, PRIVATE_APERTURE, SHARED_APERTURE};

/// How an instruction reads an operand, which decides the bits of a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    B16,
    B32,
    B64,
    I64,
    F16,
    F32,
    F64,
    TwoF16,
    TwoBf16,
    /// A bit for each lane, in scalar registers.
    Mask,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Type::B16 | Type::F16 => 16,
            Type::B32 | Type::F32 | Type::TwoF16 | Type::TwoBf16 => 32,
            Type::B64 | Type::I64 | Type::F64 | Type::Mask => 64,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::F32 | Type::F64)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Vgpr(u16),
    Sgpr(u8),
    Integer(i64),
    Float(f64),
    /// A word that follows the instruction.
    Literal(u32),
    /// `null` or `off`.
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub place: Place,
    /// How many it names.
    pub registers: u16,
    /// `.h`: the upper 16 bits.
    pub high: bool,
    pub abs: bool,
    pub neg: bool,
    pub sext: bool,
}

/// A value that is the same in every lane.
#[derive(Clone, Copy)]
pub enum Scalar {
    Register(u8),
    Pair(u8),
    Constant(u64),
}

impl Scalar {
    #[inline(always)]
    pub fn get(self, wave: &Wave) -> u64 {
        match self {
            Scalar::Register(index) => wave.sgpr(index).into(),
            Scalar::Pair(index) => wave.pair(index),
            Scalar::Constant(value) => value,
        }
    }

    /// A constant stands for `null`.
    #[inline(always)]
    pub fn set(self, wave: &mut Wave, value: u64) {
        match self {
            Scalar::Register(index) => wave.set_sgpr(index, value as u32),
            Scalar::Pair(index) => wave.set_pair(index, value),
            Scalar::Constant(_) => {}
        }
    }
}

pub fn integer(text: &str) -> Result<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let value = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    value.map(|value| (value as i64).wrapping_mul(sign)).or_else(|_| unknown("operand", text))
}

/// Takes `before` and `after` off `text`, if it has both.
fn unwrap(text: &mut &str, before: &str, after: &str) -> bool {
    let inner = text.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
    inner.inspect(|inner| *text = inner).is_some()
}

/// The first register and the count, of `v3` or `v[3:4]`.
fn registers(text: &str, file: &str) -> Option<(u16, u16)> {
    let numbers = text.strip_prefix(file)?.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
    Some((first, last.checked_sub(first)? + 1))
}

fn named(text: &str) -> Option<(Place, u16)> {
    let aperture = |address: u64| (Place::Integer(address as i64), 2);
    Some(match text {
        "vcc" => (Place::Sgpr(VCC), 2),
        "vcc_lo" => (Place::Sgpr(VCC), 1),
        "vcc_hi" => (Place::Sgpr(VCC + 1), 1),
        "exec" => (Place::Sgpr(EXEC), 2),
        "exec_lo" => (Place::Sgpr(EXEC), 1),
        "exec_hi" => (Place::Sgpr(EXEC + 1), 1),
        // Each wave's scratch is known without it.
        "flat_scratch" => (Place::Sgpr(SINK), 2),
        "flat_scratch_lo" | "flat_scratch_hi" => (Place::Sgpr(SINK), 1),
        "m0" => (Place::Sgpr(M0), 1),
        "src_scc" => (Place::Sgpr(SCC), 1),
        "null" | "off" => (Place::Nothing, 0),
        "src_shared_base" => aperture(SHARED_APERTURE),
        "src_shared_limit" => aperture(SHARED_APERTURE + 0xffff_ffff),
        "src_private_base" => aperture(PRIVATE_APERTURE),
        "src_private_limit" => aperture(PRIVATE_APERTURE + 0xffff_ffff),
        _ => return None,
    })
}

fn place(mut text: &str, target: &Target) -> Result<(Place, u16)> {
    let within = |end: u16, limit: u16, kind: &str| {
        if end <= limit {
            return Ok(());
        }
        let cause = format!("{text} is beyond the descriptor's {limit} {kind} registers");
        fault(FaultKind::Register, cause)
    };
    let accumulators = registers(text, "a").map(|(n, count)| (n + target.first_accumulator, count));
    if let Some((first, count)) = registers(text, "v").or(accumulators) {
        within(first + count, target.vgprs, "vector")?;
        return Ok((Place::Vgpr(first), count));
    }
    if let Some((first, count)) = registers(text, "s") {
        within(first + count, target.sgprs, "scalar")?;
        return Ok((Place::Sgpr(first as u8), count));
    }
    if let Some((first, count)) = registers(text, "ttmp") {
        return Ok((Place::Sgpr(TTMP + first as u8), count));
    }
    if let Some(found) = named(text) {
        return Ok(found);
    }
    let place = if unwrap(&mut text, "lit(", ")") || text.starts_with("0x") {
        Place::Literal(u32::try_from(integer(text)?).or_else(|_| unknown("operand", text))?)
    } else if text.contains('.') {
        Place::Float(text.parse().or_else(|_| unknown("operand", text))?)
    } else {
        Place::Integer(integer(text)?)
    };
    Ok((place, 0))
}

impl Operand {
    pub fn parse(mut text: &str, target: &Target) -> Result<Operand> {
        let is_number = text.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit());
        let neg = unwrap(&mut text, "neg(", ")") || (!is_number && unwrap(&mut text, "-", ""));
        let abs = unwrap(&mut text, "|", "|");
        let sext = unwrap(&mut text, "sext(", ")");
        let high = !unwrap(&mut text, "", ".l") && unwrap(&mut text, "", ".h");
        let (place, registers) = place(text, target)?;
        Ok(Operand { registers, place, high, abs, neg, sext })
    }

    pub fn vgpr(&self) -> Result<u16> {
        match self.place {
            Place::Vgpr(register) => Ok(register),
            _ => fault(FaultKind::Unsupported, "an operand is not the vector register expected"),
        }
    }

    /// A scalar destination.
    pub fn sgpr(&self) -> Result<u8> {
        match self.place {
            Place::Sgpr(register) => Ok(register),
            Place::Nothing => Ok(SINK),
            _ => fault(FaultKind::Unsupported, "an operand is not the scalar register expected"),
        }
    }

    pub fn scalar(&self, ty: Type) -> Result<Scalar> {
        let bits = match (self.place, ty) {
            (Place::Vgpr(_), _) => {
                return fault(FaultKind::Unsupported, "an operand is not the scalar expected");
            }
            (Place::Sgpr(index), _) if self.registers == 1 => return Ok(Scalar::Register(index)),
            (Place::Sgpr(index), _) => return Ok(Scalar::Pair(index)),
            (Place::Nothing, _) => 0,
            (Place::Integer(value), _) => value as u64,
            (Place::Literal(word), Type::F64) => u64::from(word) << 32,
            (Place::Literal(word), Type::I64) => word as i32 as u64,
            (Place::Literal(word), _) => word.into(),
            (Place::Float(value), Type::B16 | Type::F16 | Type::TwoF16) => {
                f16::from_f64(value).to_bits().into()
            }
            (Place::Float(value), Type::TwoBf16) => ((value as f32).to_bits() >> 16).into(),
            (Place::Float(value), Type::B32 | Type::F32) => (value as f32).to_bits().into(),
            (Place::Float(value), _) => value.to_bits(),
        };
        Ok(Scalar::Constant(if ty.bits() == 64 { bits } else { bits & 0xffff_ffff }))
    }
}
