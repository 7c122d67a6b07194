//! Runs the target that `ANYWARP_FUZZ_TARGET` names.

#![no_main]

use anywarp_fuzz::TARGETS;
use std::sync::LazyLock;

static RUN: LazyLock<fn(&[u8]) -> bool> = LazyLock::new(|| {
    let name = std::env::var("ANYWARP_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("use `cargo xtask fuzz`").run
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    (*RUN)(bytes);
});
