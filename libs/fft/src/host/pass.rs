//! A pass over all the lines along one axis.

use super::Real;
use super::block::{self, Strided};
use super::line::{Line, Team};
use super::room::Rooms;
use crate::transform::Layout;
use anywarp_core::Site;
use num_complex::Complex;
use std::ops::Range;

/// Fewer elements than this are not worth waking other threads for.
const SMALL_WORK: usize = 1 << 13;

/// Each pair is the source's and the target's.
pub struct Lines {
    /// The other axes, from the outermost: each one's count and its strides in bytes.
    across: [(usize, [i64; 2]); 3],
    lengths: [usize; 2],
    steps: [i64; 2],
    element_bytes: [usize; 2],
    is_complex: [bool; 2],
    rooms: Rooms,
}

impl Lines {
    pub fn along(axis: usize, source: Layout, target: Layout) -> Self {
        let sides = [source, target];
        let strides = |axis: usize| sides.map(|it| it.byte_strides()[axis]);
        let others = (0..4).filter(|&other| other != axis && source.shape[other] > 1);
        let mut others = Vec::from_iter(others.map(|other| (source.shape[other], strides(other))));
        others.sort_by_key(|(_, strides)| strides[0].min(strides[1]));
        // Axes that continue each other are one, so that blocks are full.
        others.dedup_by(|outer, inner| {
            let continues = outer.1 == inner.1.map(|stride| stride * inner.0 as i64);
            inner.0 *= if continues { outer.0 } else { 1 };
            continues
        });
        others.resize(3, (1, [0; 2]));
        let element_bytes = sides.map(|it| it.element_bytes());
        let lengths = sides.map(|it| it.shape[axis]);
        let steps = [0, 1]
            .map(|it| if lengths[it] == 1 { element_bytes[it] as i64 } else { strides(axis)[it] });
        let (across, is_complex) =
            ([2, 1, 0].map(|index| others[index]), sides.map(|it| it.is_complex));
        Self { across, lengths, steps, element_bytes, is_complex, rooms: Rooms::default() }
    }

    pub fn count(&self) -> usize {
        self.across.iter().map(|(count, _)| count).product()
    }

    pub fn are_few(&self) -> bool {
        self.count() * self.lengths[0] < SMALL_WORK
    }

    pub fn are_contiguous(&self) -> bool {
        self.steps == self.element_bytes.map(|it| it as i64)
    }

    /// Calls `action` on the groups with these numbers, each with up to `width` neighbouring lines.
    fn each_group(
        &self,
        starts: [u64; 2],
        width: usize,
        groups: Range<u64>,
        mut action: impl FnMut([Strided; 2], usize),
    ) {
        let [(_, outer), (rows, middle), (neighbours, inner)] = self.across;
        let groups_in_row = neighbours.div_ceil(width);
        for group in groups.map(|it| it as usize) {
            let (row, first) = (group / groups_in_row, group % groups_in_row * width);
            let side = |side: usize| {
                let indices = [(outer, row / rows), (middle, row % rows), (inner, first)];
                let offset =
                    indices.map(|(strides, index)| strides[side] * index as i64).iter().sum();
                let start = starts[side].wrapping_add_signed(offset);
                Strided { start, line_step: inner[side], element_step: self.steps[side] }
            };
            action([0, 1].map(side), width.min(neighbours - first));
        }
    }

    /// # Safety
    /// The source and the target at `starts` are valid memory, and overlap only line for line. If
    /// the workers share each line, there is room for one at `work`.
    pub unsafe fn transform<T: Real>(
        &self,
        line: &Line<T>,
        starts: [u64; 2],
        work: u64,
        site: Site,
    ) {
        let is_direct = self.are_contiguous() && line.needs_no_room();
        if is_direct && self.count() == 1 && !line.is_shared() {
            let [from, to] = starts.map(|start| start as *mut Complex<T>);
            // SAFETY: the caller's promise.
            return self.rooms.lend(line.scratch_length(), |scratch| unsafe {
                line.transform(from, to, &mut Team::One(scratch))
            });
        }
        let line_bytes = (self.lengths[0] * self.element_bytes[0]) as i64;
        let is_dense = self.is_complex == [true; 2] && self.across[2].1 == [line_bytes; 2];
        let [width, pitch] = block::dimensions::<T>(line.room());
        let neighbours = self.across[2].0;
        let width = width.min(self.count().div_ceil(site.workers as usize));
        let groups = (self.count() / neighbours * neighbours.div_ceil(width)) as u64;
        let block_room = if is_direct { 0 } else { width * pitch };
        let run = |groups: Range<u64>, team: &mut Team<T>, block: &mut [Complex<T>]| {
            // SAFETY: the caller's promise, and each group belongs to one worker.
            self.each_group(starts, width, groups, |[from, to], lines| unsafe {
                if is_direct && is_dense && !line.is_shared() {
                    return line.run_core([from.at(0, 0), to.at(0, 0)], lines, team);
                }
                if is_direct {
                    return (0..lines)
                        .for_each(|it| line.transform(from.at(it, 0), to.at(it, 0), team));
                }
                let rows = Strided::rows::<Complex<T>, _>(block, pitch);
                let in_block =
                    |side: usize| Strided { element_step: self.element_bytes[side] as i64, ..rows };
                let copy = |side: usize, from, to| match self.is_complex[side] {
                    true => block::copy::<Complex<T>>(from, to, [lines, self.lengths[side]]),
                    false => block::copy::<T>(from, to, [lines, self.lengths[side]]),
                };
                copy(0, from, in_block(0));
                (0..lines).for_each(|it| line.transform(rows.at(it, 0), rows.at(it, 0), team));
                copy(1, in_block(1), to);
            });
        };
        if line.is_shared() {
            return run(0..groups, &mut Team::All(site, work), &mut []);
        }
        let site = if self.are_few() { Site::alone(site.stream) } else { site };
        (site.spread)(groups, &|_, groups| {
            self.rooms.lend(block_room + line.scratch_length(), |room| {
                let (block, scratch) = room.split_at_mut(block_room);
                run(groups, &mut Team::One(scratch), block);
            });
        });
    }
}
