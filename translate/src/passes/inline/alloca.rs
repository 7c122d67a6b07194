//! Puts what `alloca` asks for on the stack that recursive calls use.

use super::Inliner;
use super::stack::{STACK_ALIGN, TOO_MUCH};
use crate::ir::IntegerOp::{Add, And, Min};
use crate::ir::Operand::{self, Imm};
use crate::ir::{BlockId, Editor, Function, Instruction, MemoryOp, Reg, StackOp, Width};
use anywarp_ptx::ir as ptx;

pub fn round_up(editor: &mut Editor<'_>, value: Operand, align: u32) -> Operand {
    let raised = editor.u32(Add, value, Imm((align - 1).into()));
    editor.u32(And, raised, Imm(align.wrapping_neg().into()))
}

impl Inliner<'_> {
    /// Keeps the top of the stack in a new register, if `function` moves it.
    pub(super) fn save_top(&mut self, block: BlockId, function: &Function) -> Option<Reg> {
        function.instructions().any(|it| matches!(it.op, ptx::Op::Memory(MemoryOp::Stack(_)))).then(
            || {
                let (top, saved) = (self.stack().top, self.kernel.new_register(Width::B32));
                self.kernel.append_to(block).assign(saved, top.into());
                saved
            },
        )
    }

    pub(super) fn restore_top(&mut self, block: BlockId, saved: Operand) {
        let top = self.stack().top;
        self.kernel.append_to(block).assign(top, saved);
    }

    /// Appends the instruction to `block`, and returns the block in which the function goes on.
    pub(super) fn use_stack(&mut self, block: BlockId, op: StackOp, it: &Instruction) -> BlockId {
        let stack = self.stack();
        match op {
            StackOp::Save => self.kernel.append_to(block).assign(it.dst[0], stack.top.into()),
            StackOp::Restore => self.restore_top(block, it.src[0]),
            StackOp::Allocate { align } => {
                self.align_stack(align);
                let editor = &mut self.kernel.append_to(block);
                let bytes = editor.u32(Min, it.src[0], Imm(TOO_MUCH));
                let bytes = round_up(editor, bytes, STACK_ALIGN);
                let start = round_up(editor, stack.top.into(), align);
                editor.assign(stack.top, start);
                let next = self.new_block();
                self.reserve(block, bytes, it.dst[0], next);
                return next;
            }
        }
        block
    }
}
