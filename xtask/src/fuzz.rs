//! `cargo xtask fuzz`.

use crate::{
    process::{Run, cargo, target_folder, workspace},
    setup,
};
use anyhow::{Context, Result, ensure};
use std::{ffi::OsStr, fs, process::Command};

const TARGETS: [&str; 4] = ["ptx", "fatbin", "cubin", "cache"];

pub fn run(target: &OsStr, minutes: &OsStr) -> Result<()> {
    let target = target.to_string_lossy();
    ensure!(
        TARGETS.contains(&&*target),
        "there is no target `{target}`; there are {}",
        TARGETS.join(", ")
    );
    let minutes: u32 = minutes.to_string_lossy().parse().context("the minutes are not a number")?;
    let folder = target_folder()?.join("fuzz");
    fs::create_dir_all(&folder)?;
    cargo(&["run", "--release", "-p", "anywarp-fuzz", "--"])?.arg(&folder).run_aside()?;
    // The readers have no `unsafe`, and a sanitiser would need a nightly compiler.
    Command::new(setup::cargo_fuzz()?)
        .current_dir(workspace())
        .args(["run", "--sanitizer=none", "--fuzz-dir=tests/fuzz/libfuzzer", "--target-dir"])
        .arg(folder.join("build"))
        .arg("fuzzer")
        .arg(folder.join(&*target))
        .args(["--", "-timeout=10", "-max_len=4096", "-print_final_stats=1"])
        .arg(format!("-max_total_time={}", 60 * minutes))
        .arg(format!("-artifact_prefix={}/{target}-", folder.display()))
        .env("ANYWARP_FUZZ_TARGET", &*target)
        .run()
}
