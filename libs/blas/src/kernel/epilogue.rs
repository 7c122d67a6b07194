//! What follows a cuBLASLt product: the factors, the bias and the activation, then one rounding.

use super::elementwise::{BLOCK, share};
use super::{WARP, module};
use crate::view::View;
use crate::{Element, Factor};
use anywarp_core::kernel::Module;
use anywarp_core::{Result, Stream};
use std::ops::Range;

static MODULE: Module = module!("epilogue.ptx");

pub const MASK_BITS: usize = u8::BITS as usize;

/// The kernels have the same order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    None,
    Relu,
    Gelu,
    /// Keeps the elements whose bit is set in the auxiliary matrix.
    ReluGradient,
    /// Multiplies by GELU's slope at the auxiliary matrix.
    GeluGradient,
}

/// `activation(alpha * product + beta * c + bias)`, element by element. An empty view is absent,
/// and one whose factor is zero is not read.
#[derive(Clone, Copy)]
pub struct Expression {
    /// The type that it is computed in.
    pub accumulator: Element,
    pub shape: [usize; 2],
    pub factors: [Factor; 2],
    /// Where present, these take the place of the factors.
    pub factor_vectors: [View; 2],
    pub terms: [View; 2],
    pub bias: View,
    pub activation: Activation,
    /// GELU's input, which `Gelu` writes and `GeluGradient` reads, or the bytes of ReLU's mask.
    pub auxiliary: View,
}

impl Expression {
    /// The first term as it is.
    pub fn of(accumulator: Element, first: View) -> Self {
        let absent = View { element: accumulator, ..View::NONE };
        Self {
            accumulator,
            shape: first.shape,
            factors: [Factor::ONE, Factor::ZERO],
            factor_vectors: [absent; 2],
            terms: [first, absent],
            bias: absent,
            activation: Activation::None,
            auxiliary: absent,
        }
    }

    fn map(self, change: impl Fn(View) -> View) -> Self {
        let change = |view: View| if view.is_empty() { view } else { change(view) };
        Self {
            factor_vectors: self.factor_vectors.map(change),
            terms: self.terms.map(change),
            bias: change(self.bias),
            auxiliary: change(self.auxiliary),
            ..self
        }
    }

    pub fn columns(self, columns: Range<usize>) -> Self {
        let shape = [self.shape[0], columns.len()];
        Self { shape, ..self.map(|view| view.columns(columns.clone())) }
    }

    /// `to` may be one of the terms.
    pub fn store(self, stream: &Stream, to: View) -> Result<()> {
        // Threads run along the rows, which should be many and contiguous. So do a mask's bits.
        let is_flat = to.shape[0] < to.shape[1].min(WARP);
        let is_row_major = to.steps[0] != 1 && to.shape[1] >= WARP;
        match (is_flat || is_row_major) && self.activation != Activation::ReluGradient {
            true => self.map(View::transposed).launch(stream, "epilogue", to.transposed(), 0),
            false => self.launch(stream, "epilogue", to, 0),
        }
    }

    /// Sets a bit of the auxiliary matrix for each element that ReLU keeps, and clears the others.
    pub fn store_mask(self, stream: &Stream) -> Result<()> {
        self.launch(stream, "relu_mask", self.auxiliary, self.shape[0])
    }

    /// Sums each row. The activation is a gradient, or none.
    pub fn store_sums(self, stream: &Stream, to: View) -> Result<()> {
        self.launch(stream, "row_sums", to, self.shape[1])
    }

    fn launch(self, stream: &Stream, name: &'static str, to: View, length: usize) -> Result<()> {
        let Self { terms: [product, c], factor_vectors: [alphas, betas], accumulator, .. } = self;
        let views = [to, product, c, alphas, betas, self.bias, self.auxiliary];
        let (blocks, [span, lanes]) = share(&[to]);
        let factors = self.factors.map(|factor| factor.packed(accumulator));
        let arguments = ([span, lanes, length], views, factors, self.activation as u64);
        // SAFETY: the views are located.
        unsafe { MODULE.launch(stream, [name, accumulator.name(), ""], blocks, BLOCK, arguments) }
    }
}
