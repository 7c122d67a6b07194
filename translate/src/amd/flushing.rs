//! Finds kernels that can run with the hardware flushing f32 subnormals, as `.ftz` asks.

use crate::ir::FloatType::{BF16, F16, F32, F64};
use crate::ir::{Atomic, AtomicOp, Body, Clamp, ConvertOp, FloatOp, MemoryOp, Op, Rounding, Space};

pub fn is_wanted(kernel: &Body) -> bool {
    let ops = || kernel.all_instructions().map(|instruction| instruction.op);
    ops().any(|op| matches!(op, Op::Float(_, mode) if mode.ty == F32 && mode.ftz))
        && ops().all(is_indifferent)
}

/// Whether the code for `op` gives the same results in either mode. Directed rounding does not,
/// as it looks at a rounding error, and neither does bf16, which is computed in f32.
fn is_indifferent(op: Op) -> bool {
    let nearest = |rounding| rounding == Rounding::NearestEven;
    match op {
        Op::Float(FloatOp::Neg | FloatOp::Abs | FloatOp::CopySign | FloatOp::Test(_), _) => true,
        Op::Float(_, mode) => match mode.ty {
            F16 | F64 => true,
            BF16 => false,
            F32 => mode.ftz && nearest(mode.rounding),
        },
        Op::Convert(
            ConvertOp::FloatToInt { from: ty, rounding, ftz, .. }
            | ConvertOp::RoundToIntegral { ty, rounding, ftz, .. },
        ) => match ty {
            F16 | F64 => true,
            F32 if ftz => true,
            F32 | BF16 => nearest(rounding) || rounding == Rounding::Zero,
        },
        Op::Convert(ConvertOp::FloatToFloat { from, to, rounding, ftz, clamp, .. }) => {
            match (from, to) {
                (BF16, F32) | (F32, BF16) => clamp == Clamp::None && nearest(rounding),
                (F16, _) => true,
                (BF16, _) | (_, BF16) => false,
                (_, F16) => nearest(rounding),
                _ => ftz && nearest(rounding),
            }
        }
        Op::Memory(MemoryOp::Atomic(Atomic {
            op: AtomicOp::FloatAdd { ty, .. }, space, ..
        })) => matches!(ty, F16 | F64) || ty == F32 && space == Space::Global,
        _ => true,
    }
}
