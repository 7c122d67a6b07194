//! Kernels for a matrix A of which only the lower triangle is stored, with a warp for each column.

use super::{WARP, module};
use crate::strided::{StridedGemm, Symmetry};
use crate::view::View;
use anywarp_core::kernel::Module;
use anywarp_core::{Result, Stream};

static MODULE: Module = module!("triangular.ptx");

const BLOCK: [u32; 2] = [WARP as u32, 1];

/// Replaces B by X, where A X = B. A `unit` diagonal is taken to be ones.
pub fn solve(stream: &Stream, a: View, b: View, unit: bool) -> Result<()> {
    let name = ["solve", b.element.name(), ""];
    // SAFETY: the views are located.
    unsafe { MODULE.launch(stream, name, [b.shape[1], 1, b.count], BLOCK, ([a, b], unit)) }
}

/// What stands in the rest of a matrix whose lower triangle is stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Rest {
    Zeros { unit_diagonal: bool },
    Mirrored(Symmetry),
}

/// If the rest is zeros, C may be B.
pub fn multiply(stream: &Stream, product: StridedGemm, rest: Rest) -> Result<()> {
    let StridedGemm { alpha, beta, a, b, c } = product;
    let flags = [
        rest == Rest::Zeros { unit_diagonal: true },
        matches!(rest, Rest::Mirrored(_)),
        rest == Rest::Mirrored(Symmetry::Hermitian),
    ];
    let (name, blocks) = (["triangle", c.element.name(), ""], [c.shape[1], 1, c.count]);
    let factors = [alpha, beta].map(|factor| factor.packed(c.element));
    // SAFETY: the views are located.
    unsafe { MODULE.launch(stream, name, blocks, BLOCK, (factors, [a, b, c], flags)) }
}
