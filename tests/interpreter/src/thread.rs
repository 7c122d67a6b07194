//! One thread's registers, call stack and local memory.

use super::memory::UNINITIALISED;
use super::{Fault, Values};
use anywarp_ptx::ir::{BlockId, Function, Instruction, Operand, Position, Reg, Terminator};

const MAX_CALL_DEPTH: usize = 4096;

pub struct Thread<'p> {
    pub state: State,
    pub local: Vec<u8>,
    /// That of the last instruction begun.
    pub position: Position,
    pub frame: Frame<'p>,
    callers: Vec<Frame<'p>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    /// Its instruction needs other lanes of the warp.
    Waiting,
    /// Its warp has arrived at this barrier, which needs other warps.
    AtBarrier(usize),
    Exited,
}

/// One call of one function.
pub struct Frame<'p> {
    pub function: &'p Function,
    /// The address of each local variable.
    pub locals: Vec<u32>,
    registers: Vec<u64>,
    block: BlockId,
    next: usize,
    /// The size of local memory before the call.
    local_start: usize,
}

impl<'p> Frame<'p> {
    fn new(function: &'p Function, local: &mut Vec<u8>) -> Self {
        let local_start = local.len();
        let locals = function.locals.iter().map(|variable| {
            let address = (local.len() as u32).next_multiple_of(variable.align);
            local.resize((address + variable.size) as usize, UNINITIALISED);
            address
        });
        let (locals, registers) = (locals.collect(), vec![0; function.registers.len()]);
        Self { function, locals, registers, block: BlockId(0), next: 0, local_start }
    }

    fn read(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Reg(reg) => self.registers[reg.index()],
            Operand::Imm(bits) => bits,
        }
    }

    fn write(&mut self, registers: &[Reg], values: &[u64]) {
        for (reg, value) in registers.iter().zip(values) {
            self.registers[reg.index()] = value & self.function.registers[reg.index()].mask();
        }
    }
}

impl<'p> Thread<'p> {
    pub fn new(kernel: &'p Function) -> Self {
        let mut local = Vec::new();
        let frame = Frame::new(kernel, &mut local);
        let position = Position::default();
        Self { state: State::Running, local, position, frame, callers: Vec::new() }
    }

    /// The instruction that it is at, or `None` at the end of a block.
    pub fn instruction(&self) -> Option<&'p Instruction> {
        self.frame.function.blocks[self.frame.block.index()].instructions.get(self.frame.next)
    }

    /// The values of its instruction's sources.
    pub fn sources(&self) -> Values {
        let operands = self.instruction().map_or(&[][..], |instruction| &instruction.src);
        operands.iter().map(|&operand| self.frame.read(operand)).collect()
    }

    /// Ends its instruction with these results, cut to the width of their registers.
    pub fn complete(&mut self, results: &[u64]) {
        if let Some(instruction) = self.instruction() {
            self.frame.write(&instruction.dst, results);
        }
        self.frame.next += 1;
        self.state = State::Running;
    }

    /// Where it is in each call, the outermost first.
    pub fn path(&self) -> Vec<(BlockId, usize)> {
        self.callers.iter().chain([&self.frame]).map(|frame| (frame.block, frame.next)).collect()
    }

    pub fn call(&mut self, callee: &'p Function, arguments: &[u64]) -> Result<(), Fault> {
        if self.callers.len() == MAX_CALL_DEPTH {
            return Err(Fault::StackOverflow);
        }
        let mut frame = Frame::new(callee, &mut self.local);
        frame.write(&callee.params, arguments);
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        Ok(())
    }

    /// Executes the terminator of its block.
    pub fn leave_block(&mut self) -> Result<(), Fault> {
        let frame = &mut self.frame;
        match frame.function.blocks[frame.block.index()].terminator {
            Terminator::Jump(target) => (frame.block, frame.next) = (target, 0),
            Terminator::Branch { condition, if_true, if_false } => {
                let target = if frame.read(condition) != 0 { if_true } else { if_false };
                (frame.block, frame.next) = (target, 0);
            }
            Terminator::Return => self.return_to_caller(),
            Terminator::Exit => self.state = State::Exited,
            Terminator::Trap => return Err(Fault::Trap),
        }
        Ok(())
    }

    fn return_to_caller(&mut self) {
        let Some(caller) = self.callers.pop() else {
            self.state = State::Exited;
            return;
        };
        let callee = std::mem::replace(&mut self.frame, caller);
        self.local.truncate(callee.local_start);
        let results: Values =
            callee.function.results.iter().map(|&reg| callee.read(reg.into())).collect();
        self.complete(&results);
    }
}
