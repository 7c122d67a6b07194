//! Lays out `target/gpusim`, from which programs run on simulated AMD GPUs. See `docs/gpusim.md`.

use crate::{
    dist::copy,
    process::{Run, cargo, target_folder, workspace},
    setup::{debian, packages, system},
};
use anyhow::Result;
use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

const KFD_MOCK: &str = "libanywarp_gpusim_kfd.so";

/// The script that takes the GPUs' names and then a program.
fn launcher() -> Result<PathBuf> {
    Ok(target_folder()?.join("gpusim/simulate"))
}

pub fn existing_or_built() -> Result<PathBuf> {
    let launcher = launcher()?;
    if launcher.exists() { Ok(launcher) } else { build() }
}

pub fn build() -> Result<PathBuf> {
    cargo(&["build", "--release", "-p", "anywarp-gpusim-kfd"])?.run_aside()?;
    lay_out()
}

/// Gives the launcher. The mock of the kernel driver must have been built.
pub fn lay_out() -> Result<PathBuf> {
    system::amd_tools()?;
    let (rocm, launcher) = (packages::hip_runtime()?, launcher()?);
    let lib = launcher.with_file_name("lib");
    fs::create_dir_all(&lib)?;
    let lock = File::open(&lib)?;
    lock.lock()?;

    link(&rocm, &launcher.with_file_name("rocm-6.3"))?;
    // Elsewhere than on Debian, the tests that need it are skipped.
    if debian::is_known() {
        link(&debian::rocm_7()?, &launcher.with_file_name("rocm-7.2"))?;
    }
    for name in ["libstdc++.so.6", "libgcc_s.so.1"] {
        link(&rocm.join("lib").join(name), &lib.join(name))?;
    }
    copy(&target_folder()?.join("release").join(KFD_MOCK), &lib.join(KFD_MOCK))?;
    copy(&workspace().join("tests/gpusim/simulate"), &launcher)?;
    Ok(launcher)
}

fn link(target: &Path, name: &Path) -> Result<()> {
    match fs::read_link(name) {
        Ok(old) if old == target => return Ok(()),
        Ok(_) => fs::remove_file(name)?,
        Err(_) => {}
    }
    Ok(symlink(target, name)?)
}
