//! Adds a variable to the environment of a process whose other threads may be reading it.
//!
//! `setenv` can free the array that another thread's `getenv` is walking. So a longer copy takes
//! the array's place, and the old one stays. The C library copies an array that is not its own
//! before it grows it.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicPtr, Ordering};

unsafe extern "C" {
    static environ: AtomicPtr<*mut c_char>;
}

pub fn add(name: &str, value: &OsStr) {
    let entry = [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat().leak().as_mut_ptr();
    let longer = |old: *mut *mut c_char| {
        // SAFETY: the environment is null, or an array that ends with null.
        let at = |index| (!old.is_null()).then(|| unsafe { *old.add(index) });
        let entries = (0..).map_while(at).take_while(|it| !it.is_null());
        Some(
            Vec::from_iter(entries.chain([entry.cast(), std::ptr::null_mut()])).leak().as_mut_ptr(),
        )
    };
    // SAFETY: an atomic pointer is laid out as a plain one.
    let _ = unsafe { &environ }.fetch_update(Ordering::Release, Ordering::Acquire, longer);
}
