//! Finds kernels that are better off with the processor flushing subnormals, as `.ftz` asks.
//!
//! In software that takes more instructions than the arithmetic itself. x86 flushes a result that is
//! tiny after rounding, as an H100 does. Its mode holds for f64 too and is slow to change, so the few
//! operations that must keep subnormals leave it for a moment, and a body with many does without.

use crate::ir::FloatType::{F16, F32};
use crate::ir::{
    Atomic, AtomicOp, Body, ControlOp, ConvertOp, FloatOp, FloatRelation, MatrixOp, MatrixType,
    MemoryOp, Op, Rounding, Space,
};
use anywarp_contract::CpuLevel;

/// How many `.ftz` operations it takes to pay for entering the mode, and for leaving it once.
const LEAST_GAINS: usize = 256;
const GAINS_PER_EXCEPTION: usize = 64;

fn gains(op: Op) -> bool {
    matches!(op, Op::Float(_, mode) if mode.ty == F32 && mode.ftz)
}

/// Whether the kernel and its callees use the mode, each where it [`suits`]. Where threads share
/// values, sums form long chains, so that the mode pays as long as it is never left.
pub fn is_wanted(kernel: &Body, level: CpuLevel) -> bool {
    let ops = || kernel.all_instructions().map(|it| it.op);
    let has_chains = ops().any(|op| op.is_barrier() || op.reads_lane()) && !ops().any(is_exception);
    let least = if has_chains { 1 } else { LEAST_GAINS };
    // SSE2 builds an fma from doubles.
    level >= CpuLevel::Avx2 && ops().filter(|&op| gains(op)).count() >= least
}

pub fn suits(body: &Body) -> bool {
    let count = |test: fn(Op) -> bool| body.instructions().filter(|it| test(it.op)).count();
    let forbids = |op| match op {
        Op::Memory(MemoryOp::Atomic(Atomic {
            op: AtomicOp::FloatAdd { ty, .. }, space, ..
        })) => (ty, space) != (F32, Space::Global),
        Op::Memory(MemoryOp::Atomic(it)) => matches!(it.op, AtomicOp::FloatExtreme { .. }),
        // Products of f16 are never subnormal in f32, and PTX lets their accumulator be flushed.
        Op::Matrix(MatrixOp::Multiply(it)) => {
            !matches!(it.a, MatrixType::F16 | MatrixType::S8 | MatrixType::U8)
        }
        op => op == Op::Control(ControlOp::Printf),
    };
    count(gains) >= GAINS_PER_EXCEPTION * count(is_exception) && count(forbids) == 0
}

/// Whether the code for `op` may need subnormals. Directed rounding looks at a rounding error.
pub fn is_exception(op: Op) -> bool {
    let nearest = |rounding| rounding == Rounding::NearestEven;
    match op {
        Op::Float(FloatOp::Neg | FloatOp::Abs | FloatOp::CopySign | FloatOp::Test(_), _) => false,
        // Sums and products of f16 are far from subnormal as f32, and F16C's conversions ignore the
        // mode, but for a subnormal f32, which becomes zero in any case.
        Op::Float(FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Fma, mode)
            if mode.ty == F16 =>
        {
            false
        }
        Op::Convert(ConvertOp::FloatToFloat { from: F16, to: F32, .. }) => false,
        Op::Convert(ConvertOp::FloatToFloat { from: F32, to: F16, rounding, .. }) => {
            !nearest(rounding)
        }
        Op::Float(FloatOp::Compare(FloatRelation::Nan | FloatRelation::Num), _) => false,
        Op::Float(_, mode) => !(mode.ty == F32 && mode.ftz && nearest(mode.rounding)),
        Op::Convert(
            ConvertOp::FloatToInt { from: ty, ftz, .. }
            | ConvertOp::RoundToIntegral { ty, ftz, .. },
        ) => !(ty == F32 && ftz),
        Op::Convert(ConvertOp::FloatToFloat { from, to, ftz, .. }) => {
            !(from == F32 && to == F32 && ftz)
        }
        _ => false,
    }
}
