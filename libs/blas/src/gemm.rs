//! A GEMM as providers take it. Matrices are column-major.

use crate::{Complex64, Element};

/// For each batch, `c = alpha * a * b + beta * c`, where `a` is `m` by `k` and `b` is `k` by `n`.
///
/// A factor of zero means that what it multiplies is not read. Only `k` may be zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gemm {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub batches: usize,
    /// The elements of `a` and `b`.
    pub input: Element,
    /// The elements of `c`. See [`Element::accumulator`].
    pub output: Element,
    pub alpha: Factor,
    pub beta: Factor,
    pub a: Matrix,
    pub b: Matrix,
    /// Never transposed.
    pub c: Matrix,
}

/// The two factors of a product need not be of one kind, and may be real where it is complex.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Factor {
    Value(Complex64),
    /// In device memory, and read when the command runs.
    At(u64, Element),
}

impl Factor {
    pub const ZERO: Self = Self::Value(Complex64::ZERO);
    pub const ONE: Self = Self::Value(Complex64::ONE);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    pub batches: Batches,
    /// Elements from one stored column to the next.
    pub leading: usize,
    /// Whether what is stored is the transpose of the operand.
    pub transposed: bool,
    /// Only for complex elements that are transposed.
    pub conjugated: bool,
}

/// Where each batch's matrix starts. Addresses are the device's, and aligned to the element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batches {
    /// `stride` counts elements.
    Strided { first: u64, stride: i64 },
    /// An array of addresses, which is read when the command runs.
    Listed(u64),
}

impl Batches {
    /// The address of the first matrix, or of the list.
    pub fn start(&mut self) -> &mut u64 {
        let (Self::Strided { first: start, .. } | Self::Listed(start)) = self;
        start
    }
}
