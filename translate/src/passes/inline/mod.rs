//! Makes a body of a function and of all that it calls, apart from the [`Callee`]s that have a body
//! of their own.

mod alloca;
mod calls;
mod frames;
mod liveness;
mod plan;
mod recursion;
mod stack;

pub use calls::{Callee, Inlined};
pub use plan::Plan;
pub use stack::StackRoom;

use crate::ir::{
    Block, BlockId, Body, ControlOp, FaultOp, Instruction, MemoryOp, Op, Operand, Position,
    Program, Reg, SchedulingOp, Terminator, TrapCause,
};
use anywarp_contract::CompileError;
use anywarp_ptx::ir as ptx;
use anywarp_ptx::limits::INSTRUCTIONS as MAX_INSTRUCTIONS;
use recursion::{Activation, Cycle};
use smallvec::SmallVec;
use stack::Stack;

/// A local variable's function, and its index there. Copies with one owner can share memory,
/// since a function that can be active twice keeps on the stack those that outlive a call.
pub type Owner = (u32, u32);

/// Fills `body` with the kernel, which is function 0, or with a callee.
pub fn inline(body: &mut Body, plan: &Plan, function: u32) -> Result<Inlined, CompileError> {
    let mut inliner = Inliner {
        program: plan.program,
        plan,
        kernel: Body::default(),
        inlined: Inlined::default(),
        stack: None,
        size: 0,
    };
    let entry = inliner.new_block();
    match function {
        0 => inliner.kernel_body(entry)?,
        _ => inliner.callee_body(entry, function)?,
    }
    *body = inliner.kernel;
    body.sort();
    Ok(inliner.inlined)
}

/// A call's results and arguments, in the body's registers.
#[derive(Default)]
struct Call {
    dst: SmallVec<[Reg; 4]>,
    src: SmallVec<[Operand; 3]>,
    position: Position,
}

struct Inliner<'a> {
    program: &'a Program,
    plan: &'a Plan<'a>,
    kernel: Body,
    inlined: Inlined,
    stack: Option<Stack>,
    size: usize,
}

/// One copy of a function.
#[derive(Clone, Copy)]
struct Instance {
    function: u32,
    first_register: u32,
    first_local: u32,
    entry: BlockId,
    /// Where each `ret` leads.
    end: BlockId,
}

impl Instance {
    fn register(self, reg: Reg) -> Reg {
        Reg(self.first_register + reg.0)
    }

    fn operand(self, operand: Operand) -> Operand {
        operand.reg().map_or(operand, |reg| self.register(reg).into())
    }

    fn block(self, id: BlockId) -> BlockId {
        BlockId(self.entry.0 + id.0)
    }
}

