//! Prefetches, and stores past the cache. [`crate::cpu::access::streams`] says where.

use super::registers::Held;
use super::{Emitter, Input};
use crate::analysis::divergence::shape::leader;
use crate::cpu::access::in_memory_order;
use crate::cpu::access::streams::{Pace, Streams, is_global};
use crate::ir::{Access, BlockId, Operand, Reg, Space, Special};
use crate::llvm::{Element, IntPredicate, Type, Value};
use anywarp_contract::cpu;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::mem::offset_of;

pub const LINE: i64 = 64;

/// About what a core moves while one line comes from memory.
const DISTANCE: i64 = 2048;

/// A block that moves no more than this along a row is a tile, whose rows all need room in the cache.
const MAX_TILE_BYTES: i64 = 256;

/// What is fetched further ahead than the first goes to the second-level cache, which holds the second.
const MAX_DISTANCES: [i64; 2] = [8 << 10, 256 << 10];

/// For each basic block.
const MAX_PREFETCHES: usize = 64;

/// The bytes from a register's value, in the first lane of a part, at which lines were prefetched.
type Prefetched = FxHashMap<(BlockId, Option<Reg>, usize), Vec<i64>>;

/// What is known of a function's accesses as a whole.
pub struct Accesses {
    pub in_memory_order: FxHashSet<Reg>,
    streams: Streams,
    prefetched: RefCell<(Prefetched, FxHashMap<BlockId, usize>)>,
}

impl Accesses {
    pub fn new(input: &Input<'_>) -> Self {
        Self {
            in_memory_order: in_memory_order(input.kernel, input.analysis),
            streams: Streams::new(input.kernel, input.analysis),
            prefetched: Default::default(),
        }
    }
}

/// How far ahead to fetch: if the pace is known, to the same place in a later block.
fn distance(pace: Pace) -> Option<i64> {
    match pace {
        Pace::Unknown => Some(2 * DISTANCE),
        Pace::Steady(step @ 1..=MAX_TILE_BYTES) => Some((2 * step).max(2 * LINE)),
        Pace::Steady(step) if (1..=MAX_DISTANCES[1]).contains(&step) => {
            Some((DISTANCE + step - 1) / step * step)
        }
        _ => None,
    }
}

impl Emitter<'_, '_> {
    /// Fetches what a later block will need here. Each line is asked for once in a basic block.
    pub(super) fn prefetch(&self, access: Access, operand: Operand, address: &Held) {
        let (b, origin) = (self.b, self.accesses.streams.origin(operand));
        let is_plain = is_global(access) && !access.consistency.is_strong();
        let affine = address.shape.affine().filter(|it| is_plain && !it.is_uniform_in(it.parts));
        let (Some(affine), Some(distance)) = (affine, distance(origin.pace)) else { return };
        let anchor = origin.anchor.and_then(|it| self.input.analysis.fact_of(it)?.affine());
        let (prefetched, counts) = &mut *self.accesses.prefetched.borrow_mut();
        let count = counts.entry(self.current).or_default();
        let bytes = i64::from(access.width.bytes()) * i64::from(access.count);
        for lane in 0..self.input.lanes as usize {
            let first = leader(lane, affine.parts);
            let from_anchor =
                affine.offsets[lane].wrapping_sub(anchor.unwrap_or(affine).offsets[first]);
            let start = (from_anchor as i64).wrapping_add(access.offset);
            let done = prefetched.entry((self.current, origin.anchor, first)).or_default();
            for within in (0..bytes).step_by(LINE as usize) {
                let place = start.wrapping_add(within);
                let is_done = done.iter().any(|it| (0..LINE).contains(&place.wrapping_sub(*it)));
                if is_done || *count == MAX_PREFETCHES {
                    continue;
                }
                done.push(place);
                *count += 1;
                let offset = access.offset.wrapping_add(within + distance);
                let pointer = self.pointer(access.space, address.lane_unwrapped(b, lane), offset);
                let locality = b.i32(if distance <= MAX_DISTANCES[0] { 3 } else { 2 });
                let arguments = [pointer, b.i32(0), locality, b.i32(1)];
                b.intrinsic("prefetch", &[Type::POINTER], Type::VOID, &arguments);
            }
        }
    }

    /// Whether stores to this address should go past the cache in this launch, if they ever may.
    pub(super) fn bypasses_cache(&self, access: Access, address: Operand) -> Option<Value> {
        let (b, streams) = (self.b, &self.accesses.streams);
        let is_kernel = self.parameters.is_empty() && self.input.callees.is_empty();
        let output =
            streams.origin(address).parameter.filter(|_| is_kernel && is_global(access))?;
        let bytes = streams.outputs.get(&output)? * u64::from(self.input.threads);
        let size = |axis| b.resize(self.special(Special::GridSize(axis)), 64, false);
        let blocks = b.mul(b.mul(size(0), size(1)), size(2));
        let cache = b.load(Type::I64, b.field(self.block, offset_of!(cpu::Block, cache_bytes)), 8);
        let cache = b.annotate(cache, "invariant.load");
        // The cache also holds code and other data, and does not always replace the right line.
        let is_large = b.icmp(IntPredicate::UGE, b.mul(blocks, bytes * 4 / 3), cache);
        let parameter = |offset| {
            let pointer = self.pointer(Space::Param, b.i32(0), offset);
            b.annotate(b.load(Type::I64, pointer, 1), "invariant.load")
        };
        // A line that has just been loaded is in the cache anyway.
        let differs = streams.inputs.iter().map(|&input| b.ne(parameter(input), parameter(output)));
        Some(differs.fold(is_large, |all, one| b.and(all, one)))
    }

    pub(super) fn starts_a_line(&self, pointer: Value) -> Value {
        self.b.eq(self.b.and(self.b.pointer_to_int(pointer, Element::Int(64)), LINE as u64 - 1), 0)
    }
}
