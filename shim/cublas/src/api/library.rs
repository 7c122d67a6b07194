//! What the library says of itself: its version and its statuses.

use crate::missing::LEGACY_CALL_FAILED;
use anywarp_abi::cublas::Status;
use anywarp_common::entry::give;
use anywarp_common::{Out, export};
use anywarp_cublas_common::handles::Handle;
use anywarp_cublas_common::release::{Release, describe};
use std::ffi::{c_char, c_int};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

static RELEASE: LazyLock<Release> =
    LazyLock::new(|| Release::of_this_library(c"cublasCreate_v2", c"libcublas.so.13"));

export! {
    // The documentation allows a null handle here.
    fn cublasGetVersion_v2(_handle: Handle, version: Out<c_int>) {
        give(version, RELEASE.number())
    }

    fn cublasGetVersion(version: Out<c_int>) {
        give(version, RELEASE.number())
    }

    fn cublasGetProperty(property: c_int, value: Out<c_int>) {
        RELEASE.version.give_property(property, value)
    }
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetCudartVersion() -> usize {
    RELEASE.runtime
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetStatusName(status: Status) -> *const c_char {
    describe(status)[0]
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetStatusString(status: Status) -> *const c_char {
    describe(status)[1]
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetError() -> Status {
    if LEGACY_CALL_FAILED.swap(false, Relaxed) { Status::NOT_SUPPORTED } else { Status::SUCCESS }
}
