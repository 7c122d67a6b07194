//! Follows a kernel's values back to its parameters.

use crate::textures;
use anywarp_ptx::ir::{
    ConvertOp, Function, Instruction, IntegerOp, MemoryOp, Op, Operand, Program, Reg, Space,
};

/// How many instructions a value is followed back through.
pub const MAX_DEPTH: usize = 8;

/// Where a [`Field`] counts the addresses of the program's globals from, which is past any parameter.
pub const GLOBALS: usize = 1 << 16;

/// What one load reads of a kernel's parameters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    pub offset: usize,
    pub bytes: usize,
}

/// For each register that only one instruction assigns, that instruction.
pub struct Definitions<'a>(Vec<Option<&'a Instruction>>);

impl<'a> Definitions<'a> {
    pub fn new(function: &'a Function) -> Self {
        let mut only = vec![None; function.registers.len()];
        let mut assigned = vec![false; function.registers.len()];
        for instruction in function.instructions() {
            for dst in &instruction.dst {
                let again = std::mem::replace(&mut assigned[dst.index()], true);
                only[dst.index()] = (!again).then_some(instruction);
            }
        }
        Self(only)
    }

    pub fn of(&self, reg: Reg) -> Option<&'a Instruction> {
        self.0[reg.index()]
    }

    /// The field from which `reg` is computed with constants alone.
    pub fn origin(&self, reg: Reg, depth: usize) -> Option<Field> {
        let instruction = self.0[reg.index()]?;
        if !instruction.op.is_arithmetic() {
            return self.field(instruction, instruction.dst.iter().position(|&dst| dst == reg)?);
        }
        let mut sources = instruction.src.iter().filter_map(|source| source.reg());
        let (Some(source), None) = (sources.next(), sources.next()) else { return None };
        self.origin(source, depth.checked_sub(1)?)
    }

    /// The high half of the handle, if the instruction samples a texture that a parameter or a
    /// reference names.
    pub fn mode(&self, program: &Program, call: &Instruction) -> Option<Field> {
        let mut reg = textures::sampled(program, call)?.reg()?;
        for _ in 0..MAX_DEPTH {
            let instruction = self.0[reg.index()]?;
            if let Op::Convert(ConvertOp::Move(_)) = instruction.op {
                reg = instruction.src[0].reg()?;
                continue;
            }
            let index = instruction.dst.iter().position(|&dst| dst == reg)?;
            let handle = match instruction.op {
                Op::Memory(MemoryOp::GlobalAddress(slot)) => GLOBALS + 8 * slot as usize,
                _ => self.field(instruction, index)?.offset,
            };
            return Some(Field { offset: handle + 4, bytes: 4 });
        }
        None
    }

    /// The field that an instruction loads as its `index`-th result.
    pub fn field(&self, instruction: &Instruction, index: usize) -> Option<Field> {
        let Op::Memory(MemoryOp::Load(access)) = instruction.op else { return None };
        if access.space != Space::Param {
            return None;
        }
        let address = i64::from(self.address(instruction.src[0], MAX_DEPTH)?);
        let start = usize::try_from(address.checked_add(access.offset)?).ok()?;
        let bytes = access.width.bytes() as usize;
        Some(Field { offset: start + bytes * index, bytes })
    }

    /// A constant offset among the parameters. PTX leaves a register undefined before its assignment.
    fn address(&self, operand: Operand, depth: usize) -> Option<u32> {
        let instruction = match operand {
            Operand::Imm(bits) => return bits.try_into().ok(),
            Operand::Reg(reg) => self.0[reg.index()]?,
        };
        let source = |index: usize| self.address(instruction.src[index], depth.checked_sub(1)?);
        match instruction.op {
            Op::Memory(MemoryOp::Address(Space::Param, offset)) => Some(offset),
            Op::Convert(ConvertOp::Move(_)) => source(0),
            // No width or sign changes a number this small.
            Op::Convert(ConvertOp::IntToInt { from, to, .. })
                if from.width.bits().min(to.width.bits()) >= 32 =>
            {
                source(0).filter(|&address| i32::try_from(address).is_ok())
            }
            Op::Integer(IntegerOp::Add, ty) if ty.width.bits() >= 32 => {
                source(0)?.checked_add(source(1)?)
            }
            _ => None,
        }
    }
}
