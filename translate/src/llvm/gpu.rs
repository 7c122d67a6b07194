//! What only a GPU's kernel needs.

use super::{Builder, Element, Function, Type, UNNAMED, Value};
use inkwell::llvm_sys::prelude::LLVMTypeRef;
use inkwell::llvm_sys::{
    LLVMAttributeFunctionIndex, LLVMCallConv, LLVMInlineAsmDialect, LLVMVisibility,
};
use inkwell::module::FlagBehavior;

impl Builder<'_> {
    fn byte_array(&self, size: u64) -> LLVMTypeRef {
        llvm!(LLVMArrayType2(self.raw_type(Type::I8), size))
    }

    /// Makes `function` an AMDGPU kernel whose one parameter points at its argument segment.
    pub fn make_amd_kernel(&self, function: Function, argument_bytes: u64, align: u64) {
        let kind =
            |name: &str| llvm!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()));
        let segment = self.byte_array(argument_bytes);
        for attribute in [
            llvm!(LLVMCreateTypeAttribute(self.context, kind("byref"), segment)),
            llvm!(LLVMCreateEnumAttribute(self.context, kind("align"), align)),
        ] {
            llvm!(LLVMAddAttributeAtIndex(function.raw, 1, attribute));
        }
        llvm!(LLVMSetFunctionCallConv(function.raw, LLVMCallConv::LLVMAMDGPUKERNELCallConv as u32));
        llvm!(LLVMSetVisibility(function.raw, LLVMVisibility::LLVMProtectedVisibility));
    }

    pub fn module_flag(&self, name: &str, value: u32) {
        let value = self.module.get_context().i32_type().const_int(value.into(), false);
        self.module.add_basic_value_flag(name, FlagBehavior::Error, value);
    }

    /// Memory of the thread's own. The builder must be in the function's first block.
    pub fn private_bytes(&self, size: u32, align: u32) -> Value {
        let raw = llvm!(LLVMBuildAlloca(self.raw, self.byte_array(size.into()), UNNAMED));
        llvm!(LLVMSetAlignment(raw, align));
        let space = llvm!(LLVMGetPointerAddressSpace(inkwell::llvm_sys::core::LLVMTypeOf(raw)));
        Value { raw, ty: Type::scalar(Element::Pointer(space)) }
    }

    /// Promises that a call's or a load's result is below `limit`.
    pub fn within(&self, value: Value, limit: u64) -> Value {
        let mut ends =
            [0, limit].map(|end| llvm!(LLVMValueAsMetadata(self.int(value.ty, end).raw)));
        self.attach(value.raw, "range", &mut ends);
        value
    }

    /// Calls a piece of assembly that has no instructions.
    fn empty_assembly(&self, constraints: &str, result: Type, arguments: &[Value]) -> Value {
        self.assembly(constraints, false, result, arguments)
    }

    /// The same. LLVM keeps one that `has_effects` even if nothing reads its result.
    pub(super) fn assembly(
        &self,
        constraints: &str,
        has_effects: bool,
        result: Type,
        arguments: &[Value],
    ) -> Value {
        let signature = self.signature(result, &Vec::from_iter(arguments.iter().map(|it| it.ty)));
        let (text, length) = (constraints.as_ptr().cast(), constraints.len());
        let (effects, dialect) =
            (has_effects.into(), LLVMInlineAsmDialect::LLVMInlineAsmDialectATT);
        let raw =
            llvm!(LLVMGetInlineAsm(signature, UNNAMED, 0, text, length, effects, 0, dialect, 0));
        self.call(Function { raw, signature, result }, arguments)
    }

    /// Makes LLVM assume that any memory has been written.
    pub fn clobber_memory(&self) {
        self.empty_assembly("~{memory}", Type::VOID, &[]);
    }

    /// The same value in a vector register, where LLVM cannot see how it was made. Its own
    /// `arithmetic.fence` crashes on a value that all lanes share.
    pub fn opaque(&self, value: Value) -> Value {
        self.describe_call(self.fresh_copy(value), &["memory", "nounwind", "willreturn"])
    }

    /// The same, but LLVM neither moves it nor merges it with another.
    pub fn fresh_copy(&self, value: Value) -> Value {
        self.empty_assembly("=v,0", value.ty, &[value])
    }

    /// Has the values in scalar registers by this point. LLVM cannot drop what might not return.
    pub fn pin_scalars(&self, values: &[Value]) {
        let call = self.empty_assembly(&vec!["s"; values.len()].join(","), Type::VOID, values);
        self.describe_call(call, &["memory", "nounwind"]);
    }

    /// The same for a value in a vector register.
    pub fn pin_vector(&self, value: Value) {
        self.describe_call(self.empty_assembly("v", Type::VOID, &[value]), &["memory", "nounwind"]);
    }

    /// Without a value, `memory` is `memory(none)`.
    pub(super) fn describe_call(&self, call: Value, attributes: &[&str]) -> Value {
        for name in attributes {
            let kind = llvm!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()));
            let attribute = llvm!(LLVMCreateEnumAttribute(self.context, kind, 0));
            llvm!(LLVMAddCallSiteAttribute(call.raw, LLVMAttributeFunctionIndex, attribute));
        }
        call
    }

    pub fn cast_address_space(&self, pointer: Value, space: u32) -> Value {
        let ty = Type::scalar(Element::Pointer(space));
        let raw = llvm!(LLVMBuildPointerCast(self.raw, pointer.raw, self.raw_type(ty), UNNAMED));
        Value { raw, ty }
    }
}
