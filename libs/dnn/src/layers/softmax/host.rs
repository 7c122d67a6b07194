//! Soft-max by the built-in engine, of tensors that have no gaps and lie alike.
//!
//! Such a tensor is [outer, members, inner]. A tile is one group if `inner` is 1, and otherwise a copy
//! of some neighbouring groups, each in a lane. It stays in the cache through all passes.

use super::Softmax;
use super::tile::{Tile, Values};
use crate::host::{self, room::Room, run::Run};
use crate::{Blend, Element, Layout, Tensor};
use anywarp_core::{Result, Stream};

/// A row of a tile is a multiple of this.
const LANES: usize = 16;
/// The most members for one lane, which bounds the error of its sum. The kernels do longer groups.
const MOST_ROWS: usize = 2048;
/// About the elements of a task.
const TASK_ELEMENTS: usize = 8192;

/// Returns whether the engine has taken the work.
///
/// # Safety
/// The tensors stay valid until the work has run.
pub unsafe fn submit(
    stream: &Stream,
    softmax: Softmax,
    [input, result]: [&Tensor; 2],
    dy: Option<&Tensor>,
    blend: Blend,
) -> Result<bool> {
    let Some(chosen) = host::engine(stream)? else { return Ok(false) };
    let (layout @ Layout { element, shape, strides }, arch) = (&input.layout, chosen.provider.arch);
    let (element, count, dense) =
        (*element, layout.count(), Layout::in_order(*element, shape, layout.order()));
    let (members, inner) =
        if softmax.is_per_pixel { (shape[1], strides[1]) } else { (count / shape[0], 1) };
    let is_together = softmax.is_per_pixel || shape[0] == 1 || strides[0] == members;
    let is_dense = [input, result].into_iter().chain(dy).all(|it| it.layout.lies_as(&dense));
    let rows = if inner == 1 { members.div_ceil(LANES) } else { members };
    if !(is_dense && is_together && element != Element::F64 && members > 1 && rows <= MOST_ROWS) {
        return Ok(false);
    }
    let width = (TASK_ELEMENTS / members).next_multiple_of(LANES).max(LANES).min(inner);
    let (across, addresses) = (inner.div_ceil(width), [input.address, result.address]);
    let (tiles, dy) = (count / members / inner * across, dy.map(|it| it.address));
    let together = (TASK_ELEMENTS / members / width).max(1);

    let run_tile = move |tile: usize, [first, second, _]: &mut [Room; 3]| {
        let (start, column) = (tile / across * members * inner, tile % across * width);
        let [lines, length] =
            if inner == 1 { [1, members] } else { [members, width.min(inner - column)] };
        // Whole vectors of one group need no copy.
        let stays = inner == 1 && element == Element::F32 && blend == Blend::REPLACE;
        let in_place = if stays { length / LANES * LANES } else { 0 };
        let (length, start) = (length - in_place, start + column);
        let pitch = length.next_multiple_of(LANES);
        let line = |address, line: usize| {
            Run { element, address, step: 1, pairs: None }
                .moved((start + line * inner + in_place) as i64)
        };
        let read = |address, copy: &mut [f32], filler| {
            for (at, copy) in copy.chunks_exact_mut(pitch.max(1)).enumerate() {
                copy[pitch - LANES..].fill(filler);
                // SAFETY: the caller's promise.
                unsafe { line(address, at).read(&mut copy[..length]) };
            }
        };
        let (values, gradients) = (first.of(lines * pitch), second.of(lines * pitch));
        let is_weight = dy.is_some() && !softmax.is_logarithm;
        read(addresses[0], values, if is_weight { 0.0 } else { f32::NEG_INFINITY });
        dy.inspect(|&dy| read(dy, gradients, 0.0));
        let both = |address: u64, copy| Values {
            tensor: (address as *mut f32).wrapping_add(start),
            in_place,
            copy,
        };
        let [input, result] = {
            let copy = values.as_mut_ptr();
            addresses.map(|it| both(it, copy))
        };
        let dy = dy.map(|it| both(it, gradients.as_mut_ptr()));
        let (is_logarithm, pitch_of_groups) = (softmax.is_logarithm, (inner > 1).then_some(pitch));
        let count = in_place + lines * pitch;
        // SAFETY: the caller's promise, and no two tiles have one element.
        unsafe {
            Tile { input, dy, result, count, pitch_of_groups, is_logarithm }.run(arch);
            for (at, copy) in values.chunks_exact(pitch.max(1)).enumerate() {
                line(addresses[1], at).write(&copy[..length], blend);
            }
        }
    };
    let run = move |task: usize, rooms: &mut [Room; 3]| {
        (task * together..tiles.min((task + 1) * together)).for_each(|tile| run_tile(tile, rooms))
    };
    // SAFETY: the caller's promise.
    unsafe { host::submit(stream, &chosen, [tiles.div_ceil(together), count], run) }.map(|()| true)
}
