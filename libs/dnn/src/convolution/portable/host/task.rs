//! One block of the result, from one part of the depth.

use super::super::product::*;
use super::blocks::Blocks;
use super::strips::{self, HEIGHT, Strips};
use super::{depthwise, stage};
use crate::host::elements::Number;
use crate::host::lines::{Lanes, Lines};
use crate::host::pairs::PairReader;
use crate::host::room::with_rooms;
use crate::host::run::Run;
use anywarp_blas::pairs::is_safe_from_flushing;
use pulp::Arch;

/// The offset of each place of some axes, the first of which is the fastest.
pub fn offsets(block: &Product, axes: &[usize], step: impl Fn(usize) -> i64) -> Vec<i64> {
    let mut offsets = vec![0];
    for &axis in axes {
        let (inner, step) = (offsets.len(), step(axis));
        offsets.resize(inner * block.axes[axis].size, 0);
        let (first, rest) = offsets.split_at_mut(inner);
        for (index, repeat) in (1..).zip(rest.chunks_mut(inner)) {
            repeat.iter_mut().zip(&*first).for_each(|(to, from)| *to = from + index * step);
        }
    }
    offsets
}

fn lines(block: &Product, axes: &[usize], tensor: usize) -> Lines {
    let step = |axis| block.step(axis, tensor);
    let starts = offsets(block, &axes[1..], step).into_iter().map(Some);
    Lines::adjacent(step(axes[0]), block.axes[axes[0]].size).repeated(starts)
}

/// A block's panels, in the dense operand or in the result.
fn panels<'a>(
    block: &Product,
    blocks: &Blocks,
    vector: usize,
    (tensor, pairs): (usize, Option<&'a PairReader>),
) -> impl Iterator<Item = Lanes<'a>> {
    let (lanes, columns) = (block.axes[blocks.lanes], block.axes[COLUMNS]);
    let (width, has_groups) = (blocks.width, blocks.lanes == GROUPS);
    (0..columns.size).step_by(if has_groups { 1 } else { width }).map(move |column| {
        let address = block.address(tensor, column as i64 * columns.steps[tensor]);
        let count = if has_groups { lanes.size } else { width.min(columns.size - column) };
        let first =
            Run { element: block.elements[tensor], address, step: lanes.steps[tensor], pairs };
        Lanes { first, count, pitch: count.next_multiple_of(vector) }
    })
}

/// Returns whether it has written the block, which it does not if pairs could have been flushed.
///
/// # Safety
/// The product's memory is valid, and its sums are `T`s. With pairs, the processor has BF16.
pub unsafe fn run<T: Number>(
    product: &Product,
    blocks: &Blocks,
    task: usize,
    arch: Arch,
    has_pairs: bool,
) -> bool {
    let (part, [vector, _]) = (task % product.parts, strips::panel(arch, size_of::<T>()));
    let mut result = blocks.block(product, 0..ROWS.end, task / product.parts);
    result.addresses[RESULT] += (part * product.part_bytes) as u64;
    let slices = blocks.count(product, DEPTH);
    let slices = part * slices / product.parts..(part + 1) * slices / product.parts;
    let (row_axes, height) =
        (result.order(ROWS, RESULT), result.count(ROWS).next_multiple_of(HEIGHT));
    let group_lanes =
        (blocks.lanes == GROUPS).then(|| result.axes[GROUPS].size.next_multiple_of(vector));
    let mut spare = Vec::new();
    let readers = [IMAGE, DENSE].map(|it| PairReader::new(product.axes[DEPTH.start].steps[it] / 2));
    let [image_pairs, dense_pairs] = readers.each_ref().map(|it| has_pairs.then_some(it));

    with_rooms(|[image, panel, sums]| {
        if group_lanes.is_some()
            && blocks.count(product, DEPTH) == 1
            && depthwise::suits::<T>(&result, vector)
        {
            let depth_axes = result.order(DEPTH, DENSE);
            for lanes in panels(&result, blocks, vector, (DENSE, None)) {
                let taps = panel.of::<T>(result.count(DEPTH) * lanes.pitch);
                // SAFETY: the caller's promise.
                unsafe {
                    lines(&result, &depth_axes, DENSE).read(lanes, taps, &mut spare);
                    depthwise::run(&result, &depth_axes, taps, arch);
                }
            }
            return true;
        }
        let panel_sums = height * blocks.width;
        let sums =
            sums.of::<T>(panel_sums * panels(&result, blocks, vector, (RESULT, None)).count());
        if slices.is_empty() {
            sums.fill(T::default());
        }
        for slice in slices.clone() {
            let block = blocks.block(&result, DEPTH, slice);
            // SAFETY: the caller's promise.
            let staged =
                unsafe { stage::copy(&block, group_lanes, image_pairs, image, &mut spare) };
            let depth_axes = block.order(DEPTH, DENSE);
            let [mut rows, depths] =
                [&row_axes, &depth_axes].map(|it| offsets(&block, it, |axis| staged.steps[axis]));
            rows.resize(height, 0);
            let lines = lines(&block, &depth_axes, DENSE);
            for (lanes, sums) in panels(&block, blocks, vector, (DENSE, dense_pairs))
                .zip(sums.chunks_mut(panel_sums))
            {
                let panel = panel.of(depths.len() * lanes.pitch);
                // SAFETY: the caller's promise, and the offsets are those of the copy.
                unsafe {
                    lines.read(lanes, panel, &mut spare);
                    let strips = Strips {
                        image: staged.start,
                        has_lanes: group_lanes.is_some(),
                        has_pairs,
                        rows: &rows,
                        depths: &depths,
                        panel,
                        sums,
                        vectors: lanes.pitch / vector,
                        adds: slice > slices.start,
                    };
                    strips.multiply(arch);
                }
            }
        }
        // SAFETY: the caller's promise.
        let exponents = || readers.each_ref().map(|it| unsafe { it.exponent() });
        if has_pairs && !is_safe_from_flushing(exponents()) {
            return false;
        }
        let lines = lines(&result, &row_axes, RESULT);
        for (lanes, sums) in
            panels(&result, blocks, vector, (RESULT, None)).zip(sums.chunks(panel_sums))
        {
            // SAFETY: the caller's promise.
            unsafe { lines.write(lanes, sums, result.blend, &mut spare) };
        }
        true
    })
}
