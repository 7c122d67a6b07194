//! Calls into the HIP runtime.

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
mod generated;

pub use crate::gpu::Handle;
pub use generated::*;

use super::faults::{self, Call};
use super::leaks::Excuse;
use crate::{Error, Fault, Result};
use std::ffi::{CStr, c_int};

/// Calls a function of HIP with `gpu` as the thread's current device, and checks its status.
/// It needs an `unsafe` block, as the function does.
macro_rules! hip {
    ($gpu:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $gpu.enter().and_then(|current| {
            current.api.check(stringify!($function), current.api.$function($($argument),*))
        })
    };
}
pub(super) use hip;

/// Keeps a device current. The program may use HIP too, so its own choice comes back on drop.
pub struct Current {
    pub api: &'static Api,
    previous: Option<c_int>,
    _excuse: Excuse,
    _call: Call,
}

impl Api {
    pub fn enter(&'static self, device: c_int) -> Result<Current> {
        crate::gpu::halt::check_not_exiting()?;
        let (mut previous, _call, _excuse) = (0, Call::begin()?, Excuse::begin());
        // SAFETY: these calls only read and write the thread's current device.
        unsafe {
            self.check("hipGetDevice", self.hipGetDevice(&mut previous))?;
            if previous != device {
                self.check("hipSetDevice", self.hipSetDevice(device))?;
            }
        }
        let previous = (previous != device).then_some(previous);
        Ok(Current { api: self, previous, _excuse, _call })
    }

    pub fn major_version(&self) -> u32 {
        let mut version: c_int = 0;
        // SAFETY: the call writes one number.
        unsafe { self.hipRuntimeGetVersion(&mut version) };
        version as u32 / 10_000_000
    }

    pub fn check(&self, function: &str, status: hipError_t) -> Result<()> {
        if status == hipSuccess {
            return Ok(());
        }
        if status == hipErrorIllegalAddress {
            return Err(faults::lose(Fault::IllegalAddress(None)));
        }
        // SAFETY: any status has a name, which is static. The error is ours, so it is cleared.
        let name = unsafe {
            self.hipGetLastError();
            CStr::from_ptr(self.hipGetErrorName(status))
        };
        let message = format!("{function} failed with {}", name.to_string_lossy());
        Err(match status == hipErrorOutOfMemory {
            true => Error::OutOfMemory(message),
            false => Error::Failed(message),
        })
    }

    /// Whether a query says that the work is done.
    pub fn ready(&self, function: &str, status: hipError_t) -> Result<bool> {
        if status == hipErrorNotReady {
            return Ok(false);
        }
        self.check(function, status).map(|()| true)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: this only writes the thread's current device.
            unsafe { self.api.hipSetDevice(previous) };
        }
    }
}
