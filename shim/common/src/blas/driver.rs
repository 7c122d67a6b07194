//! libcuda's answers in cuBLAS's terms.

use super::entry::{Failure, Result};
use crate::driver::{self, Driver};
use crate::fail;
use anywarp_abi::cublas::Status;
use anywarp_abi::cuda::{
    CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_MAP_FAILED, CUDA_ERROR_NOT_SUPPORTED,
    CUDA_ERROR_OUT_OF_MEMORY,
};
use anywarp_abi::private::Outcome;
use std::ffi::CStr;

pub fn get() -> Result<&'static Driver> {
    match driver::find() {
        Some(driver) => Ok(driver),
        None => fail!(NOT_INITIALIZED, "{}", driver::ABSENT),
    }
}

/// The current context, which is made if need be.
pub fn attach(function: &CStr) -> Result<usize> {
    let mut context = 0;
    // SAFETY: the name is a C string.
    let outcome = unsafe { (get()?.table.attach)(function.as_ptr(), &mut context) };
    check(outcome, Status::NOT_INITIALIZED)?;
    Ok(context)
}

/// Turns the driver's answer into cuBLAS's, which is `otherwise` if it has no counterpart.
pub fn check(outcome: Outcome, otherwise: Status) -> Result<()> {
    let status = match outcome {
        0 => return Ok(()),
        CUDA_ERROR_INVALID_VALUE => Status::INVALID_VALUE,
        CUDA_ERROR_OUT_OF_MEMORY => Status::ALLOC_FAILED,
        CUDA_ERROR_MAP_FAILED => Status::MAPPING_ERROR,
        CUDA_ERROR_NOT_SUPPORTED => Status::NOT_SUPPORTED,
        _ => otherwise,
    };
    Err(Failure { status, cause: None })
}
