//! Ignores streams' priorities, as HIP does from 7.17 on, for a program that looks its functions up.

use libc::{c_char, c_void};
use std::ffi::CStr;

/// What takes the place of `dlsym` for this name, if anything. The function with flags alone has
/// the same first arguments.
pub fn lookup(library: *mut c_void, name: &CStr) -> Option<usize> {
    unsafe extern "C" fn without_priority(library: *mut c_void, _: *const c_char) -> *mut c_void {
        // SAFETY: the caller of `dlsym` passes a handle.
        unsafe { super::symbol(library, c"hipStreamCreateWithFlags") }
    }
    let is_hooked = !library.is_null() && name == c"hipStreamCreateWithPriority";
    is_hooked.then_some(without_priority as *const () as usize)
}
