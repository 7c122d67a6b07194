//! Reading and rewriting code that has been built, for a target that cannot take all of LLVM.

use super::{AtomicOrdering, AtomicRMWBinOp, Builder, Element, Function, IntPredicate, Label};
use super::{Opcode, SyncScope, Synchronisation, Type, Value};
use inkwell::llvm_sys::LLVMTypeKind as Kind;
use inkwell::llvm_sys::prelude::{LLVMTypeRef, LLVMValueRef};
use inkwell::memory_buffer::MemoryBuffer;
use rustc_hash::FxHashSet;
use std::ffi::CStr;

/// The items of one of LLVM's linked lists.
fn list<T>(first: *mut T, next: impl Fn(*mut T) -> *mut T) -> impl Iterator<Item = *mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), move |&item| present(next(item)))
}

pub(super) fn type_of(raw: LLVMTypeRef) -> Type {
    Type::scalar(match llvm!(LLVMGetTypeKind(raw)) {
        Kind::LLVMVoidTypeKind | Kind::LLVMLabelTypeKind => Element::Void,
        Kind::LLVMIntegerTypeKind => Element::Int(llvm!(LLVMGetIntTypeWidth(raw))),
        Kind::LLVMHalfTypeKind => Element::F16,
        Kind::LLVMBFloatTypeKind => Element::BF16,
        Kind::LLVMFloatTypeKind => Element::F32,
        Kind::LLVMDoubleTypeKind => Element::F64,
        Kind::LLVMPointerTypeKind => Element::Pointer(llvm!(LLVMGetPointerAddressSpace(raw))),
        Kind::LLVMVectorTypeKind => {
            let lanes = llvm!(LLVMGetVectorSize(raw));
            if lanes > 1 {
                return type_of(llvm!(LLVMGetElementType(raw))).with_lanes(lanes);
            }
            Element::Other
        }
        _ => Element::Other,
    })
}

pub(super) fn value(raw: LLVMValueRef) -> Value {
    Value { raw, ty: type_of(llvm!(LLVMTypeOf(raw))) }
}

fn of_block(block: Label) -> impl Iterator<Item = Value> {
    let first = llvm!(LLVMGetFirstInstruction(block.0));
    list(first, |it| llvm!(LLVMGetNextInstruction(it))).map(value)
}

fn function(raw: LLVMValueRef) -> Function {
    let signature = llvm!(LLVMGlobalGetValueType(raw));
    Function { raw, signature, result: type_of(llvm!(LLVMGetReturnType(signature))) }
}

