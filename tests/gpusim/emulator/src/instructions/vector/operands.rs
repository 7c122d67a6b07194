//! Finds a vector operation, and matches its operands and modifiers to it.

use super::execute::{Destination, Field, Origin, Part, Rest, Select, Source};
use super::table::{self, Operation};
use crate::code::operand::{Operand, Place, Scalar, Type};
use crate::code::syntax::Syntax;
use crate::fault::{Result, unknown};
use crate::wave::{EXEC, SCC, VCC};

pub struct Opcode<'a> {
    name: &'a str,
    operation: &'static Operation,
    /// Clamps a float result.
    clamp: bool,
}

fn source(operand: Operand, ty: Type, select: Select) -> Result<Source> {
    let origin = match operand.place {
        Place::Vgpr(register) => Origin::Vgpr(register),
        _ => Origin::Uniform(operand.scalar(ty)?),
    };
    let sign = match ty {
        Type::B16 | Type::F16 => 0x8000,
        Type::TwoF16 | Type::TwoBf16 => 0x8000_8000,
        _ => 0x8000_0000,
    };
    let [clear, flip] = [operand.abs, operand.neg].map(|set| if set { sign } else { 0 });
    Ok(Source { origin, ty, select, clear, flip })
}

/// Narrow values ignore the upper bits, so the low half needs no selection.
fn half(high: bool) -> Select {
    if high { Select::Unsigned(Field::half(true)) } else { Select::Word }
}

fn sdwa_field(syntax: &mut Syntax, modifier: &str) -> Result<Option<Field>> {
    let Some(text) = syntax.modifier(modifier) else { return Ok(None) };
    let (bits, index) = match text.split_once('_') {
        Some(("BYTE", index)) => (8, index),
        Some(("WORD", index)) => (16, index),
        _ => (32, if text == "DWORD" { "0" } else { text }),
    };
    let index: u32 = index.parse().or_else(|_| unknown("selection", text))?;
    Ok(Some(Field { first: index * bits, bits }))
}

