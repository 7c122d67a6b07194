//! One tile of a product that is complex, or that a library computes.

use super::builtin::{self, Output, Product};
use super::complex;
use super::library::Routines;
use super::view::View;
use crate::Complex64;
use anywarp_core::{Processor, Site};

#[derive(Clone, Copy)]
pub enum Engine<'a> {
    /// One of many tiles that run side by side.
    Builtin(Processor),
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
        // SAFETY: the caller's promise.
        unsafe {
            match self.c.element.is_complex() {
                true => complex::compute(self, engine),
                false => self.multiply(engine),
            }
        }
    }

    /// # Safety
    /// As [`Self::compute`], and all three views are `F32` or all are `F64`.
    pub unsafe fn multiply(&self, engine: Engine) {
        let Self { alpha, beta, a, b, c } = *self;
        let output = Output { alpha: alpha.re, beta: beta.re, c, d: c, bias: 0, has_relu: false };
        // SAFETY: the caller's promise.
        unsafe {
            match engine {
                Engine::Builtin(processor) => {
                    builtin::multiply(processor, &Product { a, b, output })
                }
                Engine::Library(routines, _) => routines.multiply(self),
            }
        }
    }
}
