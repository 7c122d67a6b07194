//! The child process in which a job runs on a device.

use super::driver;
use crate::job::{Job, Outcome, StepResult};
use anyhow::{Context, Result, ensure};
use anywarp_harness::process::{self, Output};
use anywarp_harness::store::Store;
use anywarp_harness::{Device, Skipped, setting};
use anywarp_ocloc::Ocloc;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, time::Duration};

/// Makes the test program serve one job. The library and the job's folder follow.
pub const SERVE_FLAG: &str = "--serve-job";

/// Only there to end a hang.
const TIME_LIMIT: Duration = Duration::from_secs(120);

fn library(device: Device) -> Result<PathBuf> {
    if device == Device::SYSTEM {
        return Ok("libcuda.so.1".into());
    }
    Ok(setting("ANYWARP_TEST_DIST")?.join("lib/libcuda.so.1"))
}

/// Left to itself, a kernel that is launched once would only run in its quick form.
pub fn run(device: Device, job: &Job) -> Result<Outcome> {
    run_in_tier(device, &env::var("ANYWARP_TIER").unwrap_or("optimised".into()), job)
}

/// With this value of `ANYWARP_TIER`.
pub fn run_in_tier(device: Device, tier: &str, job: &Job) -> Result<Outcome> {
    let mut command = device.command(env::current_exe()?)?;
    command.env("ANYWARP_TIER", tier);
    Ok(run_as(device, command, job)?.0)
}

/// On the CPU in the unrolled form, and if `extended` with VNNI and VBMI where the machine has them.
pub fn run_unrolled(device: Device, extended: bool, job: &Job) -> Result<Outcome> {
    let mut command = device.command(env::current_exe()?)?;
    command.env("ANYWARP_TIER", "unrolled").env("ANYWARP_LOG", "info");
    if let Some(level) = device.name.strip_prefix("cpu-").filter(|_| extended) {
        command.env("ANYWARP_CPU_ISA", format!("{level}+vnni+vbmi"));
    }
    let outcome = run_as(device, command, job)?.0;
    ensure!(outcome.log.contains(" unrolled for "), "it was not unrolled\n{}", outcome.log);
    Ok(outcome)
}

/// On the CPU, with the first launch's sizes built in.
pub fn run_sized(device: Device, job: &Job) -> Result<Outcome> {
    let mut command = device.command(env::current_exe()?)?;
    command.env("ANYWARP_TIER", "sized").env("ANYWARP_LOG", "info");
    let outcome = run_as(device, command, job)?.0;
    ensure!(outcome.log.contains(" sized block "), "it was not sized\n{}", outcome.log);
    Ok(outcome)
}

/// On the mock of Intel's GPU driver, with its model of a matrix unit of so many columns.
/// A kernel that yields does not use the unit, and a random program `may_yield`.
pub fn run_on_dpas(columns: u32, may_yield: bool, job: &Job) -> Result<Outcome> {
    let folder = tempfile::tempdir()?;
    let driver = folder.path().join("libigdrcl.so");
    symlink(setting("ANYWARP_TEST_OPENCL_MOCK")?, &driver)?;
    let mut command = Device::INTEL_CPU.command("env")?;
    command.arg(format!("OCL_ICD_FILENAMES={}", driver.display())).arg("ANYWARP_INTEL_TYPE=");
    command.env("MOCK_OPENCL_GPUS", "bmg").env("MOCK_OPENCL_DPAS", columns.to_string());
    command.arg(env::current_exe()?);
    let (outcome, on_dpas) = run_as(Device::INTEL_CPU, command, job)?;
    ensure!(!outcome.log.contains("slower arithmetic"), "{}", outcome.log);
    // The first is the one with which the device checks its unit.
    ensure!(on_dpas > 1 || !may_yield, Skipped("its kernel does not use DPAS".into()));
    ensure!(on_dpas > 1, "no kernel ran on DPAS\n{}", outcome.log);
    Ok(outcome)
}

/// Also tells how many kernels used DPAS.
fn run_as(device: Device, mut command: Command, job: &Job) -> Result<(Outcome, usize)> {
    let (folder, mut on_dpas) = (tempfile::tempdir()?, 0);
    let (path, cache) = (|name| folder.path().join(name), Store::shared()?.kernel_cache()?);
    fs::write(path("job"), postcard::to_stdvec(job)?)?;
    let capability = job.target().context("no `.target`")?;
    command
        .args([SERVE_FLAG.as_ref(), &*library(device)?, folder.path()])
        .env("ANYWARP_CC", format!("{}.{}", capability / 10, capability % 10))
        .env("ANYWARP_CACHE_DIR", cache.path());
    let stage = || format!("in {}", fs::read_to_string(path("progress")).unwrap_or_default());
    let Output { status, stdout, stderr } =
        process::output(&mut command, TIME_LIMIT).with_context(stage)?;
    ensure!(status.success(), "{status} {}\n{stderr}", stage());
    let results: Vec<StepResult> = postcard::from_bytes(&fs::read(path("results"))?)?;
    if let (true, Ok(ocloc)) = (device.is_intel(), Ocloc::for_tests()) {
        let kernels = ocloc.compile_launched(cache.path())?;
        ensure!(
            !kernels.is_empty() || results.iter().any(Result::is_err),
            "ocloc was given no kernel"
        );
        on_dpas = kernels.iter().filter(|image| image.dpas.is_some()).count();
    }
    Ok((Outcome { results, printed: stdout, log: stderr }, on_dpas))
}

/// The child's side of [`run`].
pub fn serve(library: &Path, folder: &Path) -> Result<()> {
    let job = postcard::from_bytes(&fs::read(folder.join("job"))?)?;
    let note_progress = |stage: &str| fs::write(folder.join("progress"), stage);
    let results = driver::run(library, &job, note_progress)?;
    fs::write(folder.join("results"), postcard::to_stdvec(&results)?).context("cannot report")
}
