//! Turns loads from the argument block into arguments of the kernel, which arrive in registers.

use super::builtins::{GLOBAL_POINTER, LOCAL_POINTER};
use crate::gpu;
use crate::ir::Program;
use crate::llvm::{Builder, Function, Opcode, Type, Value};
use anywarp_contract::gpu::Dispatch;
use anywarp_contract::intel::{Argument, ENTRY_POINT};
use std::collections::BTreeSet;

/// Each argument costs a call at every launch, and the GPU's driver takes only 2,048 bytes of them.
const MOST_VALUES: usize = 64;

/// Enough for the widest access.
const LOCAL_ALIGNMENT: u64 = 16;

/// Makes the kernel from `body`, whose parameters point at the argument block and at local memory.
pub fn bind(b: &Builder, body: Function, program: &Program) -> (Function, Vec<Argument>) {
    let [block, local] = b.params(body)[..] else { unreachable!("there are two pointers") };
    let block_bytes = (gpu::dispatch_offset(program) + size_of::<Dispatch>()) as u64;
    let mut loads = Vec::new();
    find_loads(b, block, 0, &mut loads);
    loads.sort_by_key(|&(offset, _)| offset);
    let mut values = BTreeSet::new();
    loads.retain(|&(offset, load)| {
        let inside = offset < block_bytes
            && parts(offset, load.ty).all(|(at, size)| u64::from(at + size) <= block_bytes);
        let fits = inside && values.len() < MOST_VALUES;
        if fits {
            values.extend(parts(offset, load.ty));
        }
        fits
    });

    // Which pointers are needed shows only once the loads are gone, so those get stand-ins.
    let stand_ins: Vec<Value> = loads
        .iter()
        .map(|&(_, load)| {
            b.move_before(load);
            let stand_in = b.freeze(b.undefined(load.ty));
            b.replace(load, stand_in);
            stand_in
        })
        .collect();
    let mut arguments: Vec<_> = values
        .iter()
        .map(|&(offset, size)| (Argument::Bytes { offset, size }, Type::int(8 * size)))
        .collect();
    let pointers =
        [(block, Argument::Buffer, GLOBAL_POINTER), (local, Argument::Local, LOCAL_POINTER)];
    let pointers: Vec<_> = pointers.into_iter().filter(|it| is_used(b, it.0)).collect();
    arguments.extend(pointers.iter().map(|&(_, argument, ty)| (argument, ty)));

    let (arguments, types): (Vec<Argument>, Vec<Type>) = arguments.into_iter().unzip();
    let kernel = b.function(ENTRY_POINT, Type::VOID, &types);
    let params = b.params(kernel);
    let param =
        |wanted| params[arguments.iter().position(|&it| it == wanted).expect("it is listed")];
    for (&(offset, _), stand_in) in loads.iter().zip(stand_ins) {
        b.move_before(stand_in);
        let parts: Vec<Value> = parts(offset, stand_in.ty)
            .map(|(offset, size)| param(Argument::Bytes { offset, size }))
            .collect();
        b.replace(stand_in, b.vector(&parts));
    }
    for (pointer, argument, _) in pointers {
        b.replace_uses(pointer, param(argument));
    }
    if let Some(index) = arguments.iter().position(|&it| it == Argument::Local) {
        // The driver may put local memory of its own first.
        b.attribute(kernel, Some(index as u32), "align", LOCAL_ALIGNMENT);
    }
    b.move_body(body, kernel);
    (kernel, arguments)
}

/// The offset and the size of each element.
fn parts(offset: u64, ty: Type) -> impl Iterator<Item = (u32, u32)> {
    let size = ty.bits() / 8;
    (0..ty.lanes).map(move |index| (offset as u32 + index * size, size))
}

/// Collects the loads at constant offsets from a `pointer` that lies `offset` bytes into the block.
fn find_loads(b: &Builder, pointer: Value, offset: u64, loads: &mut Vec<(u64, Value)>) {
    for user in b.users(pointer) {
        match b.opcode(user) {
            Some(Opcode::LLVMLoad) => loads.push((offset, user)),
            Some(Opcode::LLVMGetElementPtr) => {
                if let Some(more) = b.constant_offset(user) {
                    find_loads(b, user, offset.wrapping_add(more), loads);
                }
            }
            _ => {}
        }
    }
}

/// Drops the addresses that were computed from `pointer` in vain.
fn is_used(b: &Builder, pointer: Value) -> bool {
    for user in b.users(pointer) {
        if b.opcode(user) == Some(Opcode::LLVMGetElementPtr) && !is_used(b, user) {
            b.erase(user);
        }
    }
    !b.users(pointer).is_empty()
}
