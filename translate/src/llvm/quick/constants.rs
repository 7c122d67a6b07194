//! The constants that steps read, as bytes.

use super::stored;
use crate::llvm::{Builder, Element, Opcode, Type, Value};
use inkwell::llvm_sys::prelude::LLVMValueRef;

/// Appends the constant as it is [`stored`]. `None` if only LLVM can work it out.
pub fn append(b: &Builder<'_>, constant: Value, bytes: &mut Vec<u8>) -> Option<()> {
    let Value { raw, ty } = constant;
    if is_undefined(constant) || llvm!(LLVMIsNull(raw)) != 0 {
        bytes.resize(bytes.len() + stored::size_of(constant) as usize, 0);
        return Some(());
    }
    if !llvm!(LLVMIsAConstantExpr(raw)).is_null() {
        let source = b.operands(constant)[0];
        let is_cast = matches!(
            llvm!(LLVMGetConstOpcode(raw)),
            Opcode::LLVMBitCast | Opcode::LLVMIntToPtr | Opcode::LLVMPtrToInt
        );
        if !is_cast || ty.bits() * ty.lanes != source.ty.bits() * source.ty.lanes {
            return None;
        }
        if ty.element == Element::Int(1) {
            let bits = lane(b, source.raw, source.ty).filter(|_| source.ty.lanes == 1)?;
            bytes.extend((0..ty.lanes).map(|lane| (bits >> lane) as u8 & 1));
            return Some(());
        }
        let is_same = stored::is_exact(ty) && stored::is_exact(source.ty);
        return is_same.then(|| append(b, source, bytes))?;
    }
    for index in 0..ty.lanes {
        let raw = if ty.lanes == 1 { raw } else { llvm!(LLVMGetAggregateElement(raw, index)) };
        let bits = lane(b, raw, ty)?;
        bytes.extend(&bits.to_le_bytes()[..stored::lane_bytes(ty) as usize]);
    }
    Some(())
}

pub fn is_undefined(value: Value) -> bool {
    !llvm!(LLVMIsAUndefValue(value.raw)).is_null()
}

fn lane(b: &Builder<'_>, mut raw: LLVMValueRef, ty: Type) -> Option<u64> {
    if raw.is_null() || !(1..=64).contains(&ty.bits()) {
        return None;
    }
    if !llvm!(LLVMIsAConstantFP(raw)).is_null() {
        raw = llvm!(LLVMConstBitCast(raw, b.raw_type(Type::int(ty.bits()))));
    }
    match llvm!(LLVMIsAConstantInt(raw)).is_null() {
        true => is_undefined(Value { raw, ty }).then_some(0),
        false => Some(llvm!(LLVMConstIntGetZExtValue(raw))),
    }
}
