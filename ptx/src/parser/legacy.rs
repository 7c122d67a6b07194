//! What old PTX means without saying so.

use super::Parser;
use super::builder::Builder;
use crate::error::Result;
use crate::ir::*;
use crate::syntax::Type;

impl Parser<'_, '_> {
    /// Adds the modifiers that the unit's version and target imply.
    pub(super) fn imply_modifiers(&mut self, opcode: &str) {
        let (dialect, modifiers) = (self.dialect, &mut self.modifiers);
        let types = modifiers.types();
        let Some(&last) = types.last() else { return };
        let (is_single, is_double) = (last == Type::F32, last == Type::float(FloatType::F64));
        let says_how =
            ["approx", "full", "rn", "rz", "rm", "rp"].iter().any(|it| modifiers.has(it));
        if (is_single || is_double) && !says_how {
            match opcode {
                "mad" if is_single && (dialect.version < 32 || dialect.flushes()) => {
                    modifiers.imply("rn")
                }
                _ if dialect.version >= 14 => {}
                "mad" | "div" | "rcp" | "sqrt" if is_double => modifiers.imply("rn"),
                "div" | "rcp" | "sqrt" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" => {
                    modifiers.imply("approx");
                }
                _ => {}
            }
        }
        let has_ftz = match opcode {
            // At first it left subnormals alone where the other type has 64 bits.
            "cvt" if dialect.version <= 14 && types.iter().any(|ty| ty.width == Width::B64) => {
                false
            }
            "cvt" => types.contains(&Type::F32),
            "add" | "sub" | "mul" | "mad" | "div" | "abs" | "neg" | "min" | "max" | "rcp"
            | "sqrt" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "set" | "setp" | "slct" => {
                is_single
            }
            _ => false,
        };
        if has_ftz && dialect.flushes() {
            modifiers.imply("ftz");
        }
    }
}

impl Builder {
    /// Emits `op` as `map_f64_to_f32` has it: a double is an f32 in the low half of its 64 bits.
    /// Returns false, and emits nothing, for an operation without doubles.
    pub(super) fn emit_demoted(&mut self, op: Op, dst: &[Reg], src: &[Operand]) -> Result<bool> {
        let single = demoted(op);
        let (true, Some(wide), Some(narrow)) = (single != op, op.signature(), single.signature())
        else {
            return Ok(false);
        };
        let operands = src.iter().zip(wide.src).zip(narrow.src);
        let operands = operands.map(|((&value, from), to)| self.resize(value, from, to));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let result = self.compute(single, &operands)?;
        let result = self.resize(result, narrow.dst[0], wide.dst[0])?;
        self.copy(dst[0], result).map(|()| true)
    }
}

fn demoted(mut op: Op) -> Op {
    use ConvertOp::*;
    let demote = |ty: &mut FloatType| {
        let is_double = *ty == FloatType::F64;
        *ty = if is_double { FloatType::F32 } else { *ty };
        is_double
    };
    match &mut op {
        Op::Float(_, FloatMode { ty, ftz, .. })
        | Op::Convert(FloatToInt { from: ty, ftz, .. } | RoundToIntegral { ty, ftz, .. }) => {
            *ftz |= demote(ty);
        }
        Op::Convert(FloatToFloat { from, to, ftz, .. }) => *ftz |= demote(from) | demote(to),
        Op::Convert(IntToFloat { to, .. }) => _ = demote(to),
        _ => {}
    }
    op
}
