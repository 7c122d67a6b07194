//! The meaning of each arithmetic instruction, written once for every target.
//!
//! Operands and results are integers of one lane or many. A lane that is switched off may hold
//! poison, so nothing here traps or branches on a lane that it has not frozen.

mod atomic;
mod convert;
mod float;
mod integer;
mod native;
mod softmath;

pub use atomic::{atomic, atomic_instruction, atomic_loop, atomic_update, ordering};
pub use float::{before_flush, flushes_by_itself, moved};
pub(crate) use integer::field;
pub use native::{Atomics, Instructions, Native, Subnormals};
pub(crate) use softmath::Format;

use crate::ir::Op;
use crate::llvm::{Builder, Element, Value};
use smallvec::{SmallVec, smallvec};

/// The results of `op`, for which [`Op::is_arithmetic`] must hold.
pub fn arithmetic(b: &Builder, native: &Native, op: Op, src: &[Value]) -> SmallVec<[Value; 2]> {
    match op {
        Op::Integer(op, ty) => integer::lower(b, native, op, ty, src),
        Op::Float(op, mode) => smallvec![float::lower(b, native, op, mode, src)],
        Op::Convert(op) => convert::lower(b, native, op, src),
        _ => unreachable!("{op:?} is not arithmetic"),
    }
}

/// Computes `body` in a function of its own, which the optimiser may move or drop like an
/// instruction. On vectors it is never inlined, as it would cost more to compile than to call.
fn outlined(
    b: &Builder,
    name: &str,
    result: Element,
    arguments: &[Value],
    body: impl FnOnce(&[Value]) -> Value,
) -> Value {
    let ty = arguments[0].ty.with_element(result);
    b.call_outlined(name, ty, arguments, |params| {
        let function = b.current_function();
        // Without a value, `memory` is `memory(none)`.
        for attribute in ["memory", "willreturn", "nosync", "norecurse"] {
            b.flag(function, None, attribute);
        }
        if ty.lanes > 2 {
            b.flag(function, None, "noinline");
        }
        Some(body(params))
    })
}

/// Like [`outlined`], for a `body` that takes one lane at a time. The lanes are frozen.
fn outlined_by_lane(
    b: &Builder,
    name: &str,
    arguments: &[Value],
    body: impl FnOnce(&[Value]) -> Value,
) -> Value {
    outlined(b, name, arguments[0].ty.element, arguments, |params| {
        let params: Vec<Value> = params.iter().map(|&param| b.freeze(param)).collect();
        let ty = params[0].ty;
        if ty.lanes == 1 {
            return body(&params);
        }
        let (lane_type, align) = (ty.with_lanes(1), ty.bits() / 8);
        let spill = |&param: &Value| {
            let slot = b.variable(ty);
            b.store(param, slot, align);
            slot
        };
        let slots: Vec<Value> = params.iter().map(spill).collect();
        b.repeat(&[b.i32(0)], |lane| {
            let address = |slot| b.index(slot, lane_type, lane[0]);
            let operands: Vec<Value> =
                slots.iter().map(|&slot| b.load(lane_type, address(slot), align)).collect();
            b.store(body(&operands), address(slots[0]), align);
            let next = b.add(lane[0], 1);
            (vec![next], b.ne(next, u64::from(ty.lanes)))
        });
        b.load(ty, slots[0], align)
    })
}
