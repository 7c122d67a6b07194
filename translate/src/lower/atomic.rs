//! Atomic read-modify-write operations.

use super::{Native, float};
use crate::ir::{AtomicOp, FloatMode, FloatOp, FloatType, MinMax, Ordering};
use crate::llvm::IntPredicate::{UGT, ULT};
use crate::llvm::{AtomicOrdering, AtomicRMWBinOp, Builder, Element, Synchronisation, Type, Value};

pub fn ordering(ordering: Ordering) -> AtomicOrdering {
    match ordering {
        Ordering::Relaxed => AtomicOrdering::Monotonic,
        Ordering::Acquire => AtomicOrdering::Acquire,
        Ordering::Release => AtomicOrdering::Release,
        Ordering::AcquireRelease => AtomicOrdering::AcquireRelease,
        Ordering::Sequential => AtomicOrdering::SequentiallyConsistent,
    }
}

/// Performs `op` for one lane, and returns the old value. `flush` (an i1) says whether an f32
/// addition flushes subnormals.
pub fn atomic(
    b: &Builder,
    native: &Native,
    op: AtomicOp,
    pointer: Value,
    operands: &[Value],
    flush: Value,
    sync: Synchronisation,
) -> Value {
    match op {
        AtomicOp::FloatAdd { .. } | AtomicOp::FloatExtreme { .. } => {
            atomic_loop(b, native, op, pointer, operands, flush, sync)
        }
        _ => atomic_instruction(b, op, pointer, operands, sync).1,
    }
}

/// As [`atomic`], by compare-and-swap.
pub fn atomic_loop(
    b: &Builder,
    native: &Native,
    op: AtomicOp,
    pointer: Value,
    operands: &[Value],
    flush: Value,
    sync: Synchronisation,
) -> Value {
    let first = b.load(operands[0].ty, pointer, op.width().bytes());
    b.make_atomic(first, Synchronisation { ordering: AtomicOrdering::Monotonic, ..sync });
    let update = |old| atomic_update(b, native, op, old, operands, flush);
    let retry = || {
        b.repeat(&[first], |expected| {
            let found = b.compare_exchange(pointer, expected[0], update(expected[0]), sync);
            (vec![found], b.ne(found, expected[0]))
        })
    };
    if sync.ordering != AtomicOrdering::Monotonic {
        return retry()[0];
    }
    // An update that changes nothing, such as adding zero, need not compete with the others.
    b.if_else(b.eq(update(first), first), || vec![first], retry)[0]
}

/// As [`atomic`], by LLVM's instruction, which it returns with the old value. A sum treats subnormals
/// as the hardware does.
pub fn atomic_instruction(
    b: &Builder,
    op: AtomicOp,
    pointer: Value,
    operands: &[Value],
    sync: Synchronisation,
) -> (Value, Value) {
    let mut value = operands[0];
    let instruction = match op {
        AtomicOp::Add(_) => AtomicRMWBinOp::Add,
        AtomicOp::And(_) => AtomicRMWBinOp::And,
        AtomicOp::Or(_) => AtomicRMWBinOp::Or,
        AtomicOp::Xor(_) => AtomicRMWBinOp::Xor,
        AtomicOp::Min(ty) if ty.signed => AtomicRMWBinOp::Min,
        AtomicOp::Min(_) => AtomicRMWBinOp::UMin,
        AtomicOp::Max(ty) if ty.signed => AtomicRMWBinOp::Max,
        AtomicOp::Max(_) => AtomicRMWBinOp::UMax,
        AtomicOp::Increment => AtomicRMWBinOp::UIncWrap,
        AtomicOp::Decrement => AtomicRMWBinOp::UDecWrap,
        AtomicOp::Exchange(_) => AtomicRMWBinOp::Xchg,
        AtomicOp::FloatExtreme { .. } => unreachable!("it is always a loop"),
        AtomicOp::CompareExchange(_) => {
            let old = b.compare_exchange(pointer, operands[0], operands[1], sync);
            return (old, old);
        }
        AtomicOp::FloatAdd { ty, packed } => {
            let element = match ty {
                FloatType::F16 => Element::F16,
                FloatType::BF16 => Element::BF16,
                FloatType::F32 => Element::F32,
                FloatType::F64 => Element::F64,
            };
            value = b.bitcast(value, Type { element, lanes: 1 + u32::from(packed) });
            AtomicRMWBinOp::FAdd
        }
    };
    let old = b.read_modify_write(instruction, pointer, value, sync);
    (old, b.bitcast(old, operands[0].ty))
}

/// The value that `op` leaves in place of `old`, for memory that no other thread can reach.
pub fn atomic_update(
    b: &Builder,
    native: &Native,
    op: AtomicOp,
    old: Value,
    operands: &[Value],
    flush: Value,
) -> Value {
    let value = operands[0];
    match op {
        AtomicOp::Add(_) => b.add(old, value),
        AtomicOp::And(_) => b.and(old, value),
        AtomicOp::Or(_) => b.or(old, value),
        AtomicOp::Xor(_) => b.xor(old, value),
        AtomicOp::Min(ty) => b.lanewise(if ty.signed { "smin" } else { "umin" }, &[old, value]),
        AtomicOp::Max(ty) => b.lanewise(if ty.signed { "smax" } else { "umax" }, &[old, value]),
        AtomicOp::Increment => b.select(b.icmp(ULT, old, value), b.add(old, 1), 0),
        AtomicOp::Decrement => {
            b.select(b.or(b.eq(old, 0), b.icmp(UGT, old, value)), value, b.sub(old, 1))
        }
        AtomicOp::Exchange(_) => value,
        AtomicOp::CompareExchange(_) => b.select(b.eq(old, value), operands[1], old),
        AtomicOp::FloatExtreme { ty, packed, is_max } => {
            let how = MinMax { propagate_nan: false, xorsign_abs: false };
            let op = if is_max { FloatOp::Max(how) } else { FloatOp::Min(how) };
            float::lower(b, native, op, FloatMode { packed, ..FloatMode::plain(ty) }, &[old, value])
        }
        AtomicOp::FloatAdd { ty, packed } => {
            let sum = |ftz| {
                let mode = FloatMode { packed, ftz, ..FloatMode::plain(ty) };
                float::lower(b, native, FloatOp::Add, mode, &[old, value])
            };
            if ty == FloatType::F32 { b.select(flush, sum(true), sum(false)) } else { sum(false) }
        }
    }
}
