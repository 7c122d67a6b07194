//! Upper bounds on integers. C++ indices are signed, so nvcc guards each division against a
//! negative value; knowing that an id is small removes the guard.

use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Body, ControlOp, ConvertOp, Instruction, IntegerOp, Op, Relation, Special, WARP_SIZE, Width,
};

/// The most that each register can hold, read as unsigned.
pub struct Bounds(Vec<u64>);

impl Bounds {
    pub fn new(kernel: &Body) -> Self {
        Self(kernel.registers.iter().map(|width| width.mask()).collect())
    }

    fn of(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Reg(reg) => self.0[reg.index()],
            Imm(bits) => bits,
        }
    }

    /// Makes a signed operation unsigned if no operand can be negative.
    pub fn drop_sign(&self, instruction: &mut Instruction) {
        use IntegerOp::{Compare, Div, Max, Min, MulHi, MulWide, Rem, Shr};
        let (Op::Integer(Compare(_) | Div | Max | Min | MulHi | MulWide | Rem | Shr, ty)
        | Op::Convert(ConvertOp::IntToInt { from: ty, saturate: false, .. })) = &mut instruction.op
        else {
            return;
        };
        ty.signed &= instruction.src.iter().any(|&source| self.of(source) > ty.width.mask() >> 1);
    }

    /// Records the bound of an instruction's result, and returns the result if bounds decide it.
    pub fn note(&mut self, instruction: &Instruction) -> Option<Operand> {
        let (&dst, src) = (instruction.dst.first()?, &instruction.src[..]);
        if let (Op::Integer(IntegerOp::Compare(relation), ty), &[a, Imm(b)]) = (instruction.op, src)
        {
            let holds = matches!(relation, Relation::Lt | Relation::Le | Relation::Ne);
            return (!ty.signed && self.of(a) < b).then_some(Imm(holds.into()));
        }
        if let (Op::Integer(op @ (IntegerOp::Min | IntegerOp::Max), ty), &[a, Imm(b)]) =
            (instruction.op, src)
            && !ty.signed
            && self.of(a) <= b
        {
            return Some(if op == IntegerOp::Min { a } else { Imm(b) });
        }
        let bound = self.result(instruction.op, src)?;
        self.0[dst.index()] = self.0[dst.index()].min(bound);
        (bound == 0).then_some(Imm(0))
    }

    /// May exceed the result's width, which then bounds it instead.
    fn result(&self, op: Op, src: &[Operand]) -> Option<u64> {
        let of = |index: usize| self.of(src[index]);
        match op {
            Op::Control(ControlOp::Special(special)) => match special {
                Special::LaneId | Special::WarpId => Some(u64::from(WARP_SIZE) - 1),
                Special::ThreadId(_) => Some(1023),
                Special::BlockSize(_) => Some(1024),
                Special::BlockId(0) | Special::GridSize(0) => Some(Width::B32.mask() >> 1),
                Special::BlockId(_) | Special::GridSize(_) => Some(Width::B16.mask()),
                _ => None,
            },
            Op::Convert(ConvertOp::IntToInt { from, saturate: false, .. }) if !from.signed => {
                Some(of(0))
            }
            Op::Convert(ConvertOp::Select(_)) => Some(of(0).max(of(1))),
            Op::Integer(op, ty) if !ty.signed => match op {
                IntegerOp::Add => of(0).checked_add(of(1)),
                IntegerOp::MulLo | IntegerOp::MulWide => of(0).checked_mul(of(1)),
                IntegerOp::Shl => of(0).checked_mul(1u64.checked_shl(of(1) as u32)?),
                IntegerOp::Shr => Some(of(0).unbounded_shr(src[1].imm().unwrap_or(0) as u32)),
                IntegerOp::Div => of(0).checked_div(src[1].imm()?),
                IntegerOp::Rem => src[1].imm()?.checked_sub(1),
                IntegerOp::And | IntegerOp::Min => Some(of(0).min(of(1))),
                IntegerOp::Or | IntegerOp::Xor => {
                    Some(u64::MAX.unbounded_shr((of(0) | of(1)).leading_zeros()))
                }
                _ => None,
            },
            _ => None,
        }
    }
}
