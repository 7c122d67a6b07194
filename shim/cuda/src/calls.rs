//! `ANYWARP_CALL_LOG`: which entry points a program has used.

use anywarp_runtime::log;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Appends the symbol to the file, unless `noted` says that this process already has.
pub fn note(symbol: &str, noted: &AtomicBool) {
    if !noted.load(Relaxed) && !noted.swap(true, Relaxed) {
        append(symbol);
    }
}

#[cold]
fn append(symbol: &str) {
    static FILE: LazyLock<log::File> = LazyLock::new(|| log::File::named_by("ANYWARP_CALL_LOG"));
    FILE.append(symbol);
}
