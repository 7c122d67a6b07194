//! Lanes that mirror a thread do all that it does, but for what must happen once.

use super::Emitter;
use crate::ir::{Consistency, ControlOp, MemoryOp, Op};
use crate::llvm::{Type, Value};
use smallvec::SmallVec;

/// A second store of one value to one place does no harm, as both are the same instruction.
fn may_be_repeated(op: Op) -> bool {
    match op {
        Op::Memory(MemoryOp::Load(access)) => {
            matches!(access.consistency, Consistency::Weak | Consistency::ReadOnly)
        }
        Op::Memory(MemoryOp::Atomic(_)) | Op::Control(ControlOp::Printf) => false,
        _ => !op.reports_failure(),
    }
}

impl Emitter<'_, '_> {
    pub(super) fn once_for_each_thread(
        &self,
        op: Op,
        emit: impl FnOnce() -> SmallVec<[Value; 2]>,
    ) -> SmallVec<[Value; 2]> {
        let b = self.b;
        let Some(is_thread) = (!may_be_repeated(op)).then(|| self.hardware.is_thread()).flatten()
        else {
            return emit();
        };
        let widths = op.signature().dst;
        let nothing = || widths.iter().map(|&width| b.int(Type::of(width), 0)).collect();
        let copy = |value: Value| {
            let wide = b.resize(value, 64, false);
            let [low, high] = [0, 32].map(|first| {
                let half = b.resize(b.lshr(wide, first), 32, false);
                b.resize(self.hardware.read_lane(half, self.hardware.lane()), 64, false)
            });
            b.resize(b.or(low, b.shl(high, 32)), value.ty.bits(), false)
        };
        b.if_else(is_thread, || emit().into_vec(), nothing).into_iter().map(copy).collect()
    }
}