impl<'a> Opcode<'a> {
    pub fn find(name: &'a str, syntax: &mut Syntax) -> Option<Opcode<'a>> {
        let mut key = name.replace("cmpx_", "cmp_");
        if key.starts_with("fma_mix") {
            key = "fma_f32".into();
        }
        // Outside IEEE mode, the older minimum and maximum treat NaNs as the newer do.
        if !syntax.target.ieee
            && let Some((stem, ty)) = key.rsplit_once('_')
            && let number = format!("{stem}_num_{ty}")
            && table::find(&number).is_some()
        {
            key = number;
        }
        let mut operation = table::find(&key)?;
        let mut clamp = false;
        if name.contains("_iu") {
            // These take the signedness of their sources where others take negation.
            let [a, b, ..] = syntax.bits("neg_lo", false).ok()?;
            key = format!("{key}.{}{}", u8::from(a), u8::from(b));
            operation = table::find(&key)?;
        }
        if operation.result.is_some_and(Type::is_float) {
            clamp = syntax.flag("clamp");
        } else if let Some(saturating) = table::find(&format!("{key}.clamp"))
            && syntax.flag("clamp")
        {
            operation = saturating;
        }
        Some(Opcode { name, operation, clamp })
    }

    /// The operands that the operation reads. Those that the text leaves out come last.
    fn source_operands(
        &self,
        syntax: &mut Syntax,
        result: Option<Operand>,
    ) -> Result<Vec<Operand>> {
        let operand = |ty: &Type| match (syntax.operands_left(), ty, result) {
            (0, Type::Mask, _) => Operand::parse("vcc", syntax.target),
            (0, _, Some(accumulator)) if self.accumulates() => Ok(accumulator),
            _ => syntax.operand(),
        };
        self.operation.sources.iter().map(operand).collect()
    }

    fn accumulates(&self) -> bool {
        let stem = self.name.split('_').next().unwrap_or_default();
        matches!(stem, "fmac" | "mac" | "dot2acc" | "dot2c" | "dot4c" | "dot8c")
    }

    fn flags(&self, syntax: &mut Syntax) -> Result<[Option<u8>; 2]> {
        let sets_exec = self.name.starts_with("cmpx_");
        Ok(if !self.operation.flag {
            [None, None]
        } else if syntax.mnemonic.starts_with("s_") {
            [Some(SCC), None]
        } else if sets_exec && !syntax.is_gfx9() {
            [Some(EXEC), None]
        } else if syntax.operands_left() == self.operation.sources.len() {
            [Some(VCC), sets_exec.then_some(EXEC)]
        } else {
            [Some(syntax.operand()?.sgpr()?), sets_exec.then_some(EXEC)]
        })
    }

    pub fn single(&self, syntax: &mut Syntax) -> Result<Part> {
        let result = self.operation.result.map(|_| syntax.operand()).transpose()?;
        let flags = self.flags(syntax)?;
        let operands = self.source_operands(syntax, result)?;
        let op_sel = syntax.bits("op_sel", false)?;
        let mixed = self.name.starts_with("fma_mix");
        let paired = self.name.starts_with("dot");
        let [mut op_sel_hi, mut neg_lo, mut neg_hi] = [[false; 4]; 3];
        if mixed || paired {
            op_sel_hi = syntax.bits("op_sel_hi", paired)?;
        }
        if paired {
            (neg_lo, neg_hi) = (syntax.bits("neg_lo", false)?, syntax.bits("neg_hi", false)?);
        }

        let mut sources = [None; 4];
        for (n, (&operand, &ty)) in operands.iter().zip(&self.operation.sources).enumerate() {
            let ty = if mixed && op_sel_hi[n] { Type::F16 } else { ty };
            let select = match sdwa_field(syntax, &format!("src{n}_sel"))? {
                Some(field) if operand.sext => Select::Signed(field),
                Some(field) => Select::Unsigned(field),
                None if self.name == "cvt_hi_f32_f16" => half(true),
                None if ty.bits() == 16 => half(operand.high || op_sel[n]),
                None if paired && (op_sel[n] || !op_sel_hi[n]) => {
                    Select::Halves([op_sel[n], op_sel_hi[n]])
                }
                None if op_sel[n] && !mixed => half(true),
                None => Select::Word,
            };
            let mut source = source(operand, ty, select)?;
            source.flip ^= match ty {
                Type::F32 => u32::from(neg_lo[n]) << 31,
                _ => u32::from(neg_lo[n]) << 15 | u32::from(neg_hi[n]) << 31,
            };
            sources[n] = Some(source);
        }

        let high = op_sel[operands.len().min(3)];
        let destination = result.zip(self.operation.result);
        let destination =
            destination.map(|(result, ty)| self.destination(syntax, result, ty, high));
        Ok(Part {
            operation: self.operation,
            sources,
            destination: destination.transpose()?,
            flags,
        })
    }

    fn destination(
        &self,
        syntax: &mut Syntax,
        operand: Operand,
        ty: Type,
        high: bool,
    ) -> Result<Destination> {
        let ty =
            if matches!(self.name, "fma_mixlo_f16" | "fma_mixhi_f16") { Type::F16 } else { ty };
        let (field, rest) = if let Some(field) = sdwa_field(syntax, "dst_sel")? {
            match syntax.modifier("dst_unused").unwrap_or_default() {
                "UNUSED_PAD" => (field, Rest::Zero),
                "UNUSED_SEXT" => (field, Rest::Sign),
                "UNUSED_PRESERVE" => (field, Rest::Kept),
                other => return unknown("modifier", other),
            }
        } else if ty.bits() == 16 {
            // gfx9 clears the other half, except in the instructions that it gave an op_sel.
            let has_op_sel = matches!(self.name, "add_i16" | "sub_i16")
                || (self.operation.sources.len() == 3 && !syntax.mnemonic.contains("legacy"));
            let rest = if syntax.is_gfx9() && !has_op_sel { Rest::Zero } else { Rest::Kept };
            (Field::half(high || operand.high || self.name == "fma_mixhi_f16"), rest)
        } else {
            (Field::WORD, Rest::Zero)
        };
        let mut scale = 1.0;
        if ty.is_float() {
            scale = syntax.number("mul")?.unwrap_or(1) as f32;
            scale /= syntax.number("div")?.unwrap_or(1) as f32;
        }
        let scalar = syntax.mnemonic.starts_with("s_") || syntax.mnemonic.starts_with("v_s_");
        let register = if scalar { operand.sgpr()?.into() } else { operand.vgpr()? };
        Ok(Destination { register, ty, field, rest, scale, clamp: self.clamp })
    }

    /// The operation on both halves of a register, or on both registers of a pair.
    pub fn packed(&self, syntax: &mut Syntax) -> Result<[Part; 2]> {
        let result = syntax.operand()?;
        let low = (syntax.bits("op_sel", false)?, syntax.bits("neg_lo", false)?);
        let high = (syntax.bits("op_sel_hi", true)?, syntax.bits("neg_hi", false)?);
        // This one moves its first source to the low register and its second to the high.
        let moved = (self.name == "mov_b32").then(|| syntax.operand()).transpose()?;
        let operands = self.source_operands(syntax, Some(result))?;
        let Some(ty) = self.operation.result else { return unknown("opcode", syntax.mnemonic) };
        let part = |upper: bool, (selects, negates): ([bool; 4], [bool; 4])| {
            let mut sources = [None; 4];
            for (n, &operand) in operands.iter().enumerate() {
                let (operand, selected) = match moved {
                    Some(first) => (if upper { operand } else { first }, low.0[usize::from(upper)]),
                    None => (operand, selects[n]),
                };
                sources[n] = Some(element(Operand { neg: negates[n], ..operand }, ty, selected)?);
            }
            let (register, field) = match ty.bits() {
                16 => (result.vgpr()?, Field::half(upper)),
                _ => (result.vgpr()? + u16::from(upper), Field::WORD),
            };
            let (rest, clamp) = (Rest::Kept, self.clamp);
            let destination = Some(Destination { register, ty, field, rest, scale: 1.0, clamp });
            Result::Ok(Part { operation: self.operation, sources, destination, flags: [None; 2] })
        };
        Ok([part(false, low)?, part(true, high)?])
    }
}

/// One of the two values in a packed operand. An inline constant is not repeated in the upper one.
fn element(operand: Operand, ty: Type, upper: bool) -> Result<Source> {
    if ty.bits() == 16 {
        let mut source = source(operand, ty, half(upper))?;
        if let (Place::Float(_), Type::B16) = (operand.place, ty) {
            source.origin = Origin::Uniform(operand.scalar(Type::B32)?);
        }
        return Ok(source);
    }
    let mut source = source(operand, ty, Select::Word)?;
    source.origin = match operand.place {
        Place::Vgpr(first) => Origin::Vgpr(first + u16::from(upper)),
        Place::Sgpr(first) => Origin::Uniform(Scalar::Register(first + u8::from(upper))),
        Place::Integer(value) if upper => Origin::Uniform(Scalar::Constant(value as u64 >> 32)),
        _ if upper => Origin::Uniform(Scalar::Constant(0)),
        _ => source.origin,
    };
    Ok(source)
}
