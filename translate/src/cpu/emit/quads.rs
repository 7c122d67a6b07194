//! Accesses of four words in each lane, such as a `float4`, without AVX-512's permutations.
//!
//! Lanes `i` and `i + 4` share a register, so that the transposition stays within its halves.
//! LLVM does not find that from one large shuffle, and takes four times as long.

use super::lanes::concatenate;
use super::windows::Vectors;
use crate::llvm::{Builder, Type, Value};
use anywarp_contract::CpuLevel;

const QUAD: Type = Type::I32.with_lanes(4);

/// Transposes the 4 x 4 words in the low halves, and those in the high halves.
fn transposed(b: &Builder<'_>, rows: [Value; 4]) -> [Value; 4] {
    let pick = |x, y, low: [u32; 4]| b.shuffle(x, y, low.into_iter().chain(low.map(|it| it + 4)));
    let [low, high] = [[0, 8, 1, 9], [2, 10, 3, 11]]
        .map(|words| [pick(rows[0], rows[1], words), pick(rows[2], rows[3], words)]);
    let (first, second) = ([0, 1, 8, 9], [2, 3, 10, 11]);
    [(low, first), (low, second), (high, first), (high, second)]
        .map(|([x, y], words)| pick(x, y, words))
}

impl Vectors {
    pub fn has_quads(self) -> bool {
        self.element == Type::I32 && self.count.is_multiple_of(4) && !self.in_memory_order
    }

    pub fn are_quads(self) -> bool {
        self.level != CpuLevel::Avx512 && self.has_quads()
    }

    /// Reads every lane's address, whether the lane is on or not.
    pub fn load_quads(self, b: &Builder<'_>, pointer: impl Fn(u32) -> Value) -> Vec<Value> {
        let quad = |offset: usize| {
            let load = |lane| b.load(QUAD, b.field(pointer(lane), offset), 1);
            let eight = |first: u32| {
                let pair = |lane| concatenate(b, &[lane, lane + 4].map(load));
                transposed(b, [0, 1, 2, 3].map(|lane| pair(first + lane)))
            };
            let groups: Vec<[Value; 4]> = (0..self.lanes).step_by(8).map(eight).collect();
            [0, 1, 2, 3]
                .map(|word| concatenate(b, &Vec::from_iter(groups.iter().map(|it| it[word]))))
        };
        (0..4 * self.count as usize).step_by(16).flat_map(quad).collect()
    }

    /// Every lane must be on.
    pub fn store_quads(self, b: &Builder<'_>, pointer: impl Fn(u32) -> Value, values: &[Value]) {
        for first in (0..self.lanes).step_by(8) {
            for (index, values) in values.chunks(4).enumerate() {
                let pairs =
                    transposed(b, [0, 1, 2, 3].map(|it| b.permute(values[it], first..first + 8)));
                for lane in 0..8 {
                    let start = lane / 4 * 4;
                    let quad = b.permute(pairs[lane as usize % 4], start..start + 4);
                    b.store(quad, b.field(pointer(first + lane), 16 * index), 1);
                }
            }
        }
    }
}
