//! Cuts long blocks, since LLVM's time for a block grows with the square of its length.
//!
//! LLVM would join two blocks again that only follow each other, so a branch that it cannot see
//! through stands between them:
//!
//! ```text
//! head:  a; b; if unknown() goto side else rest      side:  use(b); goto rest      rest:  c; d
//! ```

use super::{Builder, Element, Function, Label, Opcode, Type, UNNAMED, Value};
use rustc_hash::FxHashSet;

impl Builder<'_> {
    /// `scalar` is the target's constraint for a result in a scalar register.
    pub fn cut_blocks(&self, longest: usize, scalar: &str) {
        for block in self.definitions().into_iter().flat_map(|function| self.blocks(function)) {
            let instructions = Vec::from_iter(self.instructions_in(block));
            // These must stay at the start of the first piece.
            let is_fixed =
                |&it: &Value| matches!(self.opcode(it), Some(Opcode::LLVMPHI | Opcode::LLVMAlloca));
            let mut length = longest + instructions.iter().rposition(is_fixed).unwrap_or(0);
            let mut rest = &instructions[..];
            while rest.len() > length + longest / 2 {
                let head;
                (head, rest) = rest.split_at(length);
                self.cut_off(block, head, scalar);
                length = longest;
            }
        }
    }

    /// Moves the first instructions out. The block keeps its end, so later phis stay right.
    fn cut_off(&self, block: Label, instructions: &[Value], scalar: &str) {
        let [head, side] = [(); 2]
            .map(|()| Label(llvm!(LLVMInsertBasicBlockInContext(self.context, block.0, UNNAMED))));
        for branch in self.users(self.label_value(block)) {
            self.redirect(Label(llvm!(LLVMGetInstructionParent(branch.raw))), block, head);
        }
        self.move_to(head);
        instructions.iter().for_each(|&instruction| self.bring_here(instruction));
        self.branch(self.eq(self.unknown(scalar), 0), side, block);
        self.move_to(side);
        self.unknown(scalar);
        // Without a use here, LLVM would sink whole chains of arithmetic to the last piece.
        let inside = FxHashSet::from_iter(instructions.iter().map(|it| it.raw));
        for &value in instructions {
            let is_plain =
                !matches!(value.ty.element, Element::Void | Element::Other | Element::Int(1));
            if is_plain && !self.users(value).iter().any(|user| inside.contains(&user.raw)) {
                self.pretend_to_use(value);
            }
        }
        self.jump(block);
    }

    /// Whatever a register holds. LLVM can neither predict it nor drop the reading.
    fn unknown(&self, constraint: &str) -> Value {
        let call = self.assembly(constraint, true, Type::I32, &[]);
        self.describe_call(call, &["memory", "nounwind"])
    }

    fn pretend_to_use(&self, value: Value) {
        let (module, name) = (self.module.as_mut_ptr(), "llvm.fake.use");
        let id = llvm!(LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()));
        let raw = llvm!(LLVMGetIntrinsicDeclaration(module, id, std::ptr::null_mut(), 0));
        let signature = llvm!(LLVMGlobalGetValueType(raw));
        self.call(Function { raw, signature, result: Type::VOID }, &[value]);
    }

    fn label_value(&self, block: Label) -> Value {
        Value { raw: llvm!(LLVMBasicBlockAsValue(block.0)), ty: Type::VOID }
    }
}
