//! Kernels in which each element of the result depends on one element of each operand.

use super::{WARP, module};
use crate::Factor;
use crate::view::View;
use anywarp_core::kernel::Module;
use anywarp_core::{Result, Stream};

static MODULE: Module = module!("elementwise.ptx");

const WARPS: usize = 4;
pub(super) const BLOCK: [u32; 2] = [WARP as u32, WARPS as u32];
const LONGEST_SPAN: usize = 16 * WARP;

/// The blocks for these results, then the rows of each warp and the lanes that work on them.
pub(super) fn share(results: &[View]) -> ([usize; 3], [usize; 2]) {
    let View { shape: [rows, columns], count, .. } = results[0];
    // With an increment of zero all writes go to one place, so one thread does them in order.
    let in_order = results.iter().any(|result| result.steps[0] == 0);
    let span = rows.div_ceil(WARPS).next_multiple_of(WARP).min(LONGEST_SPAN);
    let share = if in_order { [rows, 1] } else { [span, WARP] };
    ([rows.div_ceil(share[0]).div_ceil(WARPS), columns, count], share)
}

/// One term of a sum.
#[derive(Clone, Copy)]
pub enum Term {
    /// The view is not read if the factor is zero.
    Scaled(Factor, View),
    /// The view is read even then, so a NaN stays.
    Multiplied(Factor, View),
    /// The product of the two views' elements.
    Weighted(View, View),
}

/// `to = first + beta * y`. An operand may be `to` itself.
pub fn combine(
    stream: &Stream,
    to: View,
    first: Term,
    second: Option<(Factor, View)>,
) -> Result<()> {
    let unused = (Factor::ZERO, to);
    let ((alpha, x), (beta, y), flags) = match first {
        Term::Scaled(alpha, x) => ((alpha, x), second.unwrap_or(unused), [false, false]),
        Term::Multiplied(alpha, x) => ((alpha, x), second.unwrap_or(unused), [true, false]),
        Term::Weighted(weights, x) => ((Factor::ZERO, x), (Factor::ZERO, weights), [true, true]),
    };
    // Threads run along the rows, so a flat matrix would leave most of them idle.
    let is_flat = to.shape[0] < to.shape[1].min(WARP);
    let views = [to, x, y].map(|view| if is_flat { view.transposed() } else { view });
    let (blocks, share) = share(&views[..1]);
    let factors = [alpha, beta].map(|factor| factor.packed(to.element.accumulator()));
    let name = ["combine", to.element.name(), ""];
    // SAFETY: the views are located.
    unsafe { MODULE.launch(stream, name, blocks, BLOCK, (share, views, factors, flags)) }
}

/// A 2 x 2 matrix for pairs of elements.
pub enum Rotation {
    Givens {
        cosine: Factor,
        sine: Factor,
    },
    /// The flag and the four entries of BLAS's `rotm`.
    Modified([Factor; 5]),
}

pub fn rotate(stream: &Stream, vectors: [View; 2], rotation: Rotation) -> Result<()> {
    let (entries, givens) = match rotation {
        Rotation::Givens { cosine, sine } => ([cosine, cosine, sine, sine, cosine], true),
        Rotation::Modified(entries) => (entries, false),
    };
    let (element, (blocks, share)) = (vectors[0].element, share(&vectors));
    let arguments = (share, vectors, entries.map(|it| it.packed(element.accumulator())), givens);
    // SAFETY: the views are located.
    unsafe { MODULE.launch(stream, ["rotate", element.name(), ""], blocks, BLOCK, arguments) }
}

/// Copies the bits of `x` to `y`, and if `swap`, those of `y` to `x`.
pub fn exchange(stream: &Stream, x: View, y: View, swap: bool) -> Result<()> {
    let (blocks, share) = share(&[y, x][..1 + usize::from(swap)]);
    let name = ["exchange", x.element.name(), ""];
    // SAFETY: the views are located.
    unsafe { MODULE.launch(stream, name, blocks, BLOCK, (share, [x, y], swap)) }
}
