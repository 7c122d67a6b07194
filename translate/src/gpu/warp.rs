//! The cross-lane operations, on the lanes of one warp.
//!
//! [`super::plan`] has made sure that the members are all active, so their mask is not needed.

use super::Emitter;
use crate::ir::{LaneOp, Operand};
use crate::llvm::{Type, Value};
use smallvec::{SmallVec, smallvec};

impl Emitter<'_, '_> {
    pub(super) fn warp(
        &self,
        op: LaneOp,
        src: &[Value],
        operands: &[Operand],
    ) -> SmallVec<[Value; 2]> {
        match op {
            LaneOp::Read | LaneOp::ReadConverged => {
                let pattern = self.patterns.of(operands[1]).filter(|_| operands[1].reg().is_some());
                let fixed = pattern.and_then(|sources| self.hardware.permute(src[0], &sources));
                smallvec![fixed.unwrap_or_else(|| self.hardware.read_lane(src[0], src[1]))]
            }
            LaneOp::Ballot => smallvec![self.hardware.ballot(src[0])],
            LaneOp::Reduce(kind) => smallvec![self.hardware.reduce(kind, src[0], false)],
            LaneOp::Scan(kind) => smallvec![self.hardware.reduce(kind, src[0], true)],
            LaneOp::ActiveMask => smallvec![self.hardware.ballot(self.b.int(Type::I1, 1))],
            LaneOp::Sync | LaneOp::SyncConverged => {
                self.hardware.meet_warp();
                smallvec![]
            }
        }
    }

    /// The thread's linear index in its block.
    pub(super) fn thread(&self) -> Value {
        self.b.or(self.b.shl(self.hardware.warp_index(), 5), self.hardware.lane())
    }
}
