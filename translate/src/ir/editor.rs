//! Builds instructions, for passes that replace one with several.

use super::{ConvertOp, Instruction, IntType, IntegerOp, Op, Operand, Position, Reg, Width};
use smallvec::SmallVec;

pub struct Editor<'a> {
    registers: &'a mut Vec<Width>,
    output: &'a mut Vec<Instruction>,
    position: Position,
}

impl<'a> Editor<'a> {
    pub(crate) fn new(
        registers: &'a mut Vec<Width>,
        output: &'a mut Vec<Instruction>,
        position: Position,
    ) -> Self {
        Self { registers, output, position }
    }

    pub fn keep(&mut self, instruction: Instruction) {
        self.output.push(instruction);
    }

    pub fn register(&mut self, width: Width) -> Reg {
        self.registers.push(width);
        Reg(self.registers.len() as u32 - 1)
    }

    pub fn emit(&mut self, op: Op, dst: &[Reg], src: &[Operand]) {
        self.output.push(Instruction {
            op,
            dst: dst.into(),
            src: src.into(),
            position: self.position,
        });
    }

    /// Emits `op` into new registers.
    pub fn results(&mut self, op: Op, src: &[Operand]) -> SmallVec<[Reg; 4]> {
        let widths = op.signature().dst;
        let dst: SmallVec<[Reg; 4]> =
            widths.into_iter().map(|width| self.register(width)).collect();
        self.emit(op, &dst, src);
        dst
    }

    /// Emits `op`, and returns its first result.
    pub fn value(&mut self, op: Op, src: &[Operand]) -> Operand {
        self.results(op, src)[0].into()
    }

    pub fn assign(&mut self, dst: Reg, value: Operand) {
        self.emit(Op::Convert(ConvertOp::Move(self.registers[dst.index()])), &[dst], &[value]);
    }

    /// Reads all the values before it writes any register.
    pub fn assign_together(&mut self, dst: &[Reg], values: &[Operand]) {
        let copies: Vec<Reg> =
            dst.iter().map(|reg| self.register(self.registers[reg.index()])).collect();
        copies.iter().zip(values).for_each(|(&copy, &value)| self.assign(copy, value));
        dst.iter().zip(copies).for_each(|(&reg, copy)| self.assign(reg, copy.into()));
    }

    pub fn integer(&mut self, op: IntegerOp, ty: IntType, a: Operand, b: Operand) -> Operand {
        self.value(Op::Integer(op, ty), &[a, b])
    }

    pub fn u32(&mut self, op: IntegerOp, a: Operand, b: Operand) -> Operand {
        self.integer(op, IntType::U32, a, b)
    }

    pub fn select(
        &mut self,
        width: Width,
        condition: Operand,
        if_true: Operand,
        if_false: Operand,
    ) -> Operand {
        self.value(Op::Convert(ConvertOp::Select(width)), &[if_true, if_false, condition])
    }

    pub fn resize(&mut self, value: Operand, from: IntType, to: Width) -> Operand {
        let to = IntType { width: to, ..from };
        self.value(Op::Convert(ConvertOp::IntToInt { from, to, saturate: false }), &[value])
    }
}
