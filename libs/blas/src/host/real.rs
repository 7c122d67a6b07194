//! A real GEMM on the built-in engine: its batches, and their tasks among the workers.

use super::builtin::{MOST_BYTE_PRODUCTS, Output, Product, Schedule};
use super::view::View;
use crate::{Element, Gemm, Matrix};
use anywarp_core::{Processor, Site};

/// What makes a GEMM's `c` into `relu(alpha * a * b + beta * term + bias)`.
#[derive(Clone, Copy)]
pub struct Epilogue {
    /// These have the elements of `c`, and are not transposed. The bias is one column.
    pub term: Matrix,
    pub bias: Option<Matrix>,
    pub has_relu: bool,
}

impl Epilogue {
    pub fn plain(gemm: &Gemm) -> Self {
        Self { term: gemm.c, bias: None, has_relu: false }
    }
}

/// # Safety
/// The memory that `gemm` and `epilogue` name is valid.
pub unsafe fn run(processor: Processor, gemm: &Gemm, epilogue: &Epilogue, site: Site) {
    // SAFETY: the caller's promise.
    let (alpha, beta, k) = unsafe { super::factors(gemm) };
    // Sums of bytes wrap as an int32 result should, but must not on their way to a float.
    let is_bounded = gemm.input == Element::I8 && gemm.output == Element::F32;
    let depth = if is_bounded { MOST_BYTE_PRODUCTS } else { usize::MAX };
    for first in (0..k.max(1)).step_by(depth) {
        let (Gemm { m, n, input, output, .. }, depth) = (*gemm, depth.min(k - first));
        let (beta, term) = if first == 0 { (beta.re, epilogue.term) } else { (1.0, gemm.c) };
        let epilogue = if first + depth == k { *epilogue } else { Epilogue::plain(gemm) };
        // SAFETY: the caller's promise.
        let product = std::convert::identity(
            #[inline(always)]
            |batch: usize| unsafe {
                let d = View::of(gemm.c, output, batch, [m, n]);
                let c = if beta == 0.0 { d } else { View::of(term, output, batch, [m, n]) };
                let bias =
                    epilogue.bias.map_or(0, |it| View::of(it, output, batch, [m, 1]).address);
                Product {
                    a: View::of(gemm.a, input, batch, [m, k]).part(0, first, [m, depth]),
                    b: View::of(gemm.b, input, batch, [k, n]).part(first, 0, [depth, n]),
                    output: Output {
                        alpha: alpha.re,
                        beta,
                        c,
                        d,
                        bias,
                        has_relu: epilogue.has_relu,
                    },
                }
            },
        );
        let schedule = Schedule::new(processor, &product(0), gemm.batches, site.workers as usize);
        let tasks = schedule.tasks();
        let share = |_, items: std::ops::Range<u64>| {
            let (mut batch, mut task) =
                (items.start as usize / tasks, items.start as usize % tasks);
            for _ in items {
                // SAFETY: the caller's promise, and each task has its own part of the result.
                unsafe { schedule.run(product(batch).addresses(), task) };
                (batch, task) = if task + 1 == tasks { (batch + 1, 0) } else { (batch, task + 1) };
            }
        };
        let items = tasks.saturating_mul(gemm.batches) as u64;
        match schedule.is_small(gemm.batches) {
            true => share(0, 0..items),
            false => (site.spread)(items, &share),
        }
    }
}
