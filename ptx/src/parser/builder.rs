//! Appends instructions and blocks to a function, in the order of the text.

use crate::error::{Result, ensure};
use crate::ir::*;
use crate::limits::{INSTRUCTIONS, REGISTERS};
use crate::syntax::Mark;
use crate::verify::exists;

pub struct Builder {
    pub function: Function,
    /// The statement that new instructions come from.
    pub statement: Mark,
    /// The instructions of the block that is still open.
    open: Vec<Instruction>,
    /// Counts the kernel's other functions too.
    size: Size,
    /// `map_f64_to_f32`.
    pub demotes_doubles: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Size {
    instructions: usize,
    registers: usize,
}

/// One way out of a block whose target is not known yet.
#[derive(Clone, Copy)]
pub struct Edge {
    block: BlockId,
    when: bool,
}

impl Builder {
    pub fn new(statement: Mark, size: Size) -> Self {
        Self {
            function: Function::default(),
            statement,
            open: Vec::new(),
            size,
            demotes_doubles: false,
        }
    }

    pub fn size(&self) -> Result<Size> {
        let Size { instructions, registers } = self.size;
        ensure!(
            instructions <= INSTRUCTIONS,
            "the kernel is over the limit of {INSTRUCTIONS} instructions"
        );
        ensure!(registers <= REGISTERS, "the kernel is over the limit of {REGISTERS} registers");
        Ok(self.size)
    }

    pub fn register(&mut self, width: Width) -> Reg {
        self.size.registers += 1;
        self.function.registers.push(width);
        Reg(self.function.registers.len() as u32 - 1)
    }

    pub fn local(&mut self, variable: LocalVariable) -> u32 {
        self.size.registers += 1;
        self.function.locals.push(variable);
        self.function.locals.len() as u32 - 1
    }

    pub fn emit(&mut self, op: impl Into<Op>, dst: &[Reg], src: &[Operand]) -> Result<()> {
        let op = op.into();
        ensure!(exists(op), "these types and modifiers do not go together");
        if self.demotes_doubles && self.emit_demoted(op, dst, src)? {
            return Ok(());
        }
        // A call's operands have no fixed number.
        self.size.instructions += 1 + (dst.len() + src.len()) / 32;
        self.size()?;
        let (dst, src) = (smallvec::SmallVec::from_slice(dst), smallvec::SmallVec::from_slice(src));
        self.open.push(Instruction { op, dst, src, position: self.statement.position() });
        Ok(())
    }

    /// Emits an operation with one result, into a new register.
    pub fn compute(&mut self, op: impl Into<Op>, src: &[Operand]) -> Result<Operand> {
        let op = op.into();
        let dst = self.register(op.signature().expect("not a call").dst[0]);
        self.emit(op, &[dst], src)?;
        Ok(dst.into())
    }

    pub fn copy(&mut self, dst: Reg, src: Operand) -> Result<()> {
        self.emit(ConvertOp::Move(self.function.registers[dst.index()]), &[dst], &[src])
    }

    pub fn not(&mut self, predicate: Operand) -> Result<Operand> {
        self.compute((IntegerOp::Not, IntType::PRED), &[predicate])
    }

    pub fn u32(&mut self, op: IntegerOp, a: Operand, b: Operand) -> Result<Operand> {
        self.compute((op, IntType::U32), &[a, b])
    }

    pub fn u64(&mut self, op: IntegerOp, a: Operand, b: Operand) -> Result<Operand> {
        self.compute((op, IntType::U64), &[a, b])
    }

    pub fn select(
        &mut self,
        width: Width,
        condition: Operand,
        if_true: Operand,
        if_false: Operand,
    ) -> Result<Operand> {
        self.compute(ConvertOp::Select(width), &[if_true, if_false, condition])
    }

    /// `.relu`, as a step of its own.
    pub fn relu(&mut self, value: Operand, mode: FloatMode) -> Result<Operand> {
        let max = FloatOp::Max(MinMax { propagate_nan: true, xorsign_abs: false });
        self.compute((max, mode), &[value, Operand::Imm(0)])
    }

    /// `count` bits of a 32-bit value, from bit `first` up.
    pub fn field(&mut self, value: Operand, first: u64, count: u64) -> Result<Operand> {
        let shifted = self.u32(IntegerOp::Shr, value, Operand::Imm(first))?;
        self.u32(IntegerOp::And, shifted, Operand::Imm((1 << count) - 1))
    }

    /// An f16 or a bf16 as an f32.
    pub fn widen(&mut self, half: Operand, from: FloatType) -> Result<Operand> {
        let (to, rounding, clamp) = (FloatType::F32, Rounding::NearestEven, Clamp::None);
        let op = ConvertOp::FloatToFloat { from, to, rounding, ftz: false, clamp, finite: false };
        self.compute(op, &[half])
    }

    /// Truncates or zero-extends.
    pub fn resize(&mut self, value: Operand, from: Width, to: Width) -> Result<Operand> {
        match value {
            _ if from == to => Ok(value),
            Operand::Imm(bits) => Ok(Operand::Imm(bits & to.mask())),
            Operand::Reg(_) => {
                let (from, to) = (IntType::unsigned(from), IntType::unsigned(to));
                self.compute(ConvertOp::IntToInt { from, to, saturate: false }, &[value])
            }
        }
    }

