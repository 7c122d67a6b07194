//! The built-in engine: products on the CPU device's threads.
//!
//! A task is a block of the result that fits a core's cache. For each block of the depth it copies what
//! it needs of the image, with its padding, and packs the dense operand into panels a few vectors wide.
//! The image is never unfolded: tables of offsets say where each row and each depth lie in the copy.

mod blocks;
mod elements;
mod lines;
mod room;
mod run;
mod stage;
mod strips;
mod task;
mod transpose;

use super::product::{IMAGE, Product};
use crate::Element;
use anywarp_core::provider::{Absence, Chosen, Provider, Providers};
use anywarp_core::{Native, Result, Stream};
use blocks::Blocks;
use pulp::Arch;
use std::path::Path;

static ENGINES: Providers<Engine> = Providers::new();

/// Fewer multiplications than this are not worth waking another thread for.
const SMALL_WORK: usize = 1 << 18;

pub struct Engine {
    workers: usize,
    arch: Arch,
}

/// It shares its setting with the providers, whose place it takes unless that is `ptx`.
impl Provider for Engine {
    const LIBRARY: &str = "DNN";
    const WORK: &str = "(the built-in convolution)";
    const PORTABLE: &str = "convolution kernels";

    fn open(device: &Native, _: Option<&Path>) -> std::result::Result<Box<Self>, Absence> {
        let Native::Host { workers, processor } = *device else { return Err(Absence::Unwanted) };
        let arch = match processor.vector_bytes {
            16 => Arch::Scalar,
            32 => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
            _ => Arch::new(),
        };
        Ok(Box::new(Self { workers: workers as usize, arch }))
    }

    fn describe(&self) -> &str {
        "the built-in engine"
    }
}

/// Logs and returns the name of what convolves where no provider does.
pub fn open(stream: &Stream) -> Result<&'static str> {
    ENGINES.open(stream)
}

pub fn engine(stream: &Stream) -> Result<Option<Chosen<Engine>>> {
    ENGINES.check(stream)?;
    Ok(ENGINES.offer(stream, |_| Ok(())).map(|(chosen, ())| chosen))
}

pub fn device(stream: &Stream) -> Result<&'static Native> {
    ENGINES.device(stream)
}

fn is_small(product: &Product) -> bool {
    product.axes.iter().fold(1usize, |work, it| work.saturating_mul(it.size)) < SMALL_WORK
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
    let blocks =
        Blocks::largest(&product, engine.arch).shared(&product, engine.wanted_tasks(&product));
    let run = match product.elements[IMAGE] {
        Element::F64 => task::run::<f64>,
        _ => task::run::<f32>,
    };
    // SAFETY: the caller's promise, and no two tasks write one element.
    unsafe {
        chosen.submit(stream, is_small(&product), move |site| {
            (site.spread)(blocks.tasks(&product) as u64, &|_, tasks| {
                tasks.for_each(|task| run(&product, &blocks, task as usize, engine.arch))
            });
            Ok(())
        })
    }
}
