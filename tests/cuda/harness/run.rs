//! Runs a built program, on anywarp or on the machine's own driver.

use crate::{Skipped, coverage, setting};
use anyhow::{Result, anyhow, bail, ensure};
use anywarp_contract::CpuLevel;
use anywarp_ocloc::Ocloc;
use anywarp_test_gpus::Gpu;
use std::io::{Read, Seek};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, fs::File, thread};
use tempfile::TempDir;

/// Only a hang takes this long.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// As in `programs/check.h`.
const EXIT_SKIPPED: i32 = 77;

pub fn on_system_driver() -> bool {
    env::var_os("ANYWARP_TEST_DRIVER").is_some_and(|driver| driver == "system")
}

/// For tests of anywarp itself rather than of CUDA's behaviour.
pub fn dist() -> Result<PathBuf> {
    ensure!(!on_system_driver(), Skipped("this tests anywarp's own files and settings".into()));
    setting("ANYWARP_TEST_DIST")
}

pub fn scratch_folder() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

/// A command for the program on the driver under test.
pub fn command(program: &Path) -> Result<Command> {
    Ok(if on_system_driver() { Command::new(program) } else { launched(&dist()?, program) })
}

/// A command for the program on that GPU, or else on the driver under test.
pub fn command_on(gpu: Option<Gpu>, program: &Path) -> Result<Command> {
    let plain = command(program)?;
    let Some(gpu) = gpu else { return Ok(plain) };
    let mut command =
        gpu.command(plain.get_program()).map_err(|why| anyhow!(Skipped(why.into())))?;
    // Results must not depend on whether the machine has a vendor's BLAS, which has its own tests.
    command.args(plain.get_args()).env("ANYWARP_AMD_BLAS", "ptx").env("ANYWARP_INTEL_BLAS", "ptx");
    Ok(command)
}

/// A device on which code differs: the CPU with one instruction set, or a GPU.
#[derive(Clone, Copy)]
pub enum Device {
    Cpu(CpuLevel),
    Gpu(Gpu),
    System,
}

impl Device {
    pub fn each() -> impl Iterator<Item = Self> {
        let own = match on_system_driver() {
            true => vec![Self::System],
            false => CpuLevel::ALL.map(Self::Cpu).into(),
        };
        own.into_iter().chain(Gpu::selected().into_iter().map(Self::Gpu))
    }

    pub fn name(self) -> String {
        match self {
            Self::Cpu(level) => format!("cpu-{}", level.name()),
            Self::Gpu(gpu) => gpu.name().into(),
            Self::System => "system".into(),
        }
    }

    pub fn command(self, program: &Path) -> Result<Command> {
        match self {
            Self::Cpu(level) => {
                ensure!(level <= CpuLevel::of_host(), Skipped("this machine lacks it".into()));
                let mut command = command(program)?;
                command.env("ANYWARP_CPU_ISA", level.name());
                Ok(command)
            }
            Self::Gpu(gpu) => command_on(Some(gpu), program),
            Self::System => command(program),
        }
    }
}

pub fn launched(dist: &Path, program: &Path) -> Command {
    let mut command = Command::new(dist.join("bin/anywarp"));
    command.args(["run", "--"]).arg(program);
    command
}

/// What the OpenCL driver has compiled in this run of the suite.
pub fn shared_binaries() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("opencl")
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Unless the command says otherwise, it gets the CPU, an empty cache and the default log level.
/// What SPIR-V it leaves in that cache must compile for Intel's GPUs.
pub fn output(command: &mut Command) -> Result<Output> {
    let cache = scratch_folder()?;
    // Intel's runtime is slow to compile, and many cases give it the same SPIR-V.
    let binaries = shared_binaries();
    fs::create_dir_all(&binaries)?;
    symlink(binaries, cache.path().join("opencl"))?;
    for (name, value) in [
        ("ANYWARP_DEVICE", "cpu".as_ref()),
        ("ANYWARP_CACHE_DIR", cache.path().as_os_str()),
        ("ANYWARP_LOG", "error".as_ref()),
    ] {
        if command.get_envs().all(|(set, _)| set != name) {
            command.env(name, value);
        }
    }
    let device = command.get_envs().find(|(name, _)| *name == "ANYWARP_DEVICE");
    let calls = coverage::call_log(device.and_then(|it| it.1).unwrap_or("auto".as_ref()))?;
    command.env("ANYWARP_CALL_LOG", calls);
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < TIME_LIMIT {
        thread::sleep(Duration::from_millis(5));
    }
    child.kill()?;
    let status = child.wait()?;
    let output =
        Output { code: status.code(), stdout: contents(stdout)?, stderr: contents(stderr)? };
    if output.code.is_none() {
        let how =
            if start.elapsed() < TIME_LIMIT { status.to_string() } else { "a time-out".into() };
        bail!("{command:?} ended with {how}\n{}{}", output.stdout, output.stderr);
    }
    if let Ok(ocloc) = Ocloc::for_tests() {
        ocloc.compile_launched(cache.path())?;
    }
    Ok(output)
}

fn contents(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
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
