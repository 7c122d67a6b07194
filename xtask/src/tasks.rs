//! What each command does.

use crate::{
    dist, gpusim,
    process::{Run, cargo, target_folder, workspace},
    setup::{debian, packages, system},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
};

pub fn demo() -> Result<()> {
    let (dist, program) = (dist::build()?, build_example()?);
    eprintln!("xtask: anywarp run --device cpu -- {}", program.display());
    dist.run_on("cpu").arg(program).run()
}

pub fn build_example() -> Result<PathBuf> {
    system::host_compiler()?;
    let toolkit = packages::cuda_13()?;
    let program = scratch_folder("demo")?.join("saxpy_gemm");
    eprintln!("xtask: compiling examples/saxpy_gemm.cu with nvcc");
    Command::new(toolkit.join("bin/nvcc"))
        .arg(workspace().join("examples/saxpy_gemm.cu"))
        .args(["-lcublas", "-o"])
        .arg(&program)
        .run_aside()?;
    Ok(program)
}

pub fn release() -> Result<()> {
    let dist = dist::build()?;
    dist.add_onemkl_bridge()?;
    println!("{}", dist.root.display());
    Ok(())
}

pub fn on(device: &OsStr, program: &[OsString]) -> Result<()> {
    let device = device.to_string_lossy();
    let simulated = device.split(',').all(|gpu| gpusim::GPUS.contains(&gpu));
    let kind = match &*device {
        "cpu" => "cpu",
        "intel-cpu" => "intel",
        _ if simulated => "amd",
        _ => bail!(
            "there is no test device `{device}`; there are cpu, intel-cpu, {}",
            gpusim::GPUS.join(", ")
        ),
    };
    let anywarp = dist::existing_or_built()?.run_on(kind);
    let mut command = Command::new(anywarp.get_program());
    if kind == "intel" {
        command = on_intel_cpu(anywarp.get_program())?;
    } else if simulated {
        command = Command::new(gpusim::existing_or_built()?);
        command.arg(&*device).arg(anywarp.get_program());
    }
    command.args(anywarp.get_args());
    Err(command.args(program).exec()).context("cannot start anywarp")
}

/// A command under which `--device intel` means Intel's CPU runtime.
fn on_intel_cpu(program: &OsStr) -> Result<Command> {
    let mut command = Command::new(workspace().join("tests/gpus/intel-cpu"));
    command.env("ANYWARP_TEST_INTEL_OPENCL", packages::intel_opencl()?).arg(program);
    Ok(command)
}

pub fn bench(options: &[OsString]) -> Result<()> {
    let dist = dist::build()?;
    let fatbin = |name: &str, flags: &[&str]| -> Result<PathBuf> {
        let path = scratch_folder("bench")?.join(name);
        Command::new(packages::cuda_12()?.join("bin/nvcc"))
            .arg(workspace().join("tests/bench/kernels/kernels.cu"))
            .args(flags)
            .args(["-arch=compute_86", "-fatbin", "-o"])
            .arg(&path)
            .run_aside()?;
        Ok(path)
    };
    let mut command = built_program("anywarp-bench")?;
    command.arg("--dist").arg(dist.root).arg("--fatbin").arg(fatbin("kernels.fatbin", &[])?);
    if options.iter().any(|option| option == "intel-cpu" || option == "--device=intel-cpu") {
        command.arg("--alike-fatbin").arg(fatbin("alike.fatbin", &["-DLOOPS_ALIKE"])?);
        command.arg("--ocloc").arg(debian::ocloc()?).arg("--intel").arg(packages::intel_opencl()?);
    } else if options.iter().any(|option| option.as_encoded_bytes().starts_with(b"--device")) {
        command.arg("--gpusim").arg(gpusim::build()?);
    } else if !options.iter().any(|option| option == "--no-peers" || option == "--help") {
        command.arg("--pocl").arg(packages::pocl()?).arg("--intel").arg(packages::intel_opencl()?);
    }
    if options.iter().any(|option| option == "--costs") {
        command.arg("--gpusim").arg(gpusim::build()?).arg("--openblas").arg(packages::openblas()?);
    }
    command.args(options).run()
}

pub fn apps(device: &OsStr, options: &[OsString]) -> Result<()> {
    let simulated = gpusim::GPUS.iter().any(|gpu| device == *gpu);
    ensure!(
        simulated || ["cpu", "amd", "intel", "intel-cpu"].iter().any(|name| device == *name),
        "there is no device `{}`; there are cpu, amd, intel, intel-cpu, {}",
        device.display(),
        gpusim::GPUS.join(", ")
    );
    let mut command = built_program("anywarp-apps")?;
    // A listing needs nothing else built or installed.
    let listing = options.iter().any(|option| option == "--list");
    if simulated {
        command.arg("--gpusim").arg(if listing { "unused".into() } else { gpusim::build()? });
    } else if device == "intel-cpu" && !listing {
        command = on_intel_cpu(command.get_program())?;
    }
    command.arg("--anywarp").arg(if listing { "unused".into() } else { dist::build()?.launcher() });
    command
        .arg("--installer")
        .arg(env::current_exe()?)
        .arg("--output")
        .arg(scratch_folder("apps")?);
    command.arg("--device").arg(device).args(options).run()
}

/// The test that compares the page with the libraries also knows how to write it.
pub fn coverage() -> Result<()> {
    let dist = dist::build()?;
    cargo(&["test", "--release", "-p", "anywarp-cuda-tests", "--", "coverage::page_is_current"])?
        .env("ANYWARP_TEST_DIST", dist.root)
        .env("ANYWARP_TEST_REWRITE", "1")
        .run()
}

/// The generator is outside the workspace, so that nothing else needs libclang.
pub fn bindings() -> Result<()> {
    system::require("libclang", &["libclang-22-dev"], true)?;
    let generate = |arguments: &[&str], sources: [PathBuf; 2]| {
        cargo(&["run", "--manifest-path", "xtask/bindings/Cargo.toml", "--target-dir"])?
            .arg(target_folder()?.join("bindings"))
            .arg("--")
            .args(arguments)
            .args(sources)
            .run()
    };
    generate(&["shim/abi/src/cuda/generated"], [packages::cuda_12()?, packages::cuda_13()?])?;
    let rocblas = [debian::rocblas_headers()?, debian::unstable_rocblas_headers()?];
    generate(&["rocblas", "device/src/amd/blas/generated.rs"], rocblas)?;
    generate(&["hip", "device/src/amd/hip/generated.rs"], crate::setup::hip_headers::folders()?)
}

fn built_program(package: &str) -> Result<Command> {
    cargo(&["build", "--release", "-p", package])?.run_aside()?;
    Ok(Command::new(target_folder()?.join("release").join(package)))
}

pub fn scratch_folder(name: &str) -> Result<PathBuf> {
    let folder = target_folder()?.join(name);
    fs::create_dir_all(&folder)?;
    Ok(folder)
}
