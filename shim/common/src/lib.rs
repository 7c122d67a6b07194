//! What the libraries beside libcuda share. Each links a copy of its own, with its own statics.

pub mod entry;
pub mod exports;
pub mod release;
mod statuses;
pub mod trace;

pub use anywarp_core::driver;

use std::ffi::CStr;

/// An out-parameter, which may be null and need not be initialised.
pub type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

/// An identifier as a C string.
#[macro_export]
macro_rules! c_name {
    ($name:ident) => {
        const { $crate::c_string(concat!(stringify!($name), "\0")) }
    };
}

pub const fn c_string(text: &str) -> &CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("a name ends with its only NUL"),
    }
}
