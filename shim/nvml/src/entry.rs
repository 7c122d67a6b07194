//! The frame of every exported function. Programs probe NVML freely, so a refusal is only a status.

use anywarp_abi::nvml::Status;
use anywarp_common::Out;
use std::ffi::{CStr, c_char, c_uint};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Result<T> = std::result::Result<T, Status>;

/// Exports functions whose one body returns a [`Result`], and sees its own name as `$function`.
macro_rules! export {
    (@one $name:ident ($($argument:ident: $type:ty),* $(,)?) |$function:pat_param| $body:block) => {
        anywarp_common::check_parameters!($name($($type),*));

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> anywarp_abi::nvml::Status {
            $crate::entry::guard(anywarp_common::c_name!($name), |$function| $body)
        }
    };
    ($(fn $($name:ident)|+ ($($arguments:tt)*) |$function:pat_param| $body:block)*) => {$(
        $crate::entry::export!(@each $($name)+; ($($arguments)*) |$function| $body);
    )*};
    (@each $($name:ident)+; $arguments:tt |$function:pat_param| $body:block) => {$(
        $crate::entry::export!(@one $name $arguments |$function| $body);
    )+};
}
pub(crate) use export;

pub fn guard(function: &CStr, body: impl FnOnce(&CStr) -> Result<()>) -> Status {
    match catch_unwind(AssertUnwindSafe(|| body(function))) {
        Ok(outcome) => outcome.err().unwrap_or(Status::SUCCESS),
        Err(_) => Status::UNKNOWN,
    }
}

pub fn give<T>(out: Out<T>, value: T) -> Result<()> {
    out.ok_or(Status::INVALID_ARGUMENT)?.write(value);
    Ok(())
}

/// A program's buffer for a C string: null, or as long as the program says.
#[repr(transparent)]
pub struct TextOut(*mut u8);

impl TextOut {
    pub fn set(self, room: c_uint, text: &[u8]) -> Result<()> {
        if self.0.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        if text.len() >= room as usize {
            return Err(Status::INSUFFICIENT_SIZE);
        }
        // SAFETY: the buffer has room for the text and its NUL.
        unsafe { self.0.copy_from([text, &[0]].concat().as_ptr(), text.len() + 1) };
        Ok(())
    }
}

/// A program's C string, or null.
#[repr(transparent)]
pub struct TextIn(*const c_char);

impl TextIn {
    pub fn get(&self) -> Result<&str> {
        // SAFETY: it is a C string.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) });
        text.and_then(|text| text.to_str().ok()).ok_or(Status::INVALID_ARGUMENT)
    }
}
