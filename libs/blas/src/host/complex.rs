//! A complex tile as one real product, for an engine that has no complex one.
//!
//! Each element of `a` becomes the 2 x 2 block `[re, -im; im, re]`, and each of `b` the column
//! `[re; im]`. The real sums then lie in memory as the complex ones would.

use super::tile::{Engine, Tile};
use super::view::{Real, View};
use crate::{Complex64, Element};
use std::cell::RefCell;

/// How much of `k` is converted at a time.
const DEPTH: usize = 256;

/// # Safety
/// As [`Tile::compute`].
pub unsafe fn compute(tile: &Tile, engine: Engine) {
    thread_local! {
        static SINGLES: RefCell<[Vec<f32>; 3]> = RefCell::default();
        static DOUBLES: RefCell<[Vec<f64>; 3]> = RefCell::default();
    }
    // SAFETY: the caller's promise.
    unsafe {
        match (engine, tile.c.element) {
            (Engine::Library(routines, _), _) if routines.has_complex(tile.a.element) => {
                routines.multiply(tile)
            }
            (_, Element::ComplexF64) => DOUBLES.with_borrow_mut(|it| as_real(tile, engine, it)),
            _ => SINGLES.with_borrow_mut(|it| as_real(tile, engine, it)),
        }
    }
}

/// # Safety
/// As [`Tile::compute`].
unsafe fn as_real<T: Real>(tile: &Tile, engine: Engine, [a, b, sums]: &mut [Vec<T>; 3]) {
    let ([m, n], k) = (tile.c.shape, tile.a.shape[1]);
    let sums = View::packed(sums, [2 * m, n], false);
    for start in (0..k).step_by(DEPTH) {
        let depth = DEPTH.min(k - start);
        let a = View::packed(a, [2 * m, 2 * depth], false);
        let b = View::packed(b, [2 * depth, n], false);
        let (from_a, from_b) =
            (tile.a.part(0, start, [m, depth]), tile.b.part(start, 0, [depth, n]));
        let keep = if start == 0 { Complex64::ZERO } else { Complex64::ONE };
        // SAFETY: the caller's promise, and each line of the scratch space has one writer.
        unsafe {
            engine.each_line(a, |i| split::<T>(from_a, i / 2, i % 2 == 1, &mut *a.line(i)));
            engine.each_line(b, |i| split::<T>(from_b, i, false, &mut *b.line(i)));
            Tile { alpha: Complex64::ONE, beta: keep, a, b, c: sums }.multiply(engine);
        }
    }
    // SAFETY: the caller's promise, and each column is written by one thread.
    engine.each_line(sums, |column| unsafe {
        let pairs = (*sums.line::<T>(column)).as_chunks().0.iter();
        for (&[re, im], to) in pairs.zip(&mut *tile.c.line::<[T; 2]>(column)) {
            let sum = if k == 0 { Complex64::ZERO } else { Complex64::new(re.into(), im.into()) };
            let old = Complex64::new(to[0].into(), to[1].into());
            let new = scaled(tile.alpha, sum) + scaled(tile.beta, old);
            *to = [new.re, new.im].map(T::nearest);
        }
    });
}

/// Writes the parts of a column's elements, each times `i` if `turned`.
///
/// # Safety
/// The column is valid memory.
unsafe fn split<T: Real>(from: View, column: usize, turned: bool, to: &mut [T]) {
    for (row, to) in to.as_chunks_mut().0.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        let value = unsafe { from.element.read(from.part(row, column, [1, 1]).address) };
        let Complex64 { re, im } = if from.conjugated { value.conj() } else { value };
        *to = if turned { [-im, re] } else { [re, im] }.map(T::nearest);
    }
}

/// A part of the factor that is zero must not turn an infinity into NaN.
fn scaled(factor: Complex64, value: Complex64) -> Complex64 {
    match factor {
        Complex64::ZERO => factor,
        _ if factor.im == 0.0 => value * factor.re,
        _ => value * factor,
    }
}
