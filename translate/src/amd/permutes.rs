//! Shuffles of a fixed pattern, which need no trip through the LDS's crossbar.

use super::wave::Wave;
use crate::analysis::patterns::Pattern;
use crate::ir::WARP_SIZE;
use crate::llvm::{Type, Value};

// The controls of a data-parallel primitive. Those below 0x100 permute each four lanes.
const ROW_XOR_MASK: u32 = 0x160;
const ALL_ROWS: u32 = 0xf;
const ALL_BANKS: u32 = 0xf;

impl Wave<'_, '_> {
    /// Gives each lane the `value` of the lane that `sources` names, if an instruction does that.
    pub(super) fn fixed_permutation(&self, value: Value, sources: &Pattern) -> Option<Value> {
        let b = self.b;
        let is =
            |source: &dyn Fn(u64) -> u64| (0..).zip(sources).all(|(lane, &it)| source(lane) == it);
        let data_parallel = |control| {
            let [control, rows, banks] = [control, ALL_ROWS, ALL_BANKS].map(|it| b.i32(it));
            let operands = [b.i32(0), value, control, rows, banks, b.int(Type::I1, 1)];
            self.builtin("update.dpp.i32", Type::I32, &operands)
        };
        let (first, last) = (sources[0], sources[sources.len() - 1]);
        if is(&|lane| lane & !3 | sources[lane as usize & 3] & 3) {
            let quad = sources[..4].iter().rev().fold(0, |quad, &source| quad << 2 | source as u32);
            return Some(data_parallel(quad));
        }
        // Only RDNA has this one.
        if self.processor.lanes == WARP_SIZE && first < 16 && is(&|lane| lane ^ first) {
            return Some(data_parallel(ROW_XOR_MASK | first as u32));
        }
        // A swizzle works within each 32 lanes, whatever the size of the wave.
        let kept = first ^ last;
        is(&|lane| lane & kept ^ first).then(|| {
            self.builtin("ds.swizzle", Type::I32, &[value, b.i32((kept | first << 10) as u32)])
        })
    }
}