impl Inliner<'_> {
    fn new_block(&mut self) -> BlockId {
        self.kernel.add_block(Block::new(Vec::new(), Terminator::Exit))
    }

    fn end(&mut self, block: BlockId, terminator: Terminator) {
        self.kernel.blocks[block.index()].terminator = terminator;
    }

    fn kernel_body(&mut self, entry: BlockId) -> Result<(), CompileError> {
        self.expand(entry, 0, &Call::default())?;
        let rest = std::mem::take(&mut self.kernel.blocks[entry.index()].instructions);
        self.allocate_stack(entry);
        self.kernel.blocks[entry.index()].instructions.extend(rest);
        Ok(())
    }

    /// Ends `caller` with a copy of the callee, and returns the block in which the caller goes on.
    fn expand(
        &mut self,
        caller: BlockId,
        callee: u32,
        call: &Call,
    ) -> Result<BlockId, CompileError> {
        if self.plan.component(callee).recurses {
            return self.enter_cycle(caller, callee, call);
        }
        let function = &self.program.functions[callee as usize];
        let copy = self.instantiate(callee, call.position)?;
        for (&param, &argument) in function.params.iter().zip(&call.src) {
            self.kernel.append_to(caller).assign(copy.register(param), argument);
        }
        self.end(caller, Terminator::Jump(copy.entry));
        let top_at_entry = self.save_top(caller, function);
        self.fill(copy, None)?;
        if let Some(saved) = top_at_entry {
            self.restore_top(copy.end, saved.into());
        }
        for (&dst, &result) in call.dst.iter().zip(&function.results) {
            self.kernel.append_to(copy.end).assign(dst, copy.register(result).into());
        }
        Ok(copy.end)
    }

    /// Makes room for a copy.
    fn instantiate(&mut self, index: u32, position: Position) -> Result<Instance, CompileError> {
        let function = &self.program.functions[index as usize];
        self.size += plan::size(function);
        // Nested calls of functions that cannot be callees multiply a kernel's size without bound.
        if self.size > MAX_INSTRUCTIONS {
            let what =
                format!("a kernel of over {MAX_INSTRUCTIONS} instructions with its calls inlined");
            return Err(CompileError::Unsupported { what, line: position.line });
        }
        let Body { registers, locals, blocks, .. } = &mut self.kernel;
        let copy = Instance {
            function: index,
            first_register: registers.len() as u32,
            first_local: locals.len() as u32,
            entry: BlockId(blocks.len() as u32),
            end: BlockId((blocks.len() + function.blocks.len()) as u32),
        };
        registers.extend(&function.registers);
        locals.extend(&function.locals);
        blocks.resize(copy.end.index() + 1, Block::new(Vec::new(), Terminator::Exit));
        self.inlined.owners.extend((0..function.locals.len() as u32).map(|local| (index, local)));
        Ok(copy)
    }

    /// Writes the copy's blocks. A recursive function comes with its place in a cycle.
    fn fill(
        &mut self,
        copy: Instance,
        mut recursion: Option<(&mut Cycle, &Activation)>,
    ) -> Result<(), CompileError> {
        let function = &self.program.functions[copy.function as usize];
        for (id, block) in (0..).map(BlockId).zip(&function.blocks) {
            let mut current = copy.block(id);
            for (index, original) in block.instructions.iter().enumerate() {
                let dst = original.dst.iter().map(|&it| copy.register(it)).collect();
                let src = original.src.iter().map(|&it| copy.operand(it)).collect();
                let position = original.position;
                let ptx::Op::Call(inner) = original.op else {
                    let op = Op::from_ptx(original.op).expect("it is not a call");
                    let active = recursion.as_ref().map(|it| it.1);
                    current =
                        self.append(current, Instruction { op, dst, src, position }, copy, active);
                    continue;
                };
                let call = Call { dst, src, position };
                current = match (&mut recursion, self.plan.callee(inner)) {
                    (Some((cycle, active)), _) if cycle.has(inner) => {
                        self.call_in_cycle(current, cycle, active, (id, index), inner, &call)
                    }
                    (_, Some(_)) => self.call(current, inner, &call),
                    (_, None) => self.expand(current, inner, &call)?,
                };
            }
            let terminator = match block.terminator {
                Terminator::Return => Terminator::Jump(copy.end),
                Terminator::Jump(target) => Terminator::Jump(copy.block(target)),
                Terminator::Branch { if_true, if_false, .. } if if_true == if_false => {
                    Terminator::Jump(copy.block(if_true))
                }
                Terminator::Branch { condition, if_true, if_false } => Terminator::Branch {
                    condition: copy.operand(condition),
                    if_true: copy.block(if_true),
                    if_false: copy.block(if_false),
                },
                end @ (Terminator::Exit | Terminator::Trap) => {
                    self.inlined.may_end = true;
                    end
                }
            };
            self.end(current, terminator);
        }
        Ok(())
    }

    /// Returns the block in which the function goes on.
    fn append(
        &mut self,
        block: BlockId,
        mut instruction: Instruction,
        copy: Instance,
        active: Option<&Activation>,
    ) -> BlockId {
        match (&mut instruction.op, active) {
            (&mut Op::Memory(MemoryOp::Stack(op)), _) => {
                return self.use_stack(block, op, &instruction);
            }
            // No target waits for the time that is asked for.
            (op @ Op::Control(ControlOp::Sleep), _) => {
                *op = Op::Scheduling(SchedulingOp::Yield);
                instruction.src.clear();
            }
            (op @ &mut Op::Control(ControlOp::ImageFault { is_outside }), _) => {
                *op = Op::Fault(FaultOp::Cause(TrapCause::Image { is_outside }))
            }
            (op @ Op::Control(ControlOp::ForeignCall), _) => {
                *op = Op::Fault(FaultOp::Cause(TrapCause::ForeignFunction))
            }
            (Op::Control(ControlOp::Check { .. }), _) => self.inlined.may_end = true,
            (&mut Op::Memory(MemoryOp::LocalAddress(local)), Some(active))
                if active.keeps(local) =>
            {
                let editor = &mut self.kernel.append_to(block);
                let address = active.address(editor, local);
                editor.assign(instruction.dst[0], address);
                return block;
            }
            (Op::Memory(MemoryOp::LocalAddress(local)), _) => *local += copy.first_local,
            _ => {}
        }
        self.kernel.blocks[block.index()].instructions.push(instruction);
        block
    }
}
