//! The list of options that both compilers take.

use std::ffi::{CStr, c_char};

/// A list of options, unless it is not a valid one: NVIDIA's library then reports that.
///
/// # Safety
/// `list` is null or has `count` entries, each null or a C string.
pub unsafe fn read<'a>(count: usize, list: *const *const c_char) -> Option<Vec<&'a CStr>> {
    if list.is_null() {
        return None;
    }
    // SAFETY: the caller vouches for the list.
    let option =
        |&option: &*const c_char| (!option.is_null()).then(|| unsafe { CStr::from_ptr(option) });
    // SAFETY: as above.
    unsafe { std::slice::from_raw_parts(list, count) }.iter().map(option).collect()
}
