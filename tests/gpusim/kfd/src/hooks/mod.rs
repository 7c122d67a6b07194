//! The C functions that this library takes over. Each has the contract of the one that it replaces.

mod comgr;
mod drm;
mod files;
mod hsa;
mod memory;
mod priorities;

use crate::{Errno, fail};
use std::ffi::{CStr, c_void};

/// The function that a hook replaces, looked up once in `$library`.
macro_rules! original {
    ($library:expr, $name:ident: $signature:ty) => {{
        static FOUND: std::sync::OnceLock<$signature> = std::sync::OnceLock::new();
        *FOUND.get_or_init(|| {
            let name = concat!(stringify!($name), "\0").as_bytes();
            let name = std::ffi::CStr::from_bytes_with_nul(name).expect("a name holds no NUL");
            std::mem::transmute::<*mut std::ffi::c_void, $signature>($crate::hooks::symbol(
                $library, name,
            ))
        })
    }};
}
use original;

/// # Safety
/// `library` must be a handle that `dlsym` takes.
unsafe fn symbol(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the caller's promise.
    let address = unsafe { libc::dlsym(library, name.as_ptr()) };
    if address.is_null() {
        fail(format!("cannot find the real {}", name.to_string_lossy()));
    }
    address
}

/// Sets `errno`, and gives the value with which the function reports a failure.
fn refuse<T>(error: Errno, failure: T) -> T {
    // SAFETY: the location is this thread's own.
    unsafe { *libc::__errno_location() = error };
    failure
}
