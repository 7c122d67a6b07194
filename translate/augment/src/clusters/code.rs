//! Writes instructions, and calls of the routines in `kernels/cluster`.

use anywarp_ptx::Module;
use anywarp_ptx::ir::*;
use std::sync::LazyLock;

static ROUTINES: LazyLock<Module> = LazyLock::new(|| {
    let text = include_str!("../../../../kernels/cluster/routines.ptx");
    Module::parse(vec![text.into()]).expect("a test compiles each routine")
});

/// The routines that a program calls. They follow its own functions.
pub struct Routines {
    pub first: usize,
    pub used: Vec<Function>,
}

pub struct Code<'a> {
    pub registers: &'a mut Vec<Width>,
    pub routines: &'a mut Routines,
    pub instructions: Vec<Instruction>,
    pub position: Position,
}

pub fn imm(value: u32) -> Operand {
    Operand::Imm(value.into())
}

impl Code<'_> {
    pub fn register(&mut self, width: Width) -> Reg {
        self.registers.push(width);
        Reg(self.registers.len() as u32 - 1)
    }

    pub fn emit(&mut self, op: impl Into<Op>, dst: &[Reg], src: &[Operand]) {
        let (op, position) = (op.into(), self.position);
        self.instructions.push(Instruction { op, dst: dst.into(), src: src.into(), position });
    }

    /// Gives the first result.
    pub fn value(&mut self, op: impl Into<Op>, src: &[Operand]) -> Operand {
        let op = op.into();
        let widths = op.signature().expect("not a call").dst;
        let dst = Vec::from_iter(widths.into_iter().map(|width| self.register(width)));
        self.emit(op, &dst, src);
        dst[0].into()
    }

    pub fn assign(&mut self, dst: Reg, value: Operand) {
        self.emit(ConvertOp::Move(self.registers[dst.index()]), &[dst], &[value]);
    }

    pub fn u32(&mut self, op: IntegerOp, a: Operand, b: Operand) -> Operand {
        self.value((op, IntType::U32), &[a, b])
    }

    pub fn u64(&mut self, op: IntegerOp, a: Operand, b: Operand) -> Operand {
        self.value((op, IntType::U64), &[a, b])
    }

    pub fn mad(&mut self, a: Operand, b: Operand, addend: Operand) -> Operand {
        let product = self.u32(IntegerOp::MulLo, a, b);
        self.u32(IntegerOp::Add, product, addend)
    }

    pub fn convert(&mut self, value: Operand, from: IntType, to: IntType) -> Operand {
        self.value(ConvertOp::IntToInt { from, to, saturate: false }, &[value])
    }

    pub fn select(&mut self, width: Width, condition: Operand, values: [Operand; 2]) -> Operand {
        self.value(ConvertOp::Select(width), &[values[0], values[1], condition])
    }

    pub fn special(&mut self, special: Special) -> Operand {
        self.value(ControlOp::Special(special), &[])
    }

    pub fn axes(&mut self, special: fn(u8) -> Special) -> [Operand; 3] {
        [0, 1, 2].map(|axis| self.special(special(axis)))
    }

    pub fn volume(&mut self, [x, y, z]: [Operand; 3]) -> Operand {
        let area = self.u32(IntegerOp::MulLo, x, y);
        self.u32(IntegerOp::MulLo, area, z)
    }

    /// Where the cell with this linear index lies in a box.
    pub fn coordinates(&mut self, index: Operand, [x, y, _]: [Operand; 3]) -> [Operand; 3] {
        use IntegerOp::{Div, Rem};
        let row = self.u32(Div, index, x);
        [self.u32(Rem, index, x), self.u32(Rem, row, y), self.u32(Div, row, y)]
    }

    pub fn call(&mut self, routine: &str, dst: &[Reg], src: &[Operand]) {
        let Routines { first, used } = self.routines;
        let index = used.iter().position(|it| it.name == routine).unwrap_or_else(|| {
            used.push(ROUTINES.leaf_function(routine).expect("a test compiles each routine"));
            used.len() - 1
        });
        let callee = Op::Call((*first + index) as u32);
        self.emit(callee, dst, src);
    }
}
