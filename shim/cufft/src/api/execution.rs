//! Running plans.

use crate::abi::*;
use crate::convert::{is_inverse, types};
use crate::{Result, handles};
use anywarp_common::{export, fail};
use anywarp_fft::Domain;
use handles::Handle;
use std::ffi::c_int;

/// `kind` is what the function's name says, if anything. A real transform has only one direction.
///
/// # Safety
/// The memory stays valid until the transform has run.
unsafe fn run(
    handle: Handle,
    kind: Option<cufftType>,
    data: [u64; 2],
    direction: c_int,
) -> Result<()> {
    handles::with_plan(handle, |plan, stream| {
        let planned @ (domain, precision) = plan.problem.types();
        if kind.map(types).transpose()?.is_some_and(|asked| asked != planned) {
            fail!(INVALID_TYPE, "plan {handle} is for another type: {domain:?} in {precision:?}");
        }
        let is_inverse = domain == Domain::Complex && is_inverse(direction)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { plan.run(stream, data, is_inverse) }?)
    })
}

macro_rules! functions {
    ($($name:ident: $kind:expr $(, $direction:ident)?;)*) => {$(export! {
        fn $name(handle: Handle, idata: u64, odata: u64, $($direction: c_int)?) {
            // SAFETY: the program vouches for its memory.
            unsafe { run(handle, $kind, [idata, odata], [$($direction,)? CUFFT_FORWARD][0]) }
        }
    })*};
}

functions! {
    cufftExecC2C: Some(CUFFT_C2C), direction;
    cufftExecZ2Z: Some(CUFFT_Z2Z), direction;
    cufftExecR2C: Some(CUFFT_R2C);
    cufftExecD2Z: Some(CUFFT_D2Z);
    cufftExecC2R: Some(CUFFT_C2R);
    cufftExecZ2D: Some(CUFFT_Z2D);
    cufftXtExec: None, direction;
}
