//! How a value lies in memory: lane after lane, each in a power of two of bytes. What a lane has
//! beyond its own bits, as a predicate has seven, is rubbish.

use crate::llvm::edit::type_of;
use crate::llvm::{Builder, Element, Type, Value};

pub fn lane_bytes(ty: Type) -> u32 {
    ty.bits().div_ceil(8).next_power_of_two()
}

pub fn bytes(ty: Type) -> u32 {
    lane_bytes(ty) * ty.lanes
}

/// Whether LLVM itself would store it so.
pub fn is_exact(ty: Type) -> bool {
    ty.bits() == 8 * lane_bytes(ty)
}

/// The offset and the type of each field of a structure, or of any other value as its only one.
pub fn fields(value: Value) -> Vec<(u32, Type)> {
    if value.ty.element != Element::Other {
        return vec![(0, value.ty)];
    }
    let (structure, mut end) = (llvm!(LLVMTypeOf(value.raw)), 0);
    let field = |index| {
        let (start, ty) = (end, type_of(llvm!(LLVMStructGetTypeAtIndex(structure, index))));
        end += bytes(ty).next_multiple_of(8);
        (start, ty)
    };
    (0..llvm!(LLVMCountStructElementTypes(structure))).map(field).collect()
}

pub fn size_of(value: Value) -> u32 {
    match value.ty.element {
        Element::Other => fields(value).last().map_or(0, |&(start, ty)| start + bytes(ty)),
        _ => bytes(value.ty),
    }
}

pub fn load(b: &Builder<'_>, ty: Type, pointer: Value) -> Value {
    if is_exact(ty) {
        return b.load(ty, pointer, 1);
    }
    let padded = Type::int(8 * lane_bytes(ty)).with_lanes(ty.lanes);
    b.resize(b.load(padded, pointer, 1), ty.bits(), false)
}

pub fn store(b: &Builder<'_>, value: Value, pointer: Value) {
    let Type { lanes, .. } = value.ty;
    let padded = match is_exact(value.ty) {
        true => value,
        false => b.resize(value, 8 * lane_bytes(value.ty), lanes > 1),
    };
    b.store(padded, pointer, 1);
}
