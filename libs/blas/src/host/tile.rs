//! One tile of a product, in any of the element types.

use super::library::Routines;
use super::view::{self, View};
use super::{builtin, complex};
use crate::{Complex64, Element};
use anywarp_core::Site;
use half::{bf16, f16};
use std::cell::RefCell;

/// How much of `k` is widened at a time. A sum of this many products of bytes is exact in `f32`.
const DEPTH: usize = 512;

#[derive(Clone, Copy)]
pub enum Engine<'a> {
    /// One of many tiles that run side by side.
    Builtin,
    /// The only tile that is running, so its conversions use all workers.
    Library(&'a Routines, Site<'a>),
}

impl Engine<'_> {
    pub fn each_line(self, view: View, work: impl Fn(usize) + Sync) {
        match self {
            Self::Library(_, site) if view.shape[0] * view.shape[1] >= 1 << 16 => {
                (site.spread)(view.lines() as u64, &|_, lines| {
                    lines.for_each(|i| work(i as usize))
                });
            }
            _ => (0..view.lines()).for_each(work),
        }
    }
}

/// `c = alpha * a * b + beta * c`.
pub struct Tile {
    pub alpha: Complex64,
    pub beta: Complex64,
    pub a: View,
    pub b: View,
    pub c: View,
}

impl Tile {
    /// # Safety
    /// The views are valid memory, and nothing else uses `c`.
    pub unsafe fn compute(&self, engine: Engine) {
        thread_local!(static SCRATCH: RefCell<[Vec<f32>; 3]> = RefCell::default());
        // SAFETY: the caller's promise.
        unsafe {
            if self.c.element.is_complex() {
                complex::compute(self, engine);
            } else if self.a.shape[1] == 0 {
                (0..self.c.lines()).for_each(|column| self.store(column, None, self.beta.re));
            } else if view::is_native(self.a.element) {
                self.multiply(engine);
            } else {
                SCRATCH.with_borrow_mut(|scratch| self.multiply_widened(engine, scratch));
            }
        }
    }

    /// # Safety
    /// As [`Self::compute`], and all three views are `F32` or all are `F64`.
    pub unsafe fn multiply(&self, engine: Engine) {
        match engine {
            // SAFETY: the caller's promise.
            Engine::Builtin => unsafe { builtin::multiply(self) },
            // SAFETY: as above.
            Engine::Library(routines, _) => unsafe { routines.multiply(self) },
        }
    }

    /// # Safety
    /// As [`Self::compute`].
    unsafe fn multiply_widened(&self, engine: Engine, [a, b, sums]: &mut [Vec<f32>; 3]) {
        let widen = |from: View, scratch: &mut Vec<f32>| {
            let to = View::packed(scratch, from.shape, from.transposed);
            // SAFETY: the caller's promise, and each line of `to` is written by one thread.
            engine.each_line(from, |line| unsafe { from.widen_line(line, &mut *to.line(line)) });
            to
        };
        let ([m, n], k) = (self.c.shape, self.a.shape[1]);
        let sums = View::packed(sums, [m, n], false);
        // Integer sums would outgrow `f32`, so each slice of `k` goes to `c` by itself.
        let integers = self.c.element == Element::I32;
        for start in (0..k).step_by(DEPTH) {
            let depth = DEPTH.min(k - start);
            let a = widen(self.a.part(0, start, [m, depth]), a);
            let b = widen(self.b.part(start, 0, [depth, n]), b);
            let keep = if start == 0 || integers { Complex64::ZERO } else { Complex64::ONE };
            // SAFETY: all three views are this thread's scratch space.
            unsafe { Tile { alpha: Complex64::ONE, beta: keep, a, b, c: sums }.multiply(engine) };
            if integers || start + depth == k {
                let beta = if integers && start > 0 { 1.0 } else { self.beta.re };
                // SAFETY: the caller's promise, and each column is written by one thread.
                engine.each_line(sums, |i| unsafe { self.store(i, Some(&*sums.line(i)), beta) });
            }
        }
    }

    /// Sets a column of `c` to `alpha * sums + beta * c`.
    ///
    /// # Safety
    /// As [`Self::compute`].
    unsafe fn store(&self, column: usize, sums: Option<&[f32]>, beta: f64) {
        let alpha = self.alpha.re;
        let real = |sum: f32, old: f32| alpha as f32 * sum + beta as f32 * old;
        let c = &self.c;
        let update = Update { sums, reads: beta != 0.0 };
        // SAFETY: the caller's promise, and each arm names the element's own type.
        unsafe {
            match c.element {
                Element::F16 => update.apply(&mut *c.line(column), |sum, old: f16| {
                    f16::from_f32(real(sum, old.into()))
                }),
                Element::Bf16 => update.apply(&mut *c.line(column), |sum, old: bf16| {
                    bf16::from_f32(real(sum, old.into()))
                }),
                Element::F32 => update.apply(&mut *c.line(column), real),
                Element::F64 => update.apply(&mut *c.line(column), |sum, old: f64| {
                    alpha * f64::from(sum) + beta * old
                }),
                Element::I8 => update.apply(&mut *c.line(column), |sum, old: i8| {
                    real(sum, old.into()).round_ties_even() as i8
                }),
                Element::I32 => update.apply(&mut *c.line(column), |sum, old: i32| {
                    let product = (alpha as i32).wrapping_mul(sum as i32);
                    product.wrapping_add((beta as i32).wrapping_mul(old))
                }),
                complex => unreachable!("{complex:?} has no real sums"),
            }
        }
    }
}

struct Update<'a> {
    /// `None` stands for zeros.
    sums: Option<&'a [f32]>,
    /// If not, old values count as zero, even a NaN.
    reads: bool,
}

impl Update<'_> {
    fn apply<T: Copy + Default>(&self, column: &mut [T], new: impl Fn(f32, T) -> T) {
        let set =
            |value: &mut T, sum| *value = new(sum, if self.reads { *value } else { T::default() });
        match self.sums {
            Some(sums) => column.iter_mut().zip(sums).for_each(|(value, sum)| set(value, *sum)),
            None => column.iter_mut().for_each(|value| set(value, 0.0)),
        }
    }
}
