//! Builds the routine of a form.

use super::forms::{Form, operands};
use super::stored;
use crate::llvm::edit::value;
use crate::llvm::{Builder, Element, Function, Type, UNNAMED, Value};
use smallvec::SmallVec;

impl Form {
    /// Defines `fn(result, operands...)`, all of them pointers. One without a result lacks the first.
    pub fn build(&self, b: &Builder<'_>, name: &str) -> Function {
        let sample = self.sample;
        let operands = match b.opcode(sample) {
            Some(_) if !self.is_splat => operands(b, sample),
            _ => SmallVec::new(),
        };
        let results = usize::from(sample.ty != Type::VOID);
        let passed = operands.iter().filter(|it| !it.1).count() + usize::from(self.is_splat);
        let types = vec![Type::POINTER; results + passed];
        let function = b.function(name, Type::VOID, &types);
        let params = b.begin(function, &types);
        let result = match b.opcode(sample) {
            None => sample,
            _ if self.is_splat => {
                b.splat(stored::load(b, sample.ty.with_lanes(1), params[1]), sample.ty.lanes)
            }
            _ => repeat(b, sample, &operands, &params[results..]),
        };
        for (index, (offset, ty)) in (0..).zip(stored::fields(result)).filter(|_| results > 0) {
            let raw = match result.ty.element {
                Element::Other => llvm!(LLVMBuildExtractValue(b.raw, result.raw, index, UNNAMED)),
                _ => result.raw,
            };
            stored::store(b, Value { raw, ty }, b.field(params[0], offset as usize));
        }
        b.ret(None);
        function
    }
}

/// A copy of `sample` that loads the operands which are not built in.
fn repeat(b: &Builder<'_>, sample: Value, operands: &[(Value, bool)], pointers: &[Value]) -> Value {
    let copy = Value { raw: llvm!(LLVMInstructionClone(sample.raw)), ..sample };
    let passed = (0..).zip(operands).filter(|(_, (_, is_built_in))| !is_built_in);
    for ((index, (operand, _)), &pointer) in passed.zip(pointers) {
        b.set_operand(copy, index, stored::load(b, operand.ty, pointer));
    }
    if let Some(callee) = b.callee(sample) {
        let (name, module) = (b.name(callee) + "\0", b.module.as_mut_ptr());
        let mut raw = llvm!(LLVMGetNamedFunction(module, name.as_ptr().cast()));
        if raw.is_null() {
            raw = llvm!(LLVMAddFunction(module, name.as_ptr().cast(), callee.signature));
        }
        b.set_operand(copy, operands.len() as u32 - 1, value(raw));
    }
    llvm!(LLVMInsertIntoBuilder(b.raw, copy.raw));
    copy
}
