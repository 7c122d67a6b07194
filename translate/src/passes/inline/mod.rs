//! Inlines every call, so that later passes see one function.

mod alloca;
mod frames;
mod recursion;
mod subroutines;

use crate::ir::{
    Block, BlockId, Body, ControlOp, FaultOp, Instruction, MemoryOp, Op, Operand, Position,
    Program, Reg, SchedulingOp, Terminator, TrapCause,
};
use anywarp_contract::launch::MAX_VARIABLE_ALIGNMENT;
use anywarp_contract::{CompileError, DEFAULT_STACK_BYTES, MAX_LOCAL_BYTES};
use anywarp_ptx::ir as ptx;
use anywarp_ptx::limits::INSTRUCTIONS as MAX_INSTRUCTIONS;
use frames::Frame;
use recursion::{Link, Stack};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;
use subroutines::Subroutine;

/// A local variable's function, and its index there. Copies with one owner can share memory,
/// since a function that can be active twice keeps on the stack those that outlive a call.
pub type Owner = (u32, u32);

/// How large a thread's stack is, if it needs one.
#[derive(Clone, Copy)]
pub struct StackRoom {
    pub wanted: u32,
    /// What it may bring all of the thread's local memory up to.
    pub ceiling: u32,
}

impl Default for StackRoom {
    fn default() -> Self {
        Self { wanted: DEFAULT_STACK_BYTES, ceiling: MAX_LOCAL_BYTES }
    }
}

impl StackRoom {
    fn bytes(self, program: &Program) -> u32 {
        let locals = program.functions.iter().flat_map(|function| &function.locals);
        let taken = locals.map(|it| it.size.saturating_add(it.align)).fold(0, u32::saturating_add);
        let left = self.ceiling.saturating_sub(taken).saturating_sub(MAX_VARIABLE_ALIGNMENT);
        self.wanted.min(left.max(DEFAULT_STACK_BYTES))
    }
}

/// Replaces `kernel` with the program. Returns the owner of each local variable.
pub fn inline(
    kernel: &mut Body,
    program: &Program,
    stack: StackRoom,
) -> Result<Vec<Owner>, CompileError> {
    let functions = program.functions.iter().zip(program.recursive_functions());
    let frames = functions.map(|(function, recurses)| recurses.then(|| Frame::of(function).into()));
    let mut inliner = Inliner {
        program,
        frames: frames.collect(),
        is_subroutine: subroutines::choose(program),
        subroutines: FxHashMap::default(),
        stack_bytes: stack.bytes(program),
        kernel: Body::default(),
        owners: Vec::new(),
        active: Vec::new(),
        stack: None,
        size: 0,
    };
    let entry = inliner.kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
    inliner.expand(entry, 0, &Call::default())?;
    *kernel = inliner.kernel;
    kernel.sort();
    Ok(inliner.owners)
}

/// A call's results and arguments, in the kernel's registers.
#[derive(Default)]
struct Call {
    dst: SmallVec<[Reg; 4]>,
    src: SmallVec<[Operand; 3]>,
    position: Position,
}

struct Inliner<'a> {
    program: &'a Program,
    /// For each recursive function, what it keeps on the stack.
    frames: Vec<Option<Rc<Frame>>>,
    is_subroutine: Vec<bool>,
    /// Those that have been called so far.
    subroutines: FxHashMap<u32, Subroutine>,
    stack_bytes: u32,
    kernel: Body,
    owners: Vec<Owner>,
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
        call: &Call,
    ) -> Result<BlockId, CompileError> {
        if let Some(depth) = self.active.iter().position(|active| active.function == callee) {
            return Ok(self.call_again(caller, depth, call));
        }
        let function = &self.program.functions[callee as usize];
        self.size +=
            function.blocks.iter().map(|block| block.instructions.len() + 1).sum::<usize>();
        // Nested calls can multiply a kernel's size without bound.
        if self.size > MAX_INSTRUCTIONS {
            let what =
                format!("a kernel of over {MAX_INSTRUCTIONS} instructions with its calls inlined");
            return Err(CompileError::Unsupported { what, line: call.position.line });
        }

        let (first_register, first_local) =
            (self.kernel.registers.len() as u32, self.kernel.locals.len() as u32);
        let register = |reg: Reg| Reg(first_register + reg.0);
        let operand = |operand: Operand| operand.reg().map_or(operand, |reg| register(reg).into());
        self.kernel.registers.extend(&function.registers);
        self.kernel.locals.extend(&function.locals);
        self.owners.extend((0..function.locals.len() as u32).map(|index| (callee, index)));

        let first_block = self.kernel.blocks.len() as u32;
        let block_id = |id: BlockId| BlockId(first_block + id.0);
        let mut after = block_id(BlockId(function.blocks.len() as u32));
        self.kernel.blocks.resize(after.index() + 1, Block::new(Vec::new(), Terminator::Exit));

        for (&param, &argument) in function.params.iter().zip(&call.src) {
            self.kernel.append_to(caller).assign(register(param), argument);
        }
        self.kernel.blocks[caller.index()].terminator = Terminator::Jump(BlockId(first_block));
        // A link frees the stack by itself.
        let frame = self.frames[callee as usize].clone();
        let top_at_entry = if frame.is_some() { None } else { self.save_top(caller, function) };
        let link = frame.map(|frame| self.link(caller, frame, BlockId(first_block)));
        let depth = self.active.len();
        self.active.push(Instance { function: callee, first_register, calling: (0, 0), link });

        for (id, block) in (0..).map(BlockId).zip(&function.blocks) {
            let mut current = block_id(id);
            for (index, original) in block.instructions.iter().enumerate() {
                let dst = original.dst.iter().copied().map(register).collect();
                let src = original.src.iter().copied().map(operand).collect();
                let position = original.position;
                if let ptx::Op::Call(inner) = original.op {
                    self.active[depth].calling = (id.index(), index);
                    let call = Call { dst, src, position };
                    current = match self.is_subroutine[inner as usize] {
                        true => self.call_subroutine(current, inner, &call)?,
                        false => self.expand(current, inner, &call)?,
                    };
                    continue;
                }
                let op = Op::from_ptx(original.op).expect("it is not a call");
                let mut instruction = Instruction { op, dst, src, position };
                match (&mut instruction.op, &self.active[depth].link) {
                    (&mut Op::Memory(MemoryOp::Stack(op)), _) => {
                        current = self.use_stack(current, op, &instruction);
                        continue;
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
                    (&mut Op::Memory(MemoryOp::LocalAddress(local)), Some(link))
                        if link.keeps(local) =>
                    {
                        let editor = &mut self.kernel.append_to(current);
                        let address = link.address(editor, local);
                        editor.assign(instruction.dst[0], address);
                        continue;
                    }
                    (Op::Memory(MemoryOp::LocalAddress(local)), _) => *local += first_local,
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
