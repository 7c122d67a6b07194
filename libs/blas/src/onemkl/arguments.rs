//! A product in oneMKL's terms. `bridge.cpp` has the same types.

use crate::{Batches, Complex64, Element, Factor, Gemm, Matrix};
use anywarp_core::Failure;

/// The elements of the operands, and of the result where those differ.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Types {
    F16,
    F16ToF32,
    Bf16,
    Bf16ToF32,
    F32,
    F64,
    I8ToI32,
    I8ToF32,
    C32,
    C64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Operand {
    start: u64,
    leading: i64,
    stride: i64,
    listed: bool,
    operation: u8,
}

#[repr(C)]
pub struct Arguments {
    types: Types,
    /// `m`, `n`, `k` and the batches.
    sizes: [i64; 4],
    alpha: Complex64,
    beta: Complex64,
    matrices: [Operand; 3],
}

/// A kind of product that oneMKL has no call for, or none that is exact.
pub type Lacking = &'static str;

impl Types {
    pub fn of(gemm: &Gemm, has_f64: bool) -> Result<Self, Lacking> {
        use Element::*;
        let is_half = |factor| match factor {
            Factor::Value(value) => f64::from(half::f16::from_f64(value.re)) == value.re,
            Factor::At(_, element) => element == F16,
        };
        let only_adds =
            gemm.alpha == Factor::ONE && [Factor::ZERO, Factor::ONE].contains(&gemm.beta);
        Ok(match (gemm.input, gemm.output) {
            (F16, F16) if is_half(gemm.alpha) && is_half(gemm.beta) => Self::F16,
            (F16, F16) => return Err("an f16 result and factors that need f32"),
            (F16, F32) => Self::F16ToF32,
            (Bf16, Bf16) => Self::Bf16,
            (Bf16, F32) => Self::Bf16ToF32,
            (F32, F32) => Self::F32,
            (F64 | ComplexF64, _) if !has_f64 => return Err("f64 on this GPU"),
            (F64, F64) => Self::F64,
            // Its factors are floats, and a large sum would lose bits to them.
            (I8, I32) if only_adds => Self::I8ToI32,
            (I8, I32) => return Err("an int32 result and whole factors"),
            (I8, F32) => Self::I8ToF32,
            (ComplexF32, ComplexF32) => Self::C32,
            (ComplexF64, ComplexF64) => Self::C64,
            (ComplexI8, _) => return Err("complex int8 operands"),
            _ => return Err("these types"),
        })
    }
}

impl Operand {
    fn new(Matrix { batches, leading, transposed, conjugated }: Matrix) -> Self {
        let (start, stride, listed) = match batches {
            Batches::Strided { first, stride } => (first, stride, false),
            Batches::Listed(list) => (list, 0, true),
        };
        let operation = match (transposed, conjugated) {
            (false, _) => b'N',
            (true, false) => b'T',
            (true, true) => b'C',
        };
        Self { start, leading: leading as i64, stride, listed, operation }
    }
}

impl Arguments {
    /// `read` copies from the device's memory, in which the factors must be by now.
    pub fn new(
        gemm: &Gemm,
        types: Types,
        read: impl Fn(&mut [u8], u64) -> Result<(), Failure>,
    ) -> Result<Self, Failure> {
        let value = |factor| match factor {
            Factor::Value(value) => Ok::<_, Failure>(value),
            Factor::At(address, element) => {
                let mut bytes = [0; size_of::<Complex64>()];
                read(&mut bytes[..element.bytes()], address)?;
                // SAFETY: no element is larger than the buffer.
                Ok(unsafe { element.read(bytes.as_ptr() as u64) })
            }
        };
        let (alpha, beta) = (value(gemm.alpha)?, value(gemm.beta)?);
        let k = if alpha == Complex64::ZERO { 0 } else { gemm.k };
        let sizes = [gemm.m, gemm.n, k, gemm.batches].map(|size| size as i64);
        Ok(Self { types, sizes, alpha, beta, matrices: [gemm.a, gemm.b, gemm.c].map(Operand::new) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The CPU runtime has `f64`, so no program can show this.
    #[test]
    fn a_gpu_without_f64_keeps_only_those_products_from_onemkl() {
        let batches = Batches::Listed(0);
        let a = Matrix { batches, leading: 1, transposed: false, conjugated: false };
        let served = |input: Element, has_f64| {
            let (alpha, beta, output) = (Factor::ONE, Factor::ZERO, input);
            let gemm =
                Gemm { m: 1, n: 1, k: 1, batches: 1, input, output, alpha, beta, a, b: a, c: a };
            Types::of(&gemm, has_f64).is_ok()
        };
        let elements = [Element::F32, Element::ComplexF32, Element::F64, Element::ComplexF64];
        assert_eq!(elements.map(|it| served(it, true)), [true; 4]);
        assert_eq!(elements.map(|it| served(it, false)), [true, true, false, false]);
    }
}
