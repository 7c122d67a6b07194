//! What each kind of failure is in each library's terms.

use crate::entry::Status;
use anywarp_abi::{cublas, cufft};
use anywarp_core::Kind;
use std::ffi::CStr;

fn find(names: &[(u32, &'static CStr)], status: u32) -> Option<&'static CStr> {
    names.iter().find(|(value, _)| *value == status).map(|(_, name)| *name)
}

impl Status for cublas::Status {
    const OK: Self = Self::SUCCESS;
    const PANIC: Self = Self::INTERNAL_ERROR;

    fn of(kind: Kind) -> Self {
        match kind {
            Kind::InvalidValue | Kind::InvalidSize => Self::INVALID_VALUE,
            Kind::NotSupported => Self::NOT_SUPPORTED,
            Kind::OutOfMemory => Self::ALLOC_FAILED,
            Kind::MapFailed => Self::MAPPING_ERROR,
            Kind::NotInitialized => Self::NOT_INITIALIZED,
            Kind::Failed => Self::EXECUTION_FAILED,
        }
    }

    fn name(self) -> Option<&'static CStr> {
        find(cublas::STATUS_NAMES, self.0)
    }
}

impl Status for cufft::Status {
    const OK: Self = Self::SUCCESS;
    const PANIC: Self = Self::INTERNAL_ERROR;

    fn of(kind: Kind) -> Self {
        match kind {
            Kind::InvalidValue => Self::INVALID_VALUE,
            Kind::InvalidSize => Self::INVALID_SIZE,
            Kind::NotSupported => Self::NOT_SUPPORTED,
            Kind::OutOfMemory => Self::ALLOC_FAILED,
            Kind::NotInitialized => Self::SETUP_FAILED,
            Kind::MapFailed | Kind::Failed => Self::EXEC_FAILED,
        }
    }

    fn name(self) -> Option<&'static CStr> {
        find(cufft::STATUS_NAMES, self.0)
    }
}
