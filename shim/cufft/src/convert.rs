//! Turns cuFFT's arguments into the types of `anywarp_fft`.

use crate::Result;
use crate::abi::*;
use anywarp_common::fail;
use anywarp_fft::Domain::{self, *};
use anywarp_fft::Precision::{self, *};
use anywarp_fft::{Embedding, Problem};
use std::ffi::c_int;

pub type Types = (Domain, Precision);

pub fn types(kind: cufftType) -> Result<Types> {
    Ok(match kind {
        CUFFT_C2C => (Complex, F32),
        CUFFT_R2C => (RealToComplex, F32),
        CUFFT_C2R => (ComplexToReal, F32),
        CUFFT_Z2Z => (Complex, F64),
        CUFFT_D2Z => (RealToComplex, F64),
        CUFFT_Z2D => (ComplexToReal, F64),
        _ => fail!(INVALID_TYPE, "{kind} is not a cufftType"),
    })
}

/// The precision, and whether it is complex.
fn element(data_type: cudaDataType) -> Result<(Precision, bool)> {
    let precision = match data_type {
        CUDA_R_16F | CUDA_C_16F => F16,
        CUDA_R_16BF | CUDA_C_16BF => Bf16,
        CUDA_R_32F | CUDA_C_32F => F32,
        CUDA_R_64F | CUDA_C_64F => F64,
        _ => fail!(INVALID_TYPE, "cuFFT does not transform cudaDataType {data_type}"),
    };
    Ok((precision, matches!(data_type, CUDA_C_16F | CUDA_C_16BF | CUDA_C_32F | CUDA_C_64F)))
}

pub fn extended_types(
    input: cudaDataType,
    output: cudaDataType,
    execution: cudaDataType,
) -> Result<Types> {
    let ((precision, from_complex), (of_output, to_complex)) = (element(input)?, element(output)?);
    // Against its manual, NVIDIA's library takes a real executiontype, and nvmath-python gives one.
    if of_output != precision || element(execution)?.0 != precision {
        fail!(INVALID_TYPE, "the three types must have one precision");
    }
    Ok(match (from_complex, to_complex) {
        (true, true) => (Complex, precision),
        (false, true) => (RealToComplex, precision),
        (true, false) => (ComplexToReal, precision),
        (false, false) => fail!(INVALID_TYPE, "the input and the output cannot both be real"),
    })
}

pub fn is_inverse(direction: c_int) -> Result<bool> {
    if direction != CUFFT_FORWARD && direction != CUFFT_INVERSE as c_int {
        fail!(INVALID_VALUE, "the direction {direction} is not CUFFT_FORWARD or CUFFT_INVERSE");
    }
    Ok(direction != CUFFT_FORWARD)
}

/// A transform in the default layout.
pub fn plain(lengths: &[c_int], kind: cufftType, batch: c_int) -> Result<Problem> {
    let lengths = Vec::from_iter(lengths.iter().map(|&length| length.into()));
    Ok(Problem::new(&lengths, batch.into(), types(kind)?, None)?)
}

/// `nembed`, `stride` and `dist`.
pub type Side<Integer> = (*const Integer, Integer, Integer);

/// # Safety
/// The arrays are null, or have `rank` entries.
pub unsafe fn many<Integer: Copy + Into<i64>>(
    rank: c_int,
    lengths: *const Integer,
    sides: [Side<Integer>; 2],
    types: Types,
    batch: Integer,
) -> Result<Problem> {
    if !(1..=3).contains(&rank) {
        fail!(INVALID_VALUE, "rank is {rank}, and must be 1, 2 or 3");
    }
    let read = |first: *const Integer| {
        // SAFETY: the caller's promise.
        let entry = |axis| unsafe { *first.add(axis) }.into();
        (!first.is_null()).then(|| Vec::from_iter((0..rank as usize).map(entry)))
    };
    let Some(lengths) = read(lengths) else { fail!(INVALID_VALUE, "n is null") };
    if sides[0].0.is_null() != sides[1].0.is_null() {
        fail!(INVALID_VALUE, "only one of inembed and onembed is null");
    }
    // Without the lists, the strides and distances are ignored.
    let extents = read(sides[0].0).zip(read(sides[1].0));
    let embeddings =
        extents.as_ref().map(|(input, output)| {
            [(input, sides[0]), (output, sides[1])].map(|(extents, (_, stride, distance))| {
                Embedding { extents, stride: stride.into(), distance: distance.into() }
            })
        });
    Ok(Problem::new(&lengths, batch.into(), types, embeddings)?)
}