impl Builder<'_> {
    /// Adds what a text in LLVM's assembly language defines.
    pub fn include(&self, text: &str) -> Result<(), String> {
        let buffer =
            MemoryBuffer::create_from_memory_range_copy(format!("{text}\0").as_bytes(), "");
        let module = self.module.get_context().create_module_from_ir(buffer);
        let linked = module.and_then(|module| {
            module.set_data_layout(&self.module.get_data_layout());
            self.module.link_in_module(module)
        });
        linked.map_err(|error| error.to_string())
    }

    /// The module in LLVM's assembly language.
    pub fn text(&self) -> String {
        self.module.to_string()
    }

    /// The value as LLVM prints it.
    pub fn describe(&self, value: Value) -> String {
        let text = llvm!(LLVMPrintValueToString(value.raw));
        // SAFETY: LLVM returns a C string, which is freed only below.
        let copy = unsafe { CStr::from_ptr(text) }.to_string_lossy().trim().to_owned();
        llvm!(LLVMDisposeMessage(text));
        copy
    }

    pub fn global_variables(&self) -> Vec<Value> {
        let first = llvm!(LLVMGetFirstGlobal(self.module.as_mut_ptr()));
        list(first, |it| llvm!(LLVMGetNextGlobal(it))).map(value).collect()
    }

    /// The functions that have a body.
    pub fn definitions(&self) -> Vec<Function> {
        let first = llvm!(LLVMGetFirstFunction(self.module.as_mut_ptr()));
        let all = list(first, |it| llvm!(LLVMGetNextFunction(it)));
        all.filter(|&it| llvm!(LLVMIsDeclaration(it)) == 0).map(function).collect()
    }

    pub fn name(&self, function: Function) -> String {
        // SAFETY: LLVM ends names with a NUL, and this one is copied at once.
        let name = unsafe { CStr::from_ptr(llvm!(LLVMGetValueName2(function.raw, &mut 0))) };
        name.to_string_lossy().into_owned()
    }

    pub fn result(&self, function: Function) -> Type {
        function.result
    }

    pub fn params(&self, function: Function) -> Vec<Value> {
        let first = llvm!(LLVMGetFirstParam(function.raw));
        list(first, |it| llvm!(LLVMGetNextParam(it))).map(value).collect()
    }

    /// Gives the blocks of `from`, whose parameters must be unused, to `to`. Deletes `from`.
    pub fn move_body(&self, from: Function, to: Function) {
        let first = llvm!(LLVMGetFirstBasicBlock(from.raw));
        for block in list(first, |it| llvm!(LLVMGetNextBasicBlock(it))).collect::<Vec<_>>() {
            llvm!(LLVMRemoveBasicBlockFromParent(block));
            llvm!(LLVMAppendExistingBasicBlock(to.raw, block));
        }
        llvm!(LLVMDeleteFunction(from.raw));
    }

    pub fn terminator(&self, block: Label) -> Value {
        value(llvm!(LLVMGetBasicBlockTerminator(block.0)))
    }

    pub fn successors(&self, block: Label) -> Vec<Label> {
        let last = llvm!(LLVMGetBasicBlockTerminator(block.0));
        let successor = |index| Label(llvm!(LLVMGetSuccessor(last, index)));
        (0..llvm!(LLVMGetNumSuccessors(last))).map(successor).collect()
    }

    /// Has the branch that ends `from` go to `new` wherever it went to `old`. No phi changes.
    pub fn redirect(&self, from: Label, old: Label, new: Label) {
        let last = llvm!(LLVMGetBasicBlockTerminator(from.0));
        for (index, _) in (0..).zip(self.successors(from)).filter(|&(_, to)| to == old) {
            llvm!(LLVMSetSuccessor(last, index, new.0));
        }
    }

    pub fn instructions_in(&self, block: Label) -> impl Iterator<Item = Value> {
        of_block(block)
    }

    pub fn phis(&self, block: Label) -> Vec<Value> {
        of_block(block).take_while(|&it| self.opcode(it) == Some(Opcode::LLVMPHI)).collect()
    }

    /// The blocks that can be reached, in reverse postorder.
    pub fn blocks(&self, function: Function) -> Vec<Label> {
        let entry = Label(llvm!(LLVMGetEntryBasicBlock(function.raw)));
        let (mut seen, mut order) = (FxHashSet::from_iter([entry]), Vec::new());
        let mut stack = vec![(entry, self.successors(entry))];
        while let Some((block, remaining)) = stack.last_mut() {
            match remaining.pop() {
                Some(next) if seen.insert(next) => stack.push((next, self.successors(next))),
                Some(_) => {}
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        order
    }

    /// The function's instructions. Only a phi comes before one of its operands.
    pub fn instructions(&self, function: Function) -> Vec<Value> {
        self.blocks(function).into_iter().flat_map(of_block).collect()
    }

    pub fn all_instructions(&self) -> Vec<Value> {
        self.definitions().into_iter().flat_map(|function| self.instructions(function)).collect()
    }

    /// `None` if the value is no instruction.
    pub fn opcode(&self, value: Value) -> Option<Opcode> {
        let is_instruction = !llvm!(LLVMIsAInstruction(value.raw)).is_null();
        is_instruction.then(|| llvm!(LLVMGetInstructionOpcode(value.raw)))
    }

    /// For a call, its arguments.
    pub fn operands(&self, instruction: Value) -> Vec<Value> {
        let callees = u32::from(self.opcode(instruction) == Some(Opcode::LLVMCall));
        let count = llvm!(LLVMGetNumOperands(instruction.raw)) as u32 - callees;
        (0..count).map(|index| value(llvm!(LLVMGetOperand(instruction.raw, index)))).collect()
    }

    pub fn users(&self, used: Value) -> Vec<Value> {
        let uses = list(llvm!(LLVMGetFirstUse(used.raw)), |it| llvm!(LLVMGetNextUse(it)));
        uses.map(|it| value(llvm!(LLVMGetUser(it)))).collect()
    }

    /// The function that a direct call names.
    pub fn callee(&self, instruction: Value) -> Option<Function> {
        let called = (self.opcode(instruction)? == Opcode::LLVMCall)
            .then(|| llvm!(LLVMGetCalledValue(instruction.raw)))?;
        (!llvm!(LLVMIsAFunction(called)).is_null()).then(|| function(called))
    }

    /// The block that each of a phi's operands comes from.
    pub fn incoming_blocks(&self, phi: Value) -> Vec<Label> {
        let block = |index| Label(llvm!(LLVMGetIncomingBlock(phi.raw, index)));
        (0..llvm!(LLVMCountIncoming(phi.raw))).map(block).collect()
    }

    pub fn predicate(&self, comparison: Value) -> IntPredicate {
        llvm!(LLVMGetICmpPredicate(comparison.raw)).into()
    }

    /// The field that an `extractvalue` takes.
    pub fn field_index(&self, extraction: Value) -> usize {
        // SAFETY: the instruction has at least one index.
        unsafe { *llvm!(LLVMGetIndices(extraction.raw)) as usize }
    }

    /// The bytes that a `getelementptr` adds, if it counts in bytes and by a constant.
    pub fn constant_offset(&self, address: Value) -> Option<u64> {
        let [_, index] = self.operands(address)[..] else { return None };
        let in_bytes = type_of(llvm!(LLVMGetGEPSourceElementType(address.raw))) == Type::I8;
        self.constant(index).filter(|_| in_bytes)
    }

    /// Whether a floating-point instruction may give another result than IEEE 754's.
    pub fn is_relaxed(&self, instruction: Value) -> bool {
        llvm!(LLVMCanValueUseFastMathFlags(instruction.raw)) != 0
            && (llvm!(LLVMGetFastMathFlags(instruction.raw)) & Self::INEXACT_FLAGS != 0
                || self.is_marked(instruction, "fpmath"))
    }

    /// `reassoc`, `arcp`, `contract` and `afn`.
    const INEXACT_FLAGS: u32 = 0b111_0001;

    /// For a load or a store.
    pub fn is_volatile(&self, access: Value) -> bool {
        llvm!(LLVMGetVolatile(access.raw)) != 0
    }

    pub fn atomic_operation(&self, read_modify_write: Value) -> AtomicRMWBinOp {
        llvm!(LLVMGetAtomicRMWBinOp(read_modify_write.raw)).into()
    }

    /// How an atomic instruction or a fence synchronises. Any scope but `scopes` is the system's.
    pub fn synchronisation(
        &self,
        instruction: Value,
        scopes: &[SyncScope],
    ) -> Option<Synchronisation> {
        if llvm!(LLVMIsAtomic(instruction.raw)) == 0 {
            return None;
        }
        let ordering: AtomicOrdering = match self.opcode(instruction)? {
            Opcode::LLVMAtomicCmpXchg => llvm!(LLVMGetCmpXchgSuccessOrdering(instruction.raw)),
            _ => llvm!(LLVMGetOrdering(instruction.raw)),
        }
        .into();
        let id = llvm!(LLVMGetAtomicSyncScopeID(instruction.raw));
        let mut known = scopes.iter().map(|&scope| Synchronisation { ordering, scope });
        known
            .find(|&it| self.scope_id(it) == id)
            .or(Some(Synchronisation { ordering, scope: SyncScope::System }))
    }

    pub fn move_before(&self, instruction: Value) {
        llvm!(LLVMPositionBuilderBefore(self.raw, instruction.raw));
    }

    /// Moves an instruction to where the next one would be built.
    pub fn bring_here(&self, instruction: Value) {
        llvm!(LLVMInstructionRemoveFromParent(instruction.raw));
        llvm!(LLVMInsertIntoBuilder(self.raw, instruction.raw));
    }

    pub fn set_operand(&self, instruction: Value, index: u32, new: Value) {
        llvm!(LLVMSetOperand(instruction.raw, index, new.raw));
    }

    pub fn replace_uses(&self, old: Value, new: Value) {
        assert_eq!(old.ty, new.ty, "a replacement's type differs");
        llvm!(LLVMReplaceAllUsesWith(old.raw, new.raw));
    }

    pub fn replace(&self, instruction: Value, new: Value) {
        self.replace_uses(instruction, new);
        self.erase(instruction);
    }

    /// Replaces an instruction whose result is a structure, which is only ever taken apart.
    pub fn replace_fields(&self, instruction: Value, fields: &[Value]) {
        for user in self.users(instruction) {
            assert_eq!(self.opcode(user), Some(Opcode::LLVMExtractValue), "a structure escapes");
            self.replace(user, fields[self.field_index(user)]);
        }
        self.erase(instruction);
    }

    /// Whatever still uses the instruction gets poison.
    pub fn erase(&self, instruction: Value) {
        if instruction.ty != Type::VOID {
            let ty = llvm!(LLVMTypeOf(instruction.raw));
            let poison = llvm!(LLVMGetPoison(ty));
            llvm!(LLVMReplaceAllUsesWith(instruction.raw, poison));
        }
        llvm!(LLVMInstructionEraseFromParent(instruction.raw));
    }
}
