//! The child process in which a job runs on a device.

use super::driver;
use crate::job::{Job, Outcome, StepResult};
use anyhow::{Context, Result, ensure};
use anywarp_harness::process::{self, Output};
use anywarp_harness::store::Store;
use anywarp_harness::{Device, setting};
use anywarp_ocloc::Ocloc;
use std::path::{Path, PathBuf};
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

pub fn run(device: Device, job: &Job) -> Result<Outcome> {
    let (mut command, folder) = (device.command(env::current_exe()?)?, tempfile::tempdir()?);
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
        ensure!(kernels > 0 || results.iter().any(Result::is_err), "ocloc was given no kernel");
    }
    Ok(Outcome { results, printed: stdout, log: stderr })
}

/// The child's side of [`run`].
pub fn serve(library: &Path, folder: &Path) -> Result<()> {
    let job = postcard::from_bytes(&fs::read(folder.join("job"))?)?;
    let note_progress = |stage: &str| fs::write(folder.join("progress"), stage);
    let results = driver::run(library, &job, note_progress)?;
    fs::write(folder.join("results"), postcard::to_stdvec(&results)?).context("cannot report")
}
