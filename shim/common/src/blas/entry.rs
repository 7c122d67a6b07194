//! The frame of every exported function.

use crate::{Out, driver};
use anywarp_abi::cublas::Status;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub struct Failure {
    pub status: Status,
    /// `None` if libcuda has already logged it.
    pub cause: Option<String>,
}

pub type Result<T> = std::result::Result<T, Failure>;

/// Returns a [`Failure`] with a [`Status`] and a formatted cause.
#[macro_export]
macro_rules! fail {
    ($status:ident, $($cause:tt)+) => {
        return Err($crate::blas::entry::Failure {
            status: anywarp_abi::cublas::Status::$status,
            cause: Some(format!($($cause)+)),
        })
    };
}

/// Exports a function whose body returns a [`Result`], and sees its own name as `$function`.
#[macro_export]
macro_rules! export {
    ($(
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) |$function:pat_param| $body:block
    )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> anywarp_abi::cublas::Status {
            let call = $crate::blas::trace::Call::begin(|| {
                // SAFETY: cuBLAS passes only numbers and pointers by value.
                vec![$(format!("{}={}", stringify!($argument), unsafe { anywarp_abi::trace::show(&$argument) })),*]
            });
            let status = $crate::blas::entry::guard($crate::c_name!($name), |$function| $body);
            if let Some(call) = call {
                call.end($crate::c_name!($name), status);
            }
            status
        }
    )*};
}

pub fn guard(function: &CStr, body: impl FnOnce(&CStr) -> Result<()>) -> Status {
    match catch_unwind(AssertUnwindSafe(|| body(function))) {
        Ok(Ok(())) => Status::SUCCESS,
        Ok(Err(Failure { status, cause })) => {
            cause.inspect(|cause| driver::log(function, cause));
            status
        }
        Err(_) => Status::INTERNAL_ERROR,
    }
}

pub fn give<T>(out: Out<T>, value: T) -> Result<()> {
    let Some(out) = out else { fail!(INVALID_VALUE, "the pointer for the result is null") };
    out.write(value);
    Ok(())
}
