//! Runs a built program, on anywarp or on the machine's own driver.

use crate::{Skipped, coverage, setting};
use anyhow::{Result, ensure};
use anywarp_harness::store::Store;
use anywarp_harness::{Device, process};
use anywarp_ocloc::Ocloc;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

/// Only a hang takes this long.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// As in `programs/check.h`.
const EXIT_SKIPPED: i32 = 77;

pub fn on_system_driver() -> bool {
    Device::primary() == Device::SYSTEM
}

/// For tests of anywarp itself rather than of CUDA's behaviour.
pub fn dist() -> Result<PathBuf> {
    ensure!(!on_system_driver(), Skipped("this tests anywarp's own files and settings".into()));
    setting("ANYWARP_TEST_DIST")
}

pub fn scratch_folder() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

/// What the names of a device's tests start with.
pub fn prefix(device: Device) -> String {
    if device == Device::primary() { String::new() } else { format!("{device}::") }
}

/// A command for the program on the primary device.
pub fn command(program: &Path) -> Result<Command> {
    command_on(Device::primary(), program)
}

pub fn command_on(device: Device, program: &Path) -> Result<Command> {
    if device == Device::SYSTEM {
        return Ok(Command::new(program));
    }
    let mut command = anywarp(device)?;
    command.args(["run", "--"]).arg(program);
    Ok(command)
}

/// The `anywarp` command on the device, waiting for its arguments.
pub fn anywarp(device: Device) -> Result<Command> {
    let mut command = device.command(dist()?.join("bin/anywarp"))?;
    // Results must not depend on whether the machine has a vendor's library, which has its own tests.
    command.env("ANYWARP_AMD_BLAS", "ptx").env("ANYWARP_INTEL_BLAS", "ptx");
    command.env("ANYWARP_AMD_DNN", "ptx").env("ANYWARP_INTEL_DNN", "ptx");
    command.env("ANYWARP_CPU_DNN", "builtin");
    Ok(command)
}

pub fn launched(dist: &Path, program: &Path) -> Command {
    let mut command = Command::new(dist.join("bin/anywarp"));
    command.args(["run", "--"]).arg(program);
    command
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Unless the command says otherwise, it gets the CPU with optimised code, an empty cache and the default log level.
/// What SPIR-V it leaves in that cache must compile for Intel's GPUs.
pub fn output(command: &mut Command) -> Result<Output> {
    let cache = Store::shared()?.kernel_cache()?;
    for (name, value) in [
        ("ANYWARP_DEVICE", "cpu".as_ref()),
        ("ANYWARP_CACHE_DIR", cache.path().as_os_str()),
        ("ANYWARP_TIER", "optimised".as_ref()),
        ("ANYWARP_LOG", "error".as_ref()),
    ] {
        if command.get_envs().all(|(set, _)| set != name) {
            command.env(name, value);
        }
    }
    let device = command.get_envs().find(|(name, _)| *name == "ANYWARP_DEVICE");
    let calls = coverage::call_log(device.and_then(|it| it.1).unwrap_or("auto".as_ref()))?;
    command.env("ANYWARP_CALL_LOG", calls);
    let process::Output { status, stdout, stderr } = process::output(command, TIME_LIMIT)?;
    ensure!(status.code().is_some(), "{command:?} ended with {status}\n{stdout}{stderr}");
    if let Ok(ocloc) = Ocloc::for_tests() {
        ocloc.compile_launched(cache.path())?;
    }
    Ok(Output { code: status.code(), stdout, stderr })
}

pub fn succeed(command: &mut Command) -> Result<Output> {
    let output = output(command)?;
    let Output { code, stdout, stderr } = &output;
    let skips: Vec<_> = stdout.lines().filter_map(|line| line.strip_prefix("skipped: ")).collect();
    ensure!(*code != Some(EXIT_SKIPPED), Skipped(skips.join("; ")));
    ensure!(*code == Some(0), "{command:?} failed\n{stdout}{stderr}");
    if !skips.is_empty() {
        eprintln!("{stdout}");
    }
    Ok(output)
}

/// The program succeeds with nothing on standard error. Returns its standard output.
pub fn succeed_quietly(command: &mut Command) -> Result<String> {
    let Output { stdout, stderr, .. } = succeed(command)?;
    ensure!(stderr.is_empty(), "{command:?} passed, but wrote to standard error:\n{stderr}");
    Ok(stdout)
}
