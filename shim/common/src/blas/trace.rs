//! Describes each call for `anywarp run --trace`.

use crate::driver;
use anywarp_abi::cublas::Status;
use std::ffi::{CStr, CString};
use std::sync::LazyLock;
use std::time::Instant;

pub struct Call {
    arguments: String,
    start: Instant,
}

impl Call {
    /// `None` unless calls are traced.
    pub fn begin(arguments: impl FnOnce() -> Vec<String>) -> Option<Self> {
        static IS_ON: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("ANYWARP_TRACE").is_some());
        IS_ON.then(|| Self { arguments: arguments().join(", "), start: Instant::now() })
    }

    pub fn end(self, function: &CStr, status: Status) {
        let nanoseconds = self.start.elapsed().as_nanos() as u64;
        if let (Some(driver), Ok(arguments)) = (driver::find(), CString::new(self.arguments)) {
            let result = status.describe().map_or(c"an unknown status", |[name, _]| name);
            // SAFETY: all three are C strings.
            unsafe {
                (driver.table.trace)(
                    function.as_ptr(),
                    arguments.as_ptr(),
                    result.as_ptr(),
                    nanoseconds,
                )
            };
        }
    }
}