    /// Clamps a signed 32-bit value into the range of a field of `bits` bits.
    pub fn saturate(&mut self, value: Operand, bits: u64, signed: bool) -> Result<Operand> {
        let max = (1 << (bits - u64::from(signed))) - 1;
        let min = if signed { !max & Width::B32.mask() } else { 0 };
        let raised = self.compute((IntegerOp::Max, IntType::S32), &[value, Operand::Imm(min)])?;
        self.compute((IntegerOp::Min, IntType::S32), &[raised, Operand::Imm(max)])
    }

    /// The low and the high half of a value, each `part` wide.
    pub fn halves(&mut self, value: Operand, part: Width) -> Result<[Operand; 2]> {
        let halves = [self.register(part), self.register(part)];
        self.emit(ConvertOp::Unpack { part, count: 2 }, &halves, &[value])?;
        Ok(halves.map(Operand::Reg))
    }

    /// Applies `lane` to the low halves and to the high halves of `src`, and joins the results.
    pub fn pairwise(
        &mut self,
        part: Width,
        dst: Reg,
        src: &[Operand],
        mut lane: impl FnMut(&mut Self, &[Operand]) -> Result<Operand>,
    ) -> Result<()> {
        let (mut low, mut high) = (Vec::new(), Vec::new());
        for &value in src {
            let [a, b] = self.halves(value, part)?;
            low.push(a);
            high.push(b);
        }
        let results = [lane(self, &low)?, lane(self, &high)?];
        self.emit(ConvertOp::Pack { part, count: 2 }, &[dst], &results)
    }

    fn current(&self) -> BlockId {
        BlockId(self.function.blocks.len() as u32)
    }

    fn next(&self) -> BlockId {
        BlockId(self.current().0 + 1)
    }

    /// Ends the open block, and opens the next.
    pub fn terminate(&mut self, terminator: Terminator) {
        self.size.instructions += 1;
        let mut instructions = Vec::with_capacity(self.open.len());
        instructions.append(&mut self.open);
        self.function.blocks.push(Block { instructions, terminator });
    }

    /// A block that starts here. It is never the first, so that nothing jumps to the entry.
    pub fn label_here(&mut self) -> BlockId {
        if !self.open.is_empty() || self.function.blocks.is_empty() {
            self.terminate(Terminator::Jump(self.next()));
        }
        self.current()
    }

    pub fn jump(&mut self) -> Edge {
        let block = self.current();
        self.terminate(Terminator::Jump(self.next()));
        Edge { block, when: true }
    }

    /// Takes the returned edge if `condition` equals `when`, and otherwise goes on.
    pub fn branch(&mut self, condition: Operand, when: bool) -> Edge {
        let (block, next) = (self.current(), self.next());
        self.terminate(Terminator::Branch { condition, if_true: next, if_false: next });
        Edge { block, when }
    }

    pub fn connect(&mut self, edge: Edge, to: BlockId) {
        match &mut self.function.blocks[edge.block.index()].terminator {
            Terminator::Branch { if_false, .. } if !edge.when => *if_false = to,
            Terminator::Branch { if_true: target, .. } | Terminator::Jump(target) => *target = to,
            Terminator::Return | Terminator::Exit | Terminator::Trap => {}
        }
    }

    /// Leads `edge` to this point.
    pub fn land(&mut self, edge: Edge) {
        let here = self.label_here();
        self.connect(edge, here);
    }

    /// The function, without the blocks that nothing reaches.
    pub fn finish(mut self) -> Function {
        let blocks = &mut self.function.blocks;
        let mut reached = vec![false; blocks.len()];
        let mut pending = vec![BlockId(0)];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut reached[block.index()], true) {
                pending.extend(blocks[block.index()].terminator.successors());
            }
        }
        let mut count = 0;
        let number = |&kept: &bool| {
            count += u32::from(kept);
            BlockId(count - 1)
        };
        let numbers: Vec<BlockId> = reached.iter().map(number).collect();
        let mut reached = reached.into_iter();
        blocks.retain(|_| reached.next() == Some(true));
        for block in blocks {
            match &mut block.terminator {
                Terminator::Jump(target) => *target = numbers[target.index()],
                Terminator::Branch { if_true, if_false, .. } => {
                    (*if_true, *if_false) = (numbers[if_true.index()], numbers[if_false.index()]);
                }
                Terminator::Return | Terminator::Exit | Terminator::Trap => {}
            }
        }
        self.function
    }
}

impl From<(IntegerOp, IntType)> for Op {
    fn from((op, ty): (IntegerOp, IntType)) -> Self {
        Self::Integer(op, ty)
    }
}

impl From<(FloatOp, FloatMode)> for Op {
    fn from((op, mode): (FloatOp, FloatMode)) -> Self {
        Self::Float(op, mode)
    }
}

macro_rules! op_from {
    ($($family:ident($op:ty)),*) => {$(
        impl From<$op> for Op {
            fn from(op: $op) -> Self {
                Self::$family(op)
            }
        }
    )*};
}

op_from!(Convert(ConvertOp), Memory(MemoryOp), Warp(WarpOp), Matrix(MatrixOp), Control(ControlOp));
