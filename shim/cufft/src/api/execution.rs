//! Running plans. As in NVIDIA's library, the plan decides the types, and not the function's name.

use crate::abi::*;
use crate::convert::is_inverse;
use crate::{Result, handles};
use anywarp_common::export;
use anywarp_fft::Domain;
use handles::Handle;
use std::ffi::c_int;

/// A real transform has only one direction.
///
/// # Safety
/// The memory stays valid until the transform has run.
unsafe fn run(handle: Handle, data: [u64; 2], direction: c_int) -> Result<()> {
    handles::with_plan(handle, |plan, stream| {
        let is_inverse = plan.problem.domain() == Domain::Complex && is_inverse(direction)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { plan.run(stream, data, is_inverse) }?)
    })
}

macro_rules! functions {
    ($($name:ident($($argument:ident)?) => $direction:expr;)*) => {$(export! {
        fn $name(handle: Handle, idata: u64, odata: u64, $($argument: c_int)?) {
            // SAFETY: the program vouches for its memory.
            unsafe { run(handle, [idata, odata], $direction) }
        }
    })*};
}

functions! {
    cufftExecC2C(direction) => direction;
    cufftExecZ2Z(direction) => direction;
    cufftExecR2C() => CUFFT_FORWARD;
    cufftExecD2Z() => CUFFT_FORWARD;
    cufftExecC2R() => CUFFT_INVERSE as c_int;
    cufftExecZ2D() => CUFFT_INVERSE as c_int;
    cufftXtExec(direction) => direction;
}
