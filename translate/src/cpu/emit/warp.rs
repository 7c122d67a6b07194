//! Reading another lane, and ballots.

use super::lanes::Mask;
use super::registers::Held;
use super::{Emitter, LANES, lanes};
use crate::ir::{LaneOp, Reduction};
use crate::llvm::{Type, Value};
use crate::lower;
use anywarp_contract::CpuLevel;

impl Emitter<'_, '_> {
    /// By now the members are all here, or their offers have been `traded`.
    pub(super) fn warp_operation(
        &self,
        op: LaneOp,
        traded: bool,
        operand: impl Fn(usize) -> Held,
    ) -> Option<Value> {
        let b = self.b;
        match op {
            LaneOp::ActiveMask => Some(self.mask.bits),
            LaneOp::Sync | LaneOp::SyncConverged => None,
            LaneOp::Ballot if traded => Some(self.load_i32(self.variables.traded_votes)),
            LaneOp::Ballot => Some(b.and(operand(0).bits(b), self.mask.bits)),
            LaneOp::Read | LaneOp::ReadConverged => {
                let values = if traded {
                    b.load(Type::I32.with_lanes(LANES), self.variables.traded_values, 1)
                } else {
                    operand(0).vector(b)
                };
                let read = self.read_lanes(self.of_all_lanes(values), &operand(1));
                Some(lower::moved(b, &[values], read))
            }
            LaneOp::Reduce(reduction) => {
                let name = match reduction {
                    Reduction::Add => "add",
                    Reduction::And => "and",
                    Reduction::Or => "or",
                    Reduction::Xor => "xor",
                    Reduction::Min { signed: true } => "smin",
                    Reduction::Min { signed: false } => "umin",
                    Reduction::Max { signed: true } => "smax",
                    Reduction::Max { signed: false } => "umax",
                };
                let values = self.of_all_lanes(operand(0).vector(b));
                Some(b.intrinsic(
                    &format!("vector.reduce.{name}"),
                    &[values.ty],
                    Type::I32,
                    &[values],
                ))
            }
            LaneOp::Scan(_) => unreachable!("only a target with scans looks for them"),
        }
    }

    fn of_all_lanes(&self, values: Value) -> Value {
        if self.mask.full { values } else { self.b.freeze(values) }
    }

    fn read_lanes(&self, values: Value, sources: &Held) -> Value {
        let b = self.b;
        if sources.shape.is_uniform() {
            return b.extract(values, b.and(sources.lane(b, 0), 31));
        }
        if let Some(constant) = sources.shape.affine().filter(|affine| affine.is_constant()) {
            return b.permute(values, constant.offsets.map(|lane| lane as u32 % LANES));
        }
        let sources = b.and(b.freeze(sources.vector(b)), 31);
        if self.input.level == CpuLevel::Avx512 {
            let half = |vector, index: u32| b.permute(vector, index * 16..index * 16 + 16);
            let pick = |index| {
                b.intrinsic(
                    "x86.avx512.vpermi2var.d.512",
                    &[],
                    Type::I32.with_lanes(16),
                    &[half(values, 0), half(sources, index), half(values, 1)],
                )
            };
            return lanes::concatenate(b, &[pick(0), pick(1)]);
        }
        b.call_outlined("read_lanes", values.ty, &[values, sources], |params| {
            let fetch = lanes::spill(b, params[0]);
            let all = Mask { bits: b.i32(u32::MAX), full: true, lanes: LANES };
            lanes::for_each(b, all, &params[1..], &[Type::I32], |_, source| vec![fetch(source[0])])
                .pop()
        })
    }
}
