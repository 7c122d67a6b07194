//! The commands that run the test suites: `test` and `matrix`.

use crate::{
    dist::{self, Dist},
    gpusim,
    process::{Run, cargo, target_folder, workspace},
    setup::{collective, convolution, cupti, debian, onemkl, packages, system},
    toolchain::Toolchain,
};
use anyhow::{Context, Result};
use anywarp_harness::Device;
use std::{env, ffi::OsString, path::PathBuf, process::Command, thread};

type Settings = Vec<(&'static str, PathBuf)>;

pub fn test(arguments: &[OsString]) -> Result<()> {
    let (mut device, mut quick, mut filters) = (None, false, Vec::new());
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.to_str() {
            Some("--quick") => quick = true,
            Some("--device") => device = Some(own_gpu(arguments.next())?),
            _ => filters.push(argument),
        }
    }
    // A quick or filtered run is a step in someone's work, so the lints wait for the full one.
    let (dist, settings) = prepare(!quick && filters.is_empty())?;
    if let Some(device) = device {
        let probe = dist.run_on(device).arg("true").run();
        probe.with_context(|| format!("cannot test with `--device {device}` on this machine"))?;
    }
    cargo(&["test", "--release", "--workspace", "--no-fail-fast", "--", "--include-ignored"])?
        .args(filters)
        .envs(settings)
        .env("ANYWARP_VERIFY", "1")
        .envs(device.map(|device| ("ANYWARP_TEST_DEVICE", device)))
        .envs(quick.then_some(("ANYWARP_TEST_QUICK", "1")))
        .run()
}

fn own_gpu(name: Option<&OsString>) -> Result<&'static str> {
    let own = Device::all().filter(|device| device.is_gpu() && !device.is_simulated());
    let names = Vec::from_iter(own.map(|device| device.name));
    let found = names.iter().find(|known| name.is_some_and(|name| name == *known));
    found.copied().with_context(|| format!("--device takes only `{}`", names.join("` or `")))
}

pub fn matrix(options: &[OsString]) -> Result<()> {
    let ((dist, settings), target) = (prepare(false)?, target_folder()?);
    let mut command = Command::new(target.join("release/anywarp-matrix"));
    for (flag, path) in [
        ("--dist", dist.root),
        ("--apps", target.join("release/anywarp-apps")),
        ("--installer", env::current_exe()?),
        ("--output", target.join("matrix")),
        ("--docs", workspace().join("docs")),
    ] {
        command.arg(flag).arg(path);
    }
    command
        .current_dir(workspace())
        .env("CARGO_TARGET_DIR", target)
        .envs(settings)
        .args(options)
        .run()
}

/// Downloads what the tests need while it builds them.
fn prepare(lints: bool) -> Result<(Dist, Settings)> {
    system::build_tools()?;
    // These go into LLVM's folder, and a change there after the build would repeat it.
    system::amd_tools()?;
    let installing = thread::spawn(install);
    if lints {
        lint()?;
    }
    // Selecting the tests here settles the dependencies' features, so nothing is built twice.
    let selection = ["--workspace", "--lib", "--bins", "--tests"];
    let dist = dist::build_with(Toolchain::system()?, &selection)?;
    let mut settings = installing.join().expect("its panic has been reported")?;
    settings.extend([
        ("ANYWARP_TEST_ONEMKL", dist.add_onemkl_bridges()?.join("lib")),
        ("ANYWARP_TEST_DIST", dist.root.clone()),
        ("ANYWARP_TEST_OPENCL_MOCK", target_folder()?.join("release/libanywarp_opencl_mock.so")),
        ("ANYWARP_TEST_GPUSIM", gpusim::lay_out()?),
    ]);
    Ok((dist, settings))
}

fn install() -> Result<Settings> {
    // The steps after the build ask for these, and for ROCm 7.
    onemkl::prefix()?;
    packages::hip_runtime()?;
    let mut settings = vec![
        ("ANYWARP_TEST_CUDA11", crate::setup::cuda_11::libraries()?),
        ("ANYWARP_TEST_CUDA12", packages::cuda_12()?),
        ("ANYWARP_TEST_CUDA13", packages::cuda_13()?),
        ("ANYWARP_TEST_CUFFT12", packages::cufft_12()?),
        ("ANYWARP_TEST_CUFFT13", packages::cufft_13()?),
        ("ANYWARP_TEST_CUDNN", packages::cudnn()?),
        ("ANYWARP_TEST_NCCL", collective::nccl()?),
        ("ANYWARP_TEST_ONECCL", collective::oneccl()?),
        ("ANYWARP_TEST_CUPTI12", cupti::cuda_12()?),
        ("ANYWARP_TEST_CUPTI13", cupti::cuda_13()?),
        ("ANYWARP_TEST_NVML", packages::nvml()?),
        ("ANYWARP_TEST_JIT12", packages::run_time_compilers("12.9.86")?),
        ("ANYWARP_TEST_JIT13", packages::run_time_compilers("13.0.88")?),
        ("ANYWARP_TEST_ONEDNN", convolution::onednn()?.join("lib")),
        ("ANYWARP_TEST_ONEDNN_THREADPOOL", convolution::onednn_threadpool()?.join("lib")),
        ("ANYWARP_TEST_ONEDNN_GPU", convolution::onednn_gpu()?),
        ("ANYWARP_TEST_OPENBLAS", packages::openblas()?),
        ("ANYWARP_TEST_INTEL_OPENCL", packages::intel_opencl()?),
    ];
    // Elsewhere than on Debian, the tests that need them are skipped.
    if debian::is_known() {
        debian::rocm_7()?;
        settings.push(("ANYWARP_TEST_RCCL_HEADERS", collective::rccl_headers()?));
        settings.push(("ANYWARP_TEST_ROCBLAS_HEADERS", debian::rocblas_headers()?));
        settings.push(("ANYWARP_TEST_ROCFFT_HEADERS", debian::rocfft_headers()?));
        settings.push(("ANYWARP_TEST_HIPBLASLT", debian::hipblaslt()?.join("lib")));
        settings.push(("ANYWARP_TEST_MIOPEN", convolution::miopen()?));
        settings.push(("ANYWARP_TEST_OCLOC", debian::ocloc()?));
    }
    Ok(settings)
}

fn lint() -> Result<()> {
    cargo(&["fmt", "--all", "--check"])?.run().context("formatting differs: run `cargo fmt`")?;
    for lint in [&["check"][..], &["format", "--check"]] {
        Command::new(packages::ruff()?).current_dir(workspace()).args(lint).run()?;
    }
    Command::new(packages::mypy()?).current_dir(workspace()).run()?;
    cargo(&["clippy", "--release", "--workspace", "--all-targets", "--", "-D", "warnings"])?.run()
}
