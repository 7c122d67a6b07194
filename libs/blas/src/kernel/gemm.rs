//! The matrix product, in square tiles of C.

use super::module;
use crate::strided::{StridedGemm, Symmetry};
use anywarp_core::kernel::Module;
use anywarp_core::{Result, Stream};

static MODULE: Module = module!("gemm.ptx");

const BLOCK: [u32; 2] = [16; 2];

/// With a `symmetry`, only the lower triangle of C is touched.
pub fn launch(stream: &Stream, gemm: StridedGemm, symmetry: Option<Symmetry>) -> Result<()> {
    let StridedGemm { alpha, beta, a, b, c } = gemm;
    // A large tile reads less memory for its work, but most of it would lie outside a thin matrix.
    let (name, tile) = match c.shape[0].min(c.shape[1]) {
        ..=16 => ("gemm_16", 16),
        _ if c.element.is_complex() => ("gemm_32", 32),
        _ => ("gemm_64", 64),
    };
    let name = [name, a.element.name(), c.element.name()];
    let blocks = [c.shape[0].div_ceil(tile), c.shape[1].div_ceil(tile), c.count];
    let factors = [alpha, beta].map(|factor| factor.packed(c.element.accumulator()));
    let flags = [symmetry.is_some(), symmetry == Some(Symmetry::Hermitian)];
    // SAFETY: the views are located.
    unsafe { MODULE.launch(stream, name, blocks, BLOCK, (factors, [a, b.transposed(), c], flags)) }
}
