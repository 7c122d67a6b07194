//! What each command does.

use crate::{
    dist, gpusim,
    process::{Run, cargo, target_folder, workspace},
    setup::{applications, convolution, debian, packages, system},
};
use anyhow::{Context, Result};
use anywarp_harness::{Device, Platform};
use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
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
    dist.add_onemkl_bridges()?;
    println!("{}", dist.root.display());
    Ok(())
}

pub fn on(device: &OsStr, program: &[OsString]) -> Result<()> {
    let device = Device::named(&device.to_string_lossy())?;
    let anywarp = dist::existing_or_built()?.run_on(device.kind());
    let simulator = simulator(device, gpusim::existing_or_built)?;
    let mut command = device.command_with(&simulator, anywarp.get_program());
    Err(command.args(anywarp.get_args()).args(program).exec()).context("cannot start anywarp")
}

/// Empty for a device that needs none.
fn simulator(device: Device, gpusim: fn() -> Result<PathBuf>) -> Result<PathBuf> {
    match device.platform {
        Platform::SimulatedAmd => gpusim(),
        Platform::IntelCpu => packages::intel_opencl(),
        _ => Ok(PathBuf::new()),
    }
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
    command.arg("--dist").arg(&dist.root).arg("--fatbin").arg(fatbin("kernels.fatbin", &[])?);
    command.arg("--installer").arg(env::current_exe()?);
    if options.iter().any(|option| option == "intel-cpu" || option == "--device=intel-cpu") {
        command.arg("--alike-fatbin").arg(fatbin("alike.fatbin", &["-DLOOPS_ALIKE"])?);
        command.arg("--ocloc").arg(debian::ocloc()?).arg("--intel").arg(packages::intel_opencl()?);
    } else if options.iter().any(|option| option.as_encoded_bytes().starts_with(b"--device")) {
        command.arg("--gpusim").arg(gpusim::build()?);
    } else if options.iter().any(|option| option == "--fft") {
        command.arg("--python").arg(applications::install("pytorch")?.join("bin/python"));
    } else if options.iter().any(|option| option.as_encoded_bytes().starts_with(b"--convolution")) {
        let (python, onednn) = (applications::install("pytorch")?, convolution::onednn()?);
        command.arg("--python").arg(python.join("bin/python"));
        command.arg("--layers").arg(build_layers(&dist.root, &onednn)?).arg("--onednn").arg(onednn);
    } else if !options.iter().any(|it| it == "--no-peers" || it == "--wide" || it == "--help") {
        command.arg("--pocl").arg(packages::pocl()?).arg("--intel").arg(packages::intel_opencl()?);
    }
    if options.iter().any(|option| option == "--costs") {
        command.arg("--gpusim").arg(gpusim::build()?).arg("--openblas").arg(packages::openblas()?);
    }
    command.args(options).run()
}

/// The program that times convolutions through cuDNN and through oneDNN.
fn build_layers(dist: &Path, onednn: &Path) -> Result<PathBuf> {
    let (program, mut nvcc) = (
        scratch_folder("bench")?.join("layers"),
        Command::new(packages::cuda_12()?.join("bin/nvcc")),
    );
    nvcc.arg(workspace().join("tests/bench/convolution/layers.cpp")).args(["-O1", "-std=c++20"]);
    for prefix in [onednn, dist, &packages::cudnn()?] {
        nvcc.arg("-I").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib"));
    }
    nvcc.arg(format!("-Xlinker=-rpath={}", onednn.join("lib").display()));
    nvcc.args(["-ldnnl", "-l:libcudnn.so.9", "-o"]).arg(&program).run_aside()?;
    Ok(program)
}

pub fn apps(device: &OsStr, options: &[OsString]) -> Result<()> {
    let device = Device::named(&device.to_string_lossy())?;
    let mut command = built_program("anywarp-apps")?;
    // A listing needs nothing else built or installed.
    let listing = options.iter().any(|option| option == "--list");
    if let (Some(setting), false) = (device.simulator_setting(), listing) {
        command.env(setting, simulator(device, gpusim::build)?);
    }
    command.arg("--anywarp").arg(if listing { "unused".into() } else { dist::build()?.launcher() });
    command
        .arg("--installer")
        .arg(env::current_exe()?)
        .arg("--output")
        .arg(scratch_folder("apps")?);
    command.arg("--device").arg(device.name).args(options).run()
}

/// The test that compares the page with the libraries also knows how to write it.
pub fn coverage() -> Result<()> {
    let dist = dist::build()?;
    cargo(&["test", "--release", "-p", "anywarp-cuda-tests", "--", "coverage::page_is_current"])?
        .env("ANYWARP_TEST_DIST", dist.root)
        .env("ANYWARP_TEST_REWRITE", "1")
        .run()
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
