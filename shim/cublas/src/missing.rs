//! The exports that are not implemented.

use anywarp_abi::cublas::Status;
use anywarp_common::stub;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether a function that returns no status has failed since the program last asked.
pub static LEGACY_CALL_FAILED: AtomicBool = AtomicBool::new(false);

/// Returned in the registers where any real or complex result is expected.
#[repr(C)]
struct Number(f64, f64);

/// A NaN as one `double` and as two `float`s.
const NAN: f64 = f64::from_bits(0x7ff8_0000_7fc0_0000);

fn failed<T>(result: T) -> T {
    LEGACY_CALL_FAILED.store(true, Relaxed);
    result
}

macro_rules! missing {
    (status $name:ident) => {
        stub!($name, Status, Status::NOT_SUPPORTED, "");
    };
    // Indices start at 1.
    (index $name:ident) => {
        missing!(legacy $name, c_int, 0);
    };
    (number $name:ident) => {
        missing!(legacy $name, Number, Number(NAN, NAN));
    };
    (legacy $name:ident, $type:ty, $result:expr) => {
        stub!(
            $name,
            $type,
            failed($result),
            ", and cannot return a status: its results are invalid"
        );
    };
}

include!(concat!(env!("OUT_DIR"), "/missing.rs"));
