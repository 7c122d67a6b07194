//! The names and descriptions of statuses.

use crate::entry::Out;
use anywarp_abi::cuda::*;
use anywarp_runtime::refusal;
use anywarp_runtime::{Result, Status};
use std::ffi::{CStr, CString, c_char};
use std::sync::LazyLock;

/// Frameworks and their users search messages for NVIDIA's words. The rest are for the statuses
/// whose names, in lower case, would say too little.
fn wording(status: CUresult) -> Option<&'static CStr> {
    Some(match status {
        CUDA_SUCCESS => c"no error",
        CUDA_ERROR_INVALID_VALUE => c"invalid argument",
        CUDA_ERROR_NOT_INITIALIZED => c"initialization error",
        CUDA_ERROR_DEINITIALIZED => c"driver shutting down",
        CUDA_ERROR_NO_DEVICE => c"no CUDA-capable device is detected",
        CUDA_ERROR_INVALID_DEVICE => c"invalid device ordinal",
        CUDA_ERROR_INVALID_IMAGE => c"device kernel image is invalid",
        CUDA_ERROR_INVALID_CONTEXT => c"invalid device context",
        CUDA_ERROR_NO_BINARY_FOR_GPU => c"no kernel image is available for execution on the device",
        CUDA_ERROR_INVALID_PTX => c"a PTX JIT compilation failed",
        CUDA_ERROR_INVALID_HANDLE => c"invalid resource handle",
        CUDA_ERROR_NOT_FOUND => c"named symbol not found",
        CUDA_ERROR_NOT_READY => c"device not ready",
        CUDA_ERROR_ILLEGAL_ADDRESS => c"an illegal memory access was encountered",
        CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => c"too many resources requested for launch",
        CUDA_ERROR_ASSERT => c"device-side assert triggered",
        CUDA_ERROR_LAUNCH_FAILED => c"unspecified launch failure",
        CUDA_ERROR_NOT_SUPPORTED => c"operation not supported",
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED => {
            c"operation not permitted when stream is capturing"
        }
        CUDA_ERROR_STREAM_CAPTURE_INVALIDATED => {
            c"operation failed due to a previous error during capture"
        }
        CUDA_ERROR_UNKNOWN => c"unknown error",
        CUDA_ERROR_JIT_COMPILER_NOT_FOUND => c"the compiler cannot be started",
        _ => return None,
    })
}

/// In the order of `ERROR_NAMES`.
static DESCRIPTIONS: LazyLock<Vec<CString>> = LazyLock::new(|| {
    let describe = |&(status, name): &(CUresult, &CStr)| {
        let words = name.to_string_lossy().replace("CUDA_ERROR_", "").replace('_', " ");
        wording(status)
            .map_or_else(|| CString::new(words.to_lowercase()).unwrap_or_default(), Into::into)
    };
    ERROR_NAMES.iter().map(describe).collect()
});

fn answer(
    status: CUresult,
    text: Out<*const c_char>,
    at: fn(usize) -> &'static CStr,
) -> Result<()> {
    refusal::asked_about(status, || true);
    let index = ERROR_NAMES.iter().position(|&(known, _)| known == status);
    text.set(index.map_or(std::ptr::null(), |index| at(index).as_ptr()))?;
    index.map(drop).ok_or(Status::InvalidValue.into())
}

entry_points! {
    fn cuGetErrorName(status: CUresult, name: Out<*const c_char>) {
        answer(status, name, |index| ERROR_NAMES[index].1)
    }

    fn cuGetErrorString(status: CUresult, description: Out<*const c_char>) {
        answer(status, description, |index| &DESCRIPTIONS[index])
    }
}
