//! Describes each call for `anywarp run --trace`.

use crate::driver;
use crate::entry::Status;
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

    pub fn end(self, function: &str, status: impl Status) {
        let result = status.name().unwrap_or(c"an unknown status").to_string_lossy();
        let duration = self.start.elapsed();
        driver::find()
            .inspect(|it| it.services.trace(function, &self.arguments, &result, duration));
    }
}
