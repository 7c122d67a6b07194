//! Names the library that asks for a table which anywarp lacks, as it then fails with no word.

use anywarp_runtime::log;
use std::ffi::CStr;
use std::sync::Once;

/// NVIDIA's cuFFT and CUPTI start by asking for this one.
const OF_CUFFT: u128 = 0x6E163FBE_B958_444D_835C_E182AFF1991E;

/// `stored_at` is where the caller keeps the id, which is among its own constants.
pub fn explain(id: u128, stored_at: *const [u8; 16]) {
    static SAID: Once = Once::new();
    log::debug(format_args!("there is no export table {id:032x}"));
    // SAFETY: the loader fills in `found`, whose name lives as long as the caller.
    let file = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if id != OF_CUFFT || libc::dladdr(stored_at.cast(), &mut found) == 0 {
            return;
        }
        CStr::from_ptr(found.dli_fname).to_string_lossy()
    };
    let cause = match file.rsplit('/').next().unwrap_or_default() {
        name if name.starts_with("libcupti") => return,
        name if name.starts_with("libcufft") => {
            "is NVIDIA's cuFFT, which cannot run on anywarp: preload anywarp's, or use `anywarp run`"
        }
        _ => {
            "has NVIDIA's cuFFT or CUPTI linked statically, which cannot run on anywarp: for cuFFT, \
             link it with -lcufft"
        }
    };
    SAID.call_once(|| log::error(format_args!("{file} {cause}")));
}
