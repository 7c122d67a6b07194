//! What HIP sees of the environment while it starts.

use parking_lot::Mutex;
use std::ffi::{CString, OsString, c_char};
use std::sync::LazyLock;

/// HIP stops reading a list of devices at the first that does not exist.
pub static ALL_DEVICES: LazyLock<OsString> =
    LazyLock::new(|| (0..256).map(|index| index.to_string()).collect::<Vec<_>>().join(",").into());

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Without `HIP_VISIBLE_DEVICES`, HIP applies `CUDA_VISIBLE_DEVICES`, and our caller would apply it
/// again. While this lives, the former names every device.
///
/// `setenv` could free the array under a thread that reads it, so this swaps in a leaked copy.
pub struct AllVisible {
    original: *const *const c_char,
    copy: *const *const c_char,
}

impl AllVisible {
    pub fn new() -> Option<Self> {
        let is_set = |name| std::env::var_os(name).is_some();
        if !is_set("CUDA_VISIBLE_DEVICES") || is_set("HIP_VISIBLE_DEVICES") {
            return None;
        }
        const NAME: &[u8] = b"HIP_VISIBLE_DEVICES=";
        let setting = CString::new([NAME, ALL_DEVICES.as_encoded_bytes()].concat()).ok()?;
        // SAFETY: the environment has a variable, so it is an array of C strings that ends in null.
        unsafe {
            let original = environ;
            let entries = (0..).map(|index| *original.add(index)).take_while(|it| !it.is_null());
            let last = [setting.into_raw().cast_const(), std::ptr::null()];
            let copy = entries.chain(last).collect::<Vec<_>>().leak().as_ptr();
            environ = copy;
            // Another thread may still read it later. Here LeakSanitizer sees that it is kept.
            static KEPT: Mutex<Vec<usize>> = Mutex::new(Vec::new());
            KEPT.lock().push(copy as usize);
            Some(Self { original, copy })
        }
    }
}

impl Drop for AllVisible {
    fn drop(&mut self) {
        // SAFETY: the original array is intact unless someone has added a variable meanwhile.
        unsafe {
            if environ == self.copy {
                environ = self.original;
            } else {
                libc::unsetenv(c"HIP_VISIBLE_DEVICES".as_ptr());
            }
        }
    }
}
