//! Atomic read-modify-write operations.

use super::{Native, float};
use crate::ir::{AtomicOp, FloatMode, FloatOp, FloatType, Ordering};
use crate::llvm::IntPredicate::{UGT, ULT};
use crate::llvm::{AtomicOrdering, AtomicRMWBinOp, Builder, Synchronisation, Value};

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
        AtomicOp::CompareExchange(_) => {
            return b.compare_exchange(pointer, operands[0], operands[1], sync);
        }
        AtomicOp::FloatAdd { .. } => {
            let first = b.load(operands[0].ty, pointer, op.width().bytes());
            b.make_atomic(first, Synchronisation { ordering: AtomicOrdering::Monotonic, ..sync });
            return b.repeat(&[first], |expected| {
                let new = atomic_update(b, native, op, expected[0], operands, flush);
                let found = b.compare_exchange(pointer, expected[0], new, sync);
                (vec![found], b.ne(found, expected[0]))
            })[0];
        }
    };
    b.read_modify_write(instruction, pointer, operands[0], sync)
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
        AtomicOp::FloatAdd { ty, packed } => {
            let sum = |ftz| {
                let mode = FloatMode { packed, ftz, ..FloatMode::plain(ty) };
                float::lower(b, native, FloatOp::Add, mode, &[old, value])
            };
            if ty == FloatType::F32 { b.select(flush, sum(true), sum(false)) } else { sum(false) }
        }
    }
}
