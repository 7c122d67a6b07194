//! Stores a register of a result to a matrix that lies by columns.
//!
//! Lanes `q`, `q + 4`, ... `q + 28` hold eight rows of one column, so the warp writes four runs of
//! eight elements. The columns' places often come from memory, and only a test at run time can tell.

use super::super::lanes::{self, Mask};
use super::super::{Emitter, LANES};
use crate::llvm::{IntPredicate, Value};

impl Emitter<'_, '_> {
    /// `pointer` gives the address for one of the `offsets`, which count steps of `scale` bytes.
    pub(in super::super) fn store_columns_or(
        &self,
        (offsets, scale): (Value, u64),
        pointer: impl Fn(Value) -> Value,
        mask: Mask,
        values: &[Value],
        otherwise: impl FnOnce(),
    ) {
        let (b, bytes) = (self.b, u64::from(values[0].ty.bits() / 8));
        let has_products = self.input.frame.tiles.stack > 0;
        if !has_products || values.len() > 1 || !bytes.is_multiple_of(scale) {
            return otherwise();
        }
        let offsets = b.freeze(offsets);
        let tops = b.permute(offsets, (0..LANES).map(|lane| lane % 4));
        let down = (0..LANES).map(|lane| u64::from(lane / 4) * bytes / scale);
        let follows = b.eq(offsets, b.add(tops, b.ints(offsets.ty.with_lanes(1), down)));
        let is_unwrapped = b.icmp(IntPredicate::SGE, offsets, tops);
        let fitting = b.and(lanes::to_bits(b, b.and(follows, is_unwrapped)), mask.bits);
        let columns = || {
            for column in 0..4 {
                let rows = b.permute(values[0], (column..LANES).step_by(4));
                b.store(rows, pointer(b.extract(offsets, b.i32(column))), 1);
            }
        };
        b.if_else(b.eq(fitting, u64::from(u32::MAX)), columns, otherwise);
    }
}
