//! Matrix products on the CPU: by the built-in engine, or by a BLAS library.

mod builtin;
mod complex;
mod fused;
mod library;
mod real;
mod tile;
mod view;

pub use builtin::pairs;
pub use fused::submit_fused;

use crate::provider::Blas;
use crate::{Complex64, Factor, Gemm};
use anywarp_core::provider::{Absence, Lack};
use anywarp_core::{Failure, Processor, Site};
use library::Library;
use real::Epilogue;
use std::path::Path;
use tile::{Engine, Tile};
use view::View;

/// Fewer multiplications than this are not worth sharing among threads.
const SMALL_WORK: usize = 1 << 20;

/// The longest side of a tile whose elements must be converted, which bounds the scratch space.
const CONVERTED_SIDE: usize = 512;
const CONVERTED_SIDE_FOR_LIBRARY: usize = 2048;

pub struct Host {
    library: Option<&'static Library>,
    processor: Processor,
}

impl Host {
    pub fn open(named: Option<&Path>, processor: Processor) -> Result<Self, Absence> {
        let library = match named {
            None => Library::installed(),
            Some(name) if name == "builtin" => None,
            Some(path) => {
                let opened = Library::open(path.as_ref());
                Some(opened.map_err(|error| Absence::Unloadable(error.to_string()))?)
            }
        };
        Ok(Self { library, processor })
    }

    fn library_for(&self, gemm: &Gemm) -> Option<&'static Library> {
        self.library.filter(|it| it.takes(gemm.input) && suits_library(gemm))
    }
}

impl Blas for Host {
    fn name(&self) -> &str {
        self.library.map_or("the built-in engine", Library::name)
    }

    fn is_brief(&self, gemm: &Gemm) -> bool {
        let is_real = !gemm.input.is_complex() && self.library_for(gemm).is_none();
        is_real
            && work(gemm.m, gemm.n, gemm.k.max(8)).saturating_mul(gemm.batches) <= 2 * SMALL_WORK
    }

    fn as_host(&self) -> Option<&Host> {
        Some(self)
    }

    fn accept(&self, _: &Gemm) -> Result<(), Lack> {
        Ok(())
    }

    unsafe fn run(&self, gemm: &Gemm, site: Site) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { run(self, gemm, site) };
        Ok(())
    }
}

/// Alpha, beta, and how much of `k` counts.
///
/// # Safety
/// The memory that `gemm` names is valid.
unsafe fn factors(gemm: &Gemm) -> (Complex64, Complex64, usize) {
    let value = |factor| match factor {
        Factor::Value(value) => value,
        // SAFETY: the caller's promise.
        Factor::At(address, element) => unsafe { element.read(address) },
    };
    let (alpha, beta, zero) = (value(gemm.alpha), value(gemm.beta), Complex64::ZERO);
    // Without a product, even an infinite `alpha` adds nothing.
    if alpha == zero || gemm.k == 0 { (zero, beta, 0) } else { (alpha, beta, gemm.k) }
}

/// # Safety
/// The memory that `gemm` names is valid.
unsafe fn run(host: &Host, gemm: &Gemm, site: Site) {
    // SAFETY: the caller's promise.
    let (alpha, beta, k) = unsafe { factors(gemm) };
    if k == 0 && beta == Complex64::ONE {
        return;
    }

    let run_tiles = |engine: Engine, [rows, columns]: [usize; 2], items: std::ops::Range<u64>| {
        let (down, across) = (gemm.m.div_ceil(rows), gemm.n.div_ceil(columns));
        for item in items.map(|item| item as usize) {
            let (batch, row, column) = (item / down / across, item % down, item / down % across);
            let (row, column) = (row * rows, column * columns);
            let (rows, columns) = (rows.min(gemm.m - row), columns.min(gemm.n - column));
            // SAFETY: the caller's promise. Tiles of `c` do not overlap, so threads do not race.
            unsafe {
                let a = View::of(gemm.a, gemm.input, batch, [gemm.m, k]).part(row, 0, [rows, k]);
                let b = View::of(gemm.b, gemm.input, batch, [k, gemm.n]);
                let c = View::of(gemm.c, gemm.output, batch, [gemm.m, gemm.n]);
                let (b, c) =
                    (b.part(0, column, [k, columns]), c.part(row, column, [rows, columns]));
                Tile { alpha, beta, a, b, c }.compute(engine);
            }
        }
    };

    let locked = host.library_for(gemm).filter(|_| k > 0).map(Library::lock);
    if let Some(Some(routines)) = locked.as_deref() {
        // The library has threads of its own.
        let converts = gemm.input.is_complex() && !routines.has_complex(gemm.input);
        let side = if converts { CONVERTED_SIDE_FOR_LIBRARY } else { usize::MAX };
        let shape = [gemm.m.min(side), gemm.n.min(side)];
        return run_tiles(Engine::Library(routines, site), shape, 0..tile_count(gemm, shape));
    }
    drop(locked);
    if gemm.input.is_complex() {
        let shape = tile_shape(gemm, CONVERTED_SIDE, site.workers);
        (site.spread)(tile_count(gemm, shape), &|_, items| {
            run_tiles(Engine::Builtin(host.processor), shape, items)
        });
    } else {
        // SAFETY: the caller's promise.
        unsafe { real::run(host.processor, gemm, &Epilogue::plain(gemm), site) }
    }
}

/// The device's own threads are faster on many small matrices, and on a large matrix by a vector,
/// unless they would first have to make a complex one real.
fn suits_library(gemm: &Gemm) -> bool {
    let Gemm { m, n, k, batches, a, b, c, .. } = *gemm;
    let fits = [m, n, k, a.leading, b.leading, c.leading].iter().all(|&size| size < 1 << 31);
    fits && if is_large(m, n, k) {
        (m > 1 && n > 1) || gemm.input.is_complex()
    } else {
        batches == 1
    }
}

/// A thin product is bound by reading its operands, so it counts as wider than it is.
fn work(m: usize, n: usize, k: usize) -> usize {
    m.max(8).saturating_mul(n.max(8)).saturating_mul(k)
}

fn is_large(m: usize, n: usize, k: usize) -> bool {
    work(m, n, k) >= SMALL_WORK
}

fn tile_count(gemm: &Gemm, [rows, columns]: [usize; 2]) -> u64 {
    (gemm.m.div_ceil(rows) * gemm.n.div_ceil(columns)).saturating_mul(gemm.batches) as u64
}

/// Large tiles are the most efficient, so they are halved only until every worker has some.
fn tile_shape(gemm: &Gemm, longest_side: usize, workers: u32) -> [usize; 2] {
    let wanted = if workers == 1 { 1 } else { 2 * u64::from(workers) };
    let mut shape = [gemm.m, gemm.n];
    loop {
        let longer = usize::from(shape[1] >= shape[0]);
        let too_few = tile_count(gemm, shape) < wanted && is_large(shape[0], shape[1], gemm.k);
        if shape[longer] <= 32 || (shape[longer] <= longest_side && !too_few) {
            return shape;
        }
        shape[longer] = shape[longer].div_ceil(2).next_multiple_of(16);
    }
}
