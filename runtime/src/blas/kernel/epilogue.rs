//! What follows a cuBLASLt product: the factors, the bias and the activation, then one rounding.

use super::Kernel;
use super::arguments::{Argument, Matrix, Packed};
use super::elementwise::{BLOCK, LANES, each_element, share};
use crate::blas::view::View;
use crate::blas::writer::{Int, Number, Real, Value, each, when};
use crate::{Result, Stream};
use anywarp_device::blas::{Element, Factor};
use std::f64::consts::{LOG2_E, PI};
use std::ops::Range;

pub const MASK_BITS: usize = u8::BITS as usize;

/// GELU is `x * sigmoid(scale * (x + CUBIC * x^3))`, which equals its usual form with tanh.
const CUBIC: f64 = 0.044715;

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

/// It is part of the kernel's text, so it must be part of the kernel's name.
impl Argument for Activation {
    type Inside = Self;

    fn pack(&self, _: &mut Packed) {}

    fn declare(&self) -> Self {
        *self
    }
}

/// `activation(alpha * product + beta * c + bias)`, element by element. An empty view is absent,
/// and one whose factor is zero is not read.
#[derive(Clone, Copy)]
pub struct Expression {
    /// The type that it is computed in.
    pub sum: Element,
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

/// The rows of each warp, its lanes and a length; the result and the expression's views.
type Inside = ([Int; 3], [Matrix; 7], [Number; 2], Activation);

impl Expression {
    /// The first term as it is.
    pub fn of(sum: Element, first: View) -> Self {
        let absent = View { element: sum, ..View::NONE };
        Self {
            sum,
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
        let name = match self.activation {
            Activation::None => "epilogue",
            Activation::Relu => "epilogue_relu",
            Activation::Gelu => "epilogue_gelu",
            Activation::ReluGradient => "epilogue_drelu",
            Activation::GeluGradient => "epilogue_dgelu",
        };
        // Threads run along the rows, which should be many and contiguous. So do a mask's bits.
        let is_flat = to.shape[0] < to.shape[1].min(LANES);
        let is_row_major = to.steps[0] != 1 && to.shape[1] >= LANES;
        match (is_flat || is_row_major) && self.activation != Activation::ReluGradient {
            true => self.map(View::transposed).launch(stream, name, storing, to.transposed(), 0),
            false => self.launch(stream, name, storing, to, 0),
        }
    }

    /// Sets a bit of the auxiliary matrix for each positive element, and clears the others.
    pub fn store_mask(self, stream: &Stream) -> Result<()> {
        self.launch(stream, "relu_mask", masking, self.auxiliary, self.shape[0])
    }

    /// Sums each row. The activation is a gradient, or none.
    pub fn store_sums(self, stream: &Stream, to: View) -> Result<()> {
        let name = match self.activation {
            Activation::ReluGradient => "row_sums_drelu",
            Activation::GeluGradient => "row_sums_dgelu",
            _ => "row_sums",
        };
        self.launch(stream, name, summing, to, self.shape[1])
    }

    fn launch(
        self,
        stream: &Stream,
        name: &'static str,
        body: fn(Inside),
        to: View,
        length: usize,
    ) -> Result<()> {
        let Self { terms: [product, c], factor_vectors: [alphas, betas], .. } = self;
        let views = [to, product, c, alphas, betas, self.bias, self.auxiliary];
        let (blocks, [span, lanes]) = share(&[to]);
        let arguments = ([span, lanes, length], views, self.factors, self.activation);
        Kernel { name, sum: self.sum, block: BLOCK, body }.launch(stream, blocks, arguments)
    }
}

/// An element before its activation.
fn input(matrices: [Matrix; 7], factors: [Number; 2], [row, column]: [Int; 2]) -> Number {
    let [_, product, c, alphas, betas, bias, _] = matrices;
    let mut sum = Number::from(0.0);
    for (term, factor, vector) in [(product, factors[0], alphas), (c, factors[1], betas)] {
        let factor = factor.variable();
        when(vector.exists(), || factor.set(vector.load(row, column)));
        sum = term.add_scaled([row, column], factor, sum);
    }
    when(bias.exists(), || sum.set(sum + bias.load(row, column)));
    sum
}

/// The sigmoid within GELU, and the slope of its argument.
fn gate(x: Real) -> (Real, Real) {
    let (scale, square) = ((8.0 / PI).sqrt(), x * x);
    let exponent = x * (-scale * LOG2_E) * square.mul_add(CUBIC.into(), 1.0.into());
    let slope = square.mul_add((3.0 * CUBIC * scale).into(), scale.into());
    (Real::from(1.0) / (exponent.exp2() + 1.0), slope)
}

fn activate(activation: Activation, x: Number, auxiliary: Matrix, at: [Int; 2]) -> Number {
    let [row, column] = at;
    match activation {
        Activation::None => x,
        // A NaN stays.
        Activation::Relu => x.if_else(!x.re.lt(0.0), 0.0),
        Activation::Gelu => {
            when(auxiliary.exists(), || auxiliary.store(row, column, x));
            (x.re * gate(x.re).0).into()
        }
        Activation::ReluGradient => {
            let byte = row / MASK_BITS as i64;
            let bits = auxiliary.place(byte, column).load_int(1);
            x.if_else(bits.has_bit(row - byte * MASK_BITS as i64), 0.0)
        }
        Activation::GeluGradient => {
            let input = auxiliary.load(row, column).re;
            let (gate, slope) = gate(input);
            (x.re * (input * gate * (Real::from(1.0) - gate)).mul_add(slope, gate)).into()
        }
    }
}

pub(super) fn storing(([span, lanes, _], matrices, factors, activation): Inside) {
    each_element([span, lanes], matrices, |it @ [to, .., auxiliary], row, column| {
        let x = input(it, factors, [row, column]);
        to.store(row, column, activate(activation, x, auxiliary, [row, column]));
    });
}

pub(super) fn masking(([span, lanes, rows], matrices, factors, _): Inside) {
    each_element([span, lanes], matrices, |it @ [mask, ..], byte, column| {
        let (bits, bit) = (Int::from(0).variable(), Int::from(1).variable());
        let first = byte * MASK_BITS as i64;
        each(first, rows.min(first + MASK_BITS as i64), 1, |row| {
            // Set for all that ReLU lets through, so also for zero.
            bits.set(bits + bit.if_else(!input(it, factors, [row, column]).re.lt(0.0), 0));
            bit.set(bit * 2);
        });
        mask.place(byte, column).store_int(1, bits);
    });
}

pub(super) fn summing(([span, lanes, columns], matrices, factors, activation): Inside) {
    each_element([span, lanes], matrices, |it @ [to, .., auxiliary], row, _| {
        let total = Number::from(0.0).variable();
        each(0, columns, 1, |column| {
            let x = input(it, factors, [row, column]);
            total.set(total + activate(activation, x, auxiliary, [row, column]));
        });
        to.store(row, 0, total);
    });
}
