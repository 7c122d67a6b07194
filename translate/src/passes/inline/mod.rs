//! Inlines every call, so that later passes see one function.

mod alloca;
mod recursion;

use crate::ssa::{Block, Kernel};
use anywarp_contract::CompileError;
use anywarp_ptx::ir::{BlockId, Instruction, MemoryOp, Op, Operand, Program, Reg, Terminator};
use anywarp_ptx::limits::INSTRUCTIONS as MAX_INSTRUCTIONS;
use recursion::{Link, Stack};

/// A local variable's function, and its index there. Copies with one origin can share memory,
/// since a function that can be active twice keeps its variables on the stack.
pub type Origin = (u32, u32);

pub fn inline(program: &Program) -> Result<(Kernel, Vec<Origin>), CompileError> {
    let recursive = (0..program.functions.len() as u32)
        .map(|function| recursion::calls_itself(program, function))
        .collect();
    let mut inliner = Inliner {
        program,
        recursive,
        kernel: Kernel::default(),
        origins: Vec::new(),
        active: Vec::new(),
        stack: None,
        size: 0,
    };
    let entry = inliner.kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
    let call = Instruction {
        op: Op::Call(0),
        dst: Default::default(),
        src: Default::default(),
        position: Default::default(),
    };
    inliner.expand(entry, 0, &call)?;
    inliner.kernel.sort();
    Ok((inliner.kernel, inliner.origins))
}

struct Inliner<'a> {
    program: &'a Program,
    recursive: Vec<bool>,
    kernel: Kernel,
    origins: Vec<Origin>,
    /// The copies being written, the outermost first.
    active: Vec<Instance>,
    stack: Option<Stack>,
    size: usize,
}

/// One inlined copy of a function.
struct Instance {
    function: u32,
    first_register: u32,
    /// The block and the index of the call that it has reached.
    calling: (usize, usize),
    link: Option<Link>,
}

impl Instance {
    fn register(&self, reg: Reg) -> Reg {
        Reg(self.first_register + reg.0)
    }
}

impl Inliner<'_> {
    /// Ends `caller` with a copy of the callee, and returns the block in which the caller goes on.
    fn expand(
        &mut self,
        caller: BlockId,
        callee: u32,
        call: &Instruction,
    ) -> Result<BlockId, CompileError> {
        if let Some(depth) = self.active.iter().position(|active| active.function == callee) {
            return Ok(self.call_again(caller, depth, call));
        }
        let function = &self.program.functions[callee as usize];
        let refuse = |what| Err(CompileError::Unsupported { what, line: call.position.line });
        self.size +=
            function.blocks.iter().map(|block| block.instructions.len() + 1).sum::<usize>();
        // Nested calls can multiply a kernel's size without bound.
        if self.size > MAX_INSTRUCTIONS {
            return refuse(format!(
                "a kernel of over {MAX_INSTRUCTIONS} instructions with its calls inlined"
            ));
        }
        let recursive = self.recursive[callee as usize];
        if recursive && function.locals.iter().any(|local| local.align > recursion::STACK.align) {
            return refuse(format!(
                "an alignment over {} in the recursive function {}",
                recursion::STACK.align,
                function.name
            ));
        }

        let (first_register, first_local) =
            (self.kernel.registers.len() as u32, self.kernel.locals.len() as u32);
        let register = |reg: Reg| Reg(first_register + reg.0);
        let operand = |operand: Operand| operand.reg().map_or(operand, |reg| register(reg).into());
        self.kernel.registers.extend(&function.registers);
        self.kernel.locals.extend(&function.locals);
        self.origins.extend((0..function.locals.len() as u32).map(|index| (callee, index)));

        let first_block = self.kernel.blocks.len() as u32;
        let block_id = |id: BlockId| BlockId(first_block + id.0);
        let mut after = block_id(BlockId(function.blocks.len() as u32));
        self.kernel.blocks.resize(after.index() + 1, Block::new(Vec::new(), Terminator::Exit));

        for (&param, &argument) in function.params.iter().zip(&call.src) {
            self.kernel.append_to(caller).assign(register(param), argument);
        }
        self.kernel.blocks[caller.index()].terminator = Terminator::Jump(BlockId(first_block));
        // A link frees the stack by itself.
        let top_at_entry = if recursive { None } else { self.save_top(caller, function) };
        let link = recursive.then(|| self.link(caller, function, BlockId(first_block)));
        let depth = self.active.len();
        self.active.push(Instance { function: callee, first_register, calling: (0, 0), link });

        for (id, block) in (0..).map(BlockId).zip(&function.blocks) {
            let mut current = block_id(id);
            for (index, original) in block.instructions.iter().enumerate() {
                let mut instruction = original.clone();
                instruction.dst.iter_mut().for_each(|reg| *reg = register(*reg));
                instruction.src.iter_mut().for_each(|source| *source = operand(*source));
                match (&mut instruction.op, &self.active[depth].link) {
                    (&mut Op::Call(inner), _) => {
                        self.active[depth].calling = (id.index(), index);
                        current = self.expand(current, inner, &instruction)?;
                        continue;
                    }
                    (&mut Op::Memory(MemoryOp::Stack(op)), _) => {
                        current = self.use_stack(current, op, &instruction);
                        continue;
                    }
                    (&mut Op::Memory(MemoryOp::LocalAddress(local)), Some(link)) => {
                        link.relocate(function, local, &mut instruction)
                    }
                    (Op::Memory(MemoryOp::LocalAddress(local)), None) => *local += first_local,
                    _ => {}
                }
                self.kernel.blocks[current.index()].instructions.push(instruction);
            }
            self.kernel.blocks[current.index()].terminator = match block.terminator {
                Terminator::Return => Terminator::Jump(after),
                Terminator::Jump(target) => Terminator::Jump(block_id(target)),
                Terminator::Branch { if_true, if_false, .. } if if_true == if_false => {
                    Terminator::Jump(block_id(if_true))
                }
                Terminator::Branch { condition, if_true, if_false } => Terminator::Branch {
                    condition: operand(condition),
                    if_true: block_id(if_true),
                    if_false: block_id(if_false),
                },
                end @ (Terminator::Exit | Terminator::Trap) => end,
            };
        }

        if let Some(link) = self.active.pop().and_then(|copy| copy.link) {
            after = self.unlink(after, &link);
        }
        if let Some(saved) = top_at_entry {
            self.restore_top(after, saved.into());
        }
        for (&dst, &result) in call.dst.iter().zip(&function.results) {
            self.kernel.append_to(after).assign(dst, register(result).into());
        }
        Ok(after)
    }
}
