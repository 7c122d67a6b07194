//! A client of CUDA's driver API, for anywarp's libraries, its `doctor` and `selftest`, its tests
//! and its benchmarks. It uses only what is public, so any libcuda will do.

mod api;
mod steps;

pub use anywarp_abi::cuda as abi;
pub use api::Api;
pub use steps::{Element, Function, Launch, Module};

use libloading::Library;
use std::ffi::OsStr;

pub struct Driver {
    pub api: Api,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{function} returned {code}")]
pub struct Error {
    pub function: &'static str,
    pub code: abi::CUresult,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Calls a function of a [`Driver`], and checks its status. It needs an `unsafe` block, as the
/// function does.
#[macro_export]
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let function = $driver.api.$function;
        match function.map_or($crate::abi::CUDA_ERROR_NOT_FOUND, |it| it($($argument),*)) {
            $crate::abi::CUDA_SUCCESS => Ok(()),
            code => Err($crate::Error { function: stringify!($function), code }),
        }
    }};
}

impl Driver {
    /// Opens a libcuda, by its name or its path.
    pub fn open(library: impl AsRef<OsStr>) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: the names are CUDA's own.
        unsafe { Self::open_twin(library, |name| name) }
    }

    /// Opens a library, such as HIP, that has the same functions under other names.
    ///
    /// # Safety
    /// Each name that `rename` gives is missing, or has the type of the function that it is for.
    pub unsafe fn open_twin(
        library: impl AsRef<OsStr>,
        rename: impl Fn(&str) -> &str,
    ) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: a driver is made to be loaded. It is never unloaded, as it owns threads.
        unsafe {
            let library = std::mem::ManuallyDrop::new(Library::new(library)?);
            Ok(Self { api: Api::find(&library, rename) })
        }
    }
}
