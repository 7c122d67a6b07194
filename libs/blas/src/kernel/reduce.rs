//! Reductions of a vector to one number: in one launch, or in two with scratch memory between them.

use super::{WARP, module};
use crate::view::View;
use anywarp_core::kernel::Module;
use anywarp_core::{Result, Stream};

static MODULE: Module = module!("reduce.ptx");

const WARPS: usize = 8;
const THREADS: usize = WARPS * WARP;

/// What is worth a block of its own.
const STRETCH: usize = 32 * THREADS;
const MOST_BLOCKS: usize = 512;

/// Scratch memory holds each block's partial result, and then a result for the host.
pub const RESULT_OFFSET: u64 = MOST_BLOCKS as u64 * 40;
pub const SCRATCH_BYTES: usize = RESULT_OFFSET as usize + 16;

/// The kernel has the same order.
#[derive(Clone, Copy, PartialEq)]
pub enum Reduction {
    Dot,
    Norm,
    SumOfSizes,
    Largest,
    Smallest,
}

/// Only a dot product reads `y`. The result is an index of `index_bytes`, or a number with the
/// precision of `x`. `scratch` may be `None`, and is then found if it is needed.
pub fn launch(
    stream: &Stream,
    kind: Reduction,
    vectors: [View; 2],
    [result, index_bytes]: [usize; 2],
    scratch: Option<u64>,
) -> Result<()> {
    let length = vectors[0].shape[0];
    let blocks = length.div_ceil(STRETCH).min(MOST_BLOCKS);
    let span = length.div_ceil(blocks * THREADS) * WARP;
    let stage = |blocks: usize, [span, partials]: [usize; 2], scratch: u64| {
        let (name, block) =
            (["reduce", vectors[0].element.name(), ""], [WARP as u32, WARPS as u32]);
        let sizes = ([span, partials], scratch);
        let arguments = (vectors, sizes, [kind as usize, result, index_bytes], blocks == 1);
        // SAFETY: the views and the result are located.
        unsafe { MODULE.launch(stream, name, [blocks, 1, 1], block, arguments) }
    };
    let in_two = |scratch: u64| {
        stage(blocks, [span, 0], scratch)?;
        stage(1, [0, blocks], scratch)
    };
    match scratch {
        _ if blocks == 1 => stage(1, [span, 0], 0),
        Some(scratch) => in_two(scratch),
        None => stream.with_scratch(SCRATCH_BYTES, result as u64, in_two),
    }
}
