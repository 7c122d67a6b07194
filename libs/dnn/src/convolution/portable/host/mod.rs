//! The built-in engine: products on the CPU device's threads.
//!
//! A task is a block of the result that fits a core's cache. For each block of the depth it copies what
//! it needs of the image, with its padding, and packs the dense operand into panels a few vectors wide.
//! The image is never unfolded: tables of offsets say where each row and each depth lie in the copy.

mod blocks;
mod depthwise;
mod stage;
mod strips;
mod task;

use super::product::{COLUMNS, DEPTH, IMAGE, Product};
use crate::Element;
use crate::host::Engine;
use anywarp_core::provider::Chosen;
use anywarp_core::{Result, Stream};
use blocks::Blocks;

pub use crate::host::{device, engine, open};

/// Fewer multiplications than this are not worth waking another thread for.
const SMALL_WORK: usize = 1 << 18;

fn is_small(product: &Product) -> bool {
    product.axes.iter().fold(1usize, |work, it| work.saturating_mul(it.size)) < SMALL_WORK
}

/// For bf16, the product whose plain depths are pairs of these.
fn in_pairs(product: &Product) -> Option<Product> {
    let mut paired = *product;
    let depth = &mut paired.axes[DEPTH.start];
    let is_even = depth.size.is_multiple_of(2);
    (depth.size, depth.steps) = (depth.size / 2, depth.steps.map(|step| 2 * step));
    (product.elements[IMAGE] == Element::Bf16 && is_even).then_some(paired)
}

impl Engine {
    fn wanted_tasks(&self, product: &Product) -> usize {
        if self.workers == 1 || is_small(product) { 1 } else { 4 * self.workers }
    }

    pub fn parts(&self, product: &Product) -> usize {
        Blocks::largest(product, self.arch).parts(product, self.wanted_tasks(product))
    }
}

/// # Safety
/// The product's memory stays valid until it has run.
pub unsafe fn submit(stream: &Stream, chosen: &Chosen<Engine>, product: Product) -> Result<()> {
    let engine = chosen.provider;
    let cut =
        |it: &Product| Blocks::largest(it, engine.arch).shared(it, engine.wanted_tasks(&product));
    let paired = in_pairs(&product).filter(|_| engine.has_bf16);
    let paired = paired.map(|it| (it, cut(&it))).filter(|(_, blocks)| blocks.lanes == COLUMNS);
    // A task whose pairs would be flushed is done again without them, so the blocks must agree.
    let blocks = paired.map_or_else(
        || cut(&product),
        |(_, mut blocks)| {
            blocks.shape[DEPTH.start] *= 2;
            blocks
        },
    );
    let run = match product.elements[IMAGE] {
        Element::F64 => task::run::<f64>,
        _ => task::run::<f32>,
    };
    // SAFETY: the caller's promise, and no two tasks write one element.
    unsafe {
        chosen.submit(stream, is_small(&product), move |site| {
            (site.spread)(blocks.tasks(&product) as u64, &|_, tasks| {
                for task in tasks.map(|it| it as usize) {
                    if !paired
                        .is_some_and(|(it, blocks)| run(&it, &blocks, task, engine.arch, true))
                    {
                        run(&product, &blocks, task, engine.arch, false);
                    }
                }
            });
            Ok(())
        })
    }
}
