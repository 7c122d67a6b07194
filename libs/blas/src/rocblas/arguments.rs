//! A product in rocBLAS's terms.

use super::generated::*;
use crate::{Batches, Element, Factor, Gemm, Matrix};
use std::ffi::c_void;

pub struct Arguments {
    operations: [rocblas_operation; 2],
    /// `m`, `n`, `k` and the batches.
    sizes: [rocblas_int; 4],
    factors: [Factor; 2],
    compute: (Element, rocblas_datatype),
    matrices: [Operand; 3],
    listed: bool,
}

#[derive(Clone, Copy)]
struct Operand {
    start: *mut c_void,
    kind: rocblas_datatype,
    leading: rocblas_int,
    stride: rocblas_stride,
}

/// A kind of product that rocBLAS has no call for.
pub type Lacking = &'static str;

fn datatype(element: Element) -> Result<rocblas_datatype, Lacking> {
    Ok(match element {
        Element::F16 => rocblas_datatype_f16_r,
        Element::Bf16 => rocblas_datatype_bf16_r,
        Element::F32 => rocblas_datatype_f32_r,
        Element::F64 => rocblas_datatype_f64_r,
        Element::I8 => rocblas_datatype_i8_r,
        Element::I32 => rocblas_datatype_i32_r,
        Element::ComplexF32 => rocblas_datatype_f32_c,
        Element::ComplexF64 => rocblas_datatype_f64_c,
        Element::ComplexI8 => return Err("complex int8 operands"),
    })
}

fn narrow(size: usize) -> Result<rocblas_int, Lacking> {
    size.try_into().or(Err("sizes beyond 32 bits"))
}

impl Arguments {
    pub fn new(gemm: &Gemm) -> Result<Self, Lacking> {
        let &Gemm { m, n, k, batches, input, output, alpha, beta, a, b, c } = gemm;
        if (input, output) == (Element::I8, Element::F32) {
            return Err("int8 operands and an f32 result");
        }
        // rocBLAS has one type for the factors and the sums.
        let compute = match (alpha, beta) {
            (Factor::At(_, element), Factor::At(_, other)) if element == other => element,
            (Factor::Value(_), Factor::Value(_)) => output.accumulator(),
            _ => return Err("factors of different kinds"),
        };
        if compute.is_complex() != output.is_complex() {
            return Err("complex operands and real factors in device memory");
        }
        let listed = matches!(c.batches, Batches::Listed(_));
        let operand = |matrix: Matrix, element| {
            let (start, stride) = match (matrix.batches, listed) {
                (Batches::Listed(list), true) => (list, 0),
                (Batches::Strided { first, .. }, false) if batches == 1 => (first, 0),
                (Batches::Strided { first, stride: stride @ 0.. }, false) => (first, stride),
                (Batches::Strided { .. }, false) => return Err("negative strides"),
                _ => return Err("batches of different kinds"),
            };
            let leading = narrow(matrix.leading)?;
            Ok(Operand { start: start as _, kind: datatype(element)?, leading, stride })
        };
        let operation = |matrix: Matrix| match matrix.transposed {
            true if matrix.conjugated => rocblas_operation_conjugate_transpose,
            true => rocblas_operation_transpose,
            false => rocblas_operation_none,
        };
        Ok(Self {
            operations: [a, b].map(operation),
            sizes: [narrow(m)?, narrow(n)?, narrow(k)?, narrow(batches)?],
            factors: [alpha, beta],
            compute: (compute, datatype(compute)?),
            matrices: [operand(a, input)?, operand(b, input)?, operand(c, output)?],
            listed,
        })
    }

    pub fn pointer_mode(&self) -> rocblas_pointer_mode {
        match self.factors[0] {
            Factor::Value(_) => rocblas_pointer_mode_host,
            Factor::At(..) => rocblas_pointer_mode_device,
        }
    }

    /// # Safety
    /// The handle is in this product's pointer mode, and the memory stays valid until it has run.
    #[rustfmt::skip]
    pub unsafe fn queue(&self, api: &Api, handle: rocblas_handle) -> rocblas_status {
        let words = self.factors.map(|factor| match factor {
            Factor::Value(value) => self.compute.0.bits_of(value),
            Factor::At(address, _) => address.into(),
        });
        let [alpha, beta] = words.each_ref().map(|word| match self.factors[0] {
            Factor::Value(_) => std::ptr::from_ref(word).cast(),
            Factor::At(..) => *word as *const c_void,
        });
        let ([op_a, op_b], [m, n, k, batches]) = (self.operations, self.sizes);
        let ([a, b, c], compute) = (self.matrices, self.compute.1);
        // SAFETY: the caller's promise. C is also the result, D, which rocBLAS allows.
        unsafe {
            match self.listed {
                true => api.rocblas_gemm_batched_ex(
                    handle, op_a, op_b, m, n, k, alpha,
                    a.start, a.kind, a.leading,
                    b.start, b.kind, b.leading, beta,
                    c.start, c.kind, c.leading,
                    c.start, c.kind, c.leading,
                    batches, compute, rocblas_gemm_algo_standard, 0, 0,
                ),
                false => api.rocblas_gemm_strided_batched_ex(
                    handle, op_a, op_b, m, n, k, alpha,
                    a.start, a.kind, a.leading, a.stride,
                    b.start, b.kind, b.leading, b.stride, beta,
                    c.start, c.kind, c.leading, c.stride,
                    c.start, c.kind, c.leading, c.stride,
                    batches, compute, rocblas_gemm_algo_standard, 0, 0,
                ),
            }
        }
    }
}
