//! The releases of ROCm that a simulated GPU can run under.

use crate::{Skipped, setting};
use anyhow::{Result, ensure};
use std::path::PathBuf;

/// The variable that tells `simulate` which.
pub const SETTING: &str = "ANYWARP_GPUSIM_ROCM";

/// The default.
pub const ROCM_6: &str = "6.3";
/// It also has rocBLAS and rocFFT.
pub const ROCM_7: &str = "7.2";

/// The release's `ROCM_PATH`. Without it the test is skipped.
pub fn folder(release: &str) -> Result<PathBuf> {
    let folder = setting("ANYWARP_TEST_GPUSIM")?.with_file_name(format!("rocm-{release}"));
    ensure!(folder.exists(), Skipped(format!("ROCm {release} is installed only on Debian")));
    Ok(folder)
}

/// Debian builds ROCr with its assertions, so at exit it counts the signals of streams that are left.
pub fn without_count_of_signals(stderr: &str) -> String {
    let is_count =
        |line: &&str| line.starts_with("Warning: Resource leak detected by SharedSignal");
    stderr.split_inclusive('\n').filter(|line| !is_count(line)).collect()
}
