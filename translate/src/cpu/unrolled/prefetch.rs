//! Each load also fetches the same place for a later block. A block is too short for the processor
//! to look that far ahead by itself.

use super::emit::Emitter;
use super::graph::{Id, Node};
use crate::llvm::{Element, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

const LINE: i64 = 64;

/// About how many bytes ahead. It covers the latency of memory, and fits the first cache.
const DISTANCE: i64 = 12 << 10;

#[derive(Default)]
pub struct Prefetches {
    /// What each base will be in a later block.
    later: FxHashMap<Id, Value>,
    done: FxHashSet<(Id, i64)>,
}

impl Emitter<'_, '_> {
    /// At the start of a block, before anything that varies has been computed.
    pub fn look_ahead(&mut self) {
        let (b, graph) = (self.b, self.graph);
        // A later block's own loads may not be valid.
        let mut is_predictable = Vec::<bool>::new();
        for (node, facts) in graph.nodes.iter().zip(&graph.facts) {
            let follows = node.inputs().iter().all(|&it| is_predictable[it]);
            is_predictable.push(!facts.varies || follows && !matches!(node, Node::Memory { .. }));
        }
        let streams = graph.read.keys().filter(|&&it| graph.facts[it].varies && is_predictable[it]);
        let streams = Vec::from_iter(streams.copied());
        let bytes: i64 = streams.iter().map(|&it| self.readable.bytes(it)).sum();
        let (x, values) = (self.x, self.values.clone());
        self.x = b.add(x, (DISTANCE / bytes.max(LINE)).max(1) as u64);
        for base in streams {
            let later = b.int_to_pointer(self.value(base), Element::Pointer(0));
            self.prefetches.later.insert(base, later);
        }
        (self.x, self.values) = (x, values);
    }

    pub fn prefetch(&mut self, base: Id, bytes: Range<i64>) {
        let (b, Prefetches { later, done }) = (self.b, &mut self.prefetches);
        let Some(&later) = later.get(&base) else { return };
        for line in bytes.start.div_euclid(LINE)..=(bytes.end - 1).div_euclid(LINE) {
            if done.insert((base, line)) {
                // For reading, into all caches, as data.
                let arguments =
                    [b.field(later, (line * LINE) as usize), b.i32(0), b.i32(3), b.i32(1)];
                b.intrinsic("prefetch", &[Type::POINTER], Type::VOID, &arguments);
            }
        }
    }
}
