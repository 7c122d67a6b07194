//! Covers the cells that a vector takes from memory with few loads.

use super::assemble::Source;
use super::emit::Emitter;
use super::graph::{Graph, Id};
use crate::llvm::{Type, Value};
use anywarp_contract::CpuLevel;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// For each base, the spans around it that are sure to be mapped.
pub struct Readable(FxHashMap<Id, Vec<Range<i64>>>);

impl Readable {
    pub fn new(graph: &Graph) -> Self {
        // No page fits into a smaller gap between two bytes that the block reads.
        const PAGE: i64 = 4096;
        let joined = |read: &Vec<Range<i64>>| {
            let mut spans = read.clone();
            spans.sort_by_key(|it| it.start);
            spans.dedup_by(|next, span| {
                let is_near = next.start - span.end < PAGE;
                span.end = if is_near { span.end.max(next.end) } else { span.end };
                is_near
            });
            spans
        };
        Self(graph.read.iter().map(|(&base, read)| (base, joined(read))).collect())
    }

    pub fn bytes(&self, base: Id) -> i64 {
        self.0[&base].iter().map(|it| it.end - it.start).sum()
    }

    fn around(&self, base: Id, offset: i64) -> Range<i64> {
        let spans = &self.0[&base];
        spans[spans.partition_point(|it| it.end <= offset)].clone()
    }
}

impl Emitter<'_, '_> {
    /// `cells` are indices in the vector, and the offsets from `pointer` of so many `bytes`.
    pub fn windows(
        &mut self,
        pointer: Value,
        base: Id,
        bytes: usize,
        mut cells: Vec<(usize, i64)>,
    ) -> Vec<Source> {
        let bytes = bytes as i64;
        // Only AVX-512 moves less than a word across 16 bytes.
        let (widest, unit) = match self.level {
            CpuLevel::Avx512 => (64, bytes.min(2)),
            CpuLevel::Avx2 if bytes >= 4 => (32, bytes),
            _ => (16, bytes),
        };
        cells.sort_by_key(|it| it.1);
        let mut sources = Vec::new();
        while let Some(&(_, first)) = cells.first() {
            let span = self.readable.around(base, first);
            let fits = |length: i64, at: i64| {
                at + bytes <= span.end.min(first + length) && (at - first) % unit == 0
            };
            let last = cells.iter().map(|it| it.1).rfind(|&at| fits(widest, at)).unwrap_or(first);
            let mut length = ((last - first + bytes) as u64).next_power_of_two() as i64;
            // It moves back from the span's end, or else it shrinks.
            let start = loop {
                let back = ((first + length - span.end).max(0) + unit - 1) / unit * unit;
                if first - back >= span.start {
                    break first - back;
                }
                length /= 2;
            };
            let held = cells.extract_if(.., |it| fits(start + length - first, it.1));
            let held = held.map(|(index, at)| (index, (at - start) as usize)).collect();
            let ty = Type::int(8 * bytes as u32).with_lanes((length / bytes) as u32);
            let value = self.b.load(ty, self.b.field(pointer, start as usize), 1);
            self.prefetch(base, start..start + length);
            sources.push(Source { value, cells: held });
        }
        sources
    }
}
