//! cuFFT on each device's provider and on anywarp's kernels. The programs check the results, and this
//! checks what computed them.

use crate::build::{CUDA_12, CUDA_13, Recipe, Toolkit};
use crate::programs::{passes, trials_of};
use crate::{Skipped, onemkl, rocm, run, setting, trial};
use anyhow::{Result, ensure};
use anywarp_harness::Device;
use anywarp_harness::rocm::{ROCM_6, ROCM_7, SETTING};
use anywarp_harness::suite::Trial;
use std::{fs, process::Command};
use tempfile::TempDir;

/// It compiles each kernel as it runs, so these are few.
const ON_REAL_ROCFFT: [&str; 4] = [
    "one_of_each",
    "a_spectrum_need_not_be_hermitian",
    "a_plan_runs_in_its_streams_order",
    "a_first_transform_can_be_captured",
];

/// How rocFFT is called does not depend on the GPU.
const AMD_GPU: Device = Device::simulated_amd("gfx1100");

const FALLBACK: &str = "using anywarp's own, slower FFT kernels";

pub fn package(toolkit: Toolkit) -> &'static str {
    if toolkit == CUDA_12 { "ANYWARP_TEST_CUFFT12" } else { "ANYWARP_TEST_CUFFT13" }
}

pub fn recipe(toolkit: Toolkit, name: &str) -> Recipe {
    let recipe = Recipe::new(toolkit, name).compile(&["-O1", "-std=c++20"]).link(&["-lcufft"]);
    Recipe { package: Some(package(toolkit)), ..recipe }
}

fn transforms() -> Recipe {
    recipe(CUDA_12, "transforms.cpp")
}

pub fn trials() -> Vec<Trial> {
    let sizes = recipe(CUDA_13, "transform_sizes.cpp");
    let plainly = |it: &Recipe, case: &str| passes(&mut run::command(&it.build()?)?, case);
    let mut groups = vec![
        trials_of("fft::api", &recipe(CUDA_12, "cufft_api.cpp"), plainly),
        trials_of("fft::api_13", &recipe(CUDA_13, "cufft_api.cpp"), plainly),
        trials_of("fft::transforms", &transforms(), plainly),
        trials_of("fft::sizes", &sizes, plainly),
        trials_of("fft::sizes_ptx", &sizes, |it, case| on_kernels(Device::primary(), it, case)),
    ];
    groups.push(vec![trial("fft::nvidias_own_is_named", nvidias_own_is_named)]);
    for device in Device::each() {
        let group = format!("{}fft::ptx", run::prefix(device));
        groups.push(trials_of(&group, &transforms(), move |it, case| on_kernels(device, it, case)));
        if device.is_intel() {
            let group = format!("{device}::fft::onemkl");
            groups.push(trials_of(&group, &transforms(), move |it, case| {
                on_onemkl(device, it, case)
            }));
        } else if device == Device::AMD {
            groups.push(trials_of("amd::fft::rocfft", &transforms(), on_own_rocfft));
        } else if device == AMD_GPU {
            groups.push(trials_of("rocfft", &transforms(), on_double));
            groups.push(vec![trial("rocfft::the_kernels_take_over_and_say_why", falls_back)]);
            let real =
                |case| trial(format!("{device}::real_rocfft::{case}"), move || real_rocfft(case));
            groups.push(ON_REAL_ROCFFT.map(real).into());
        }
    }
    groups.into_iter().flatten().collect()
}

fn command(device: Device, program: &Recipe, provider: &str) -> Result<Command> {
    run::dist()?;
    let mut command = run::command_on(device, &program.build()?)?;
    command.env(format!("ANYWARP_{}_FFT", device.kind().to_uppercase()), provider);
    Ok(command)
}

/// Linked statically it asks the same of the driver, from the program's own file.
fn nvidias_own_is_named() -> Result<()> {
    let (dist, scratch) = (run::dist()?, run::scratch_folder()?);
    let folder = setting(package(CUDA_12))?.join("lib");
    let renamed = scratch.path().join("libapplication.so");
    std::os::unix::fs::symlink(folder.join("libcufft.so.11"), &renamed)?;
    for (cufft, cause) in
        [(folder.join("libcufft.so.11"), "preload anywarp's"), (renamed, "linked statically")]
    {
        let mut command = Command::new(transforms().build()?);
        command.env("LD_PRELOAD", std::env::join_paths([dist.join("lib/libcuda.so.1"), cufft])?);
        let run::Output { code, stderr, .. } = run::output(command.arg("one_of_each"))?;
        let is_named =
            stderr.lines().count() == 1 && stderr.contains("cuFFT") && stderr.contains(cause);
        ensure!(code != Some(0) && is_named, "expected one line with `{cause}`:\n{stderr}");
    }
    Ok(())
}

