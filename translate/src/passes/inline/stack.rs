//! A thread's stack, for recursion and `alloca`. It is one of the kernel's local variables.

use super::Inliner;
use crate::ir::IntegerOp::{Add, Compare};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Block, BlockId, FaultOp, LocalVariable, MemoryOp, Op, Program, Reg, Relation, Terminator,
    TrapCause, Width,
};
use anywarp_contract::launch::MAX_VARIABLE_ALIGNMENT;
use anywarp_contract::{DEFAULT_STACK_BYTES, MAX_LOCAL_BYTES};

/// The top of the stack always has this alignment.
pub const STACK_ALIGN: u32 = 16;

/// Requests are cut to this, so that no address wraps.
pub const TOO_MUCH: u64 = 2 * MAX_LOCAL_BYTES as u64;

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
    pub(super) fn bytes(self, program: &Program) -> u32 {
        let locals = program.functions.iter().flat_map(|function| &function.locals);
        let taken = locals.map(|it| it.size.saturating_add(it.align)).fold(0, u32::saturating_add);
        let left = self.ceiling.saturating_sub(taken).saturating_sub(MAX_VARIABLE_ALIGNMENT);
        self.wanted.min(left.max(DEFAULT_STACK_BYTES))
    }
}

#[derive(Clone, Copy)]
pub struct Stack {
    pub top: Reg,
    end: Reg,
    overflow: BlockId,
}

impl Stack {
    pub fn bounds(self) -> [Reg; 2] {
        [self.top, self.end]
    }
}

impl Inliner<'_> {
    pub(super) fn stack(&mut self) -> Stack {
        if let Some(stack) = self.stack {
            return stack;
        }
        let overflow = self.kernel.add_block(Block::new(Vec::new(), Terminator::Trap));
        let cause = Op::Fault(FaultOp::Cause(TrapCause::StackOverflow));
        self.kernel.append_to(overflow).emit(cause, &[], &[]);
        (self.inlined.stack_align, self.inlined.may_end) = (Some(STACK_ALIGN), true);
        let [top, end] = [Width::B32; 2].map(|width| self.kernel.new_register(width));
        *self.stack.insert(Stack { top, end, overflow })
    }

    /// Lets the stack hold something with this alignment.
    pub(super) fn align_stack(&mut self, align: u32) {
        self.stack();
        self.inlined.stack_align = self.inlined.stack_align.max(Some(align));
    }

    /// Gives the kernel a stack, if it has come to need one.
    pub(super) fn allocate_stack(&mut self, entry: BlockId) {
        let Some((stack, align)) = self.stack.zip(self.inlined.stack_align) else { return };
        let (variable, size) = (self.kernel.locals.len() as u32, self.plan.stack_bytes);
        self.kernel.locals.push(LocalVariable { size, align });
        self.inlined.owners.push((u32::MAX, 0));
        let editor = &mut self.kernel.append_to(entry);
        editor.emit(Op::Memory(MemoryOp::LocalAddress(variable)), &[stack.top], &[]);
        let end = editor.u32(Add, stack.top.into(), Imm(size.into()));
        editor.assign(stack.end, end);
    }

    /// Ends `block` by taking `bytes` of stack, whose address goes to `start`, and going to `next`.
    pub(super) fn reserve(&mut self, block: BlockId, bytes: Operand, start: Reg, next: BlockId) {
        let Stack { top, end, overflow, .. } = self.stack();
        let editor = &mut self.kernel.append_to(block);
        editor.assign(start, top.into());
        let raised = editor.u32(Add, top.into(), bytes);
        editor.assign(top, raised);
        let condition = editor.u32(Compare(Relation::Le), raised, end.into());
        self.kernel.blocks[block.index()].terminator =
            Terminator::Branch { condition, if_true: next, if_false: overflow };
    }
}