fn on_kernels(device: Device, program: &Recipe, case: &str) -> Result<()> {
    let log =
        run::succeed(command(device, program, "ptx")?.arg(case).env("ANYWARP_LOG", "info"))?.stderr;
    ensure!(log.contains("kernel anywarp_fft_radix_"), "the log is:\n{log}");
    Ok(())
}

fn on_onemkl(gpu: Device, program: &Recipe, case: &str) -> Result<()> {
    let mut command = command(gpu, program, "auto")?;
    command.arg(case).env("LD_LIBRARY_PATH", onemkl::library_path(gpu)?).env("MKL_VERBOSE", "1");
    let run::Output { stdout, stderr, .. } = run::succeed(&mut command)?;
    let may_lack = |line: &str| !gpu.is_simulated() && line.contains("f64 on this GPU");
    ensure!(stderr.lines().all(may_lack), "the log is:\n{stderr}");
    ensure!(stdout.contains("MKL_VERBOSE FFT"), "oneMKL was not used:\n{stdout}");
    Ok(())
}

fn on_own_rocfft(program: &Recipe, case: &str) -> Result<()> {
    let log = run::succeed(command(Device::AMD, program, "auto")?.arg(case))?.stderr;
    ensure!(!log.contains("librocfft.so.0"), Skipped("this machine has no rocFFT".into()));
    ensure!(log.is_empty(), "the log is:\n{log}");
    Ok(())
}

/// Under the release of ROCm that has none of its own.
fn without_rocfft(program: &Recipe) -> Result<Command> {
    let mut command = command(AMD_GPU, program, "auto")?;
    command.env(SETTING, ROCM_6);
    Ok(command)
}

/// A library folder with the double.
fn installation() -> Result<TempDir> {
    let headers = format!("-I{}", setting("ANYWARP_TEST_ROCFFT_HEADERS")?.display());
    let double = Recipe::new(CUDA_12, "rocfft_double.cpp")
        .compile(&["-O1", "-Xcompiler=-fPIC", headers.leak()])
        .link(&["--shared", "--cudart=none"]);
    let folder = run::scratch_folder()?;
    fs::copy(double.build()?, folder.path().join("librocfft.so.0"))?;
    Ok(folder)
}

fn on_double(program: &Recipe, case: &str) -> Result<()> {
    let waits = "the double waits for the stream, and this test holds it; `real_rocfft` runs it";
    ensure!(case != "a_plan_runs_in_its_streams_order", Skipped(waits.into()));
    let (rocm, mut command) = (installation()?, without_rocfft(program)?);
    let stdout = run::succeed_quietly(command.arg(case).env("LD_LIBRARY_PATH", rocm.path()))?;
    // Forward, inverse, from real and to real.
    let forms = match case {
        "precisions" => {
            &["f32 F apart", "f64 F in place", "f64 I apart", "f64 R in place", "f64 C apart"][..]
        }
        _ => &["rocFFT ran"],
    };
    ensure!(forms.iter().all(|form| stdout.contains(form)), "not all of {forms:?} ran:\n{stdout}");
    Ok(())
}

fn falls_back() -> Result<()> {
    let said_once = |command: &mut Command, cause: &str| {
        let log = run::succeed(command)?.stderr;
        let once = log.lines().count() == 1 && log.contains(cause) && log.contains(FALLBACK);
        ensure!(once, "expected one line about {cause}, but the log is:\n{log}");
        Ok(())
    };
    let (rocm, mut command) = (installation()?, without_rocfft(&transforms())?);
    command.arg("one_of_each").env("ROCFFT_DOUBLE_CANNOT_PLAN", "1");
    said_once(command.env("LD_LIBRARY_PATH", rocm.path()), "rocFFT cannot plan")?;

    fs::write(rocm.path().join("librocfft.so.0"), "")?;
    said_once(&mut command, "rocFFT cannot be loaded")?;

    let output = run::output(command.env("ANYWARP_AMD_FFT", "/no/such/librocfft.so"))?;
    let refused = output.code != Some(0) && output.stderr.contains("/no/such/librocfft.so");
    ensure!(refused, "a library that was asked for by name is not missed:\n{}", output.stderr);
    Ok(())
}

fn real_rocfft(case: &str) -> Result<()> {
    let scratch = run::scratch_folder()?;
    let trace = scratch.path().join("trace");
    let mut command = rocm::command(AMD_GPU, ROCM_7, &transforms())?;
    // Its idle threads read past the LDS that they asked for, which hardware allows.
    command.env("ANYWARP_GPUSIM_WHOLE_LDS", "1").env("ANYWARP_GPUSIM_TRACE", &trace);
    // Its helper program needs a newer C library.
    command.env("ROCFFT_RTC_PROCESS", "0");
    command.env("ROCFFT_RTC_CACHE_PATH", scratch.path().join("kernels.db"));
    passes(command.env_remove("ANYWARP_AMD_FFT"), case)?;
    let kernels = fs::read_to_string(trace)?;
    ensure!(kernels.contains("fft_rtc_"), "no kernel of rocFFT ran:\n{kernels}");
    Ok(())
}
