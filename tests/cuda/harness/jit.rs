//! `jit.cpp` on NVIDIA's NVRTC and nvJitLink, for each way in which a program reaches them.

use crate::build::{CUDA_12, CUDA_13, Recipe};
use crate::redirection::Mocks;
use crate::{programs, run, setting, trial};
use anyhow::Result;
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;
use std::path::PathBuf;

const ON_GPUS: &str = "a_cubin_runs_however_the_target_is_spelt";

type Way = fn(&Recipe, &str) -> Result<()>;

pub fn trials() -> Vec<Trial> {
    let ways: [(_, _, Way); 5] = [
        ("jit", CUDA_12, linked),
        ("jit_13", CUDA_13, linked),
        ("jit_dlsym", CUDA_12, by_dlsym),
        ("jit_dlsym_13", CUDA_13, by_dlsym),
        ("jit_module", CUDA_12, linked_into_a_module),
    ];
    let trials = |(group, toolkit, way)| {
        programs::trials_of(group, &programs::driver_api(toolkit, "jit.cpp"), way)
    };
    let mut all: Vec<Trial> = ways.into_iter().flat_map(trials).collect();
    // A simulated GPU has a `dlsym` of its own, in front of anywarp's.
    for device in Device::gpus() {
        all.push(trial(format!("{device}::jit_dlsym::{ON_GPUS}"), move || {
            by_dlsym_on(device, &programs::driver_api(CUDA_12, "jit.cpp"), ON_GPUS)
        }));
    }
    all
}

fn folder(recipe: &Recipe, name: &str) -> Result<PathBuf> {
    let root = setting(&format!("ANYWARP_TEST_JIT{}", recipe.toolkit.major))?;
    Ok(root.join("targets/x86_64-linux").join(name))
}

fn with_headers(recipe: &Recipe) -> Result<Recipe> {
    let include = format!("-I{}", folder(recipe, "include")?.display());
    Ok(recipe.clone().compile(&[include.leak(), "-Xcompiler=-fPIC"]))
}

fn with_libraries(recipe: &Recipe) -> Result<Recipe> {
    let lib = folder(recipe, "lib")?.display().to_string();
    let (search, run_path) = (format!("-L{lib}"), format!("-Xlinker=-rpath={lib}"));
    Ok(with_headers(recipe)?.link(&[search.leak(), run_path.leak(), "-lnvrtc", "-lnvJitLink"]))
}

fn linked(recipe: &Recipe, case: &str) -> Result<()> {
    programs::passes(&mut run::command(&with_libraries(recipe)?.build()?)?, case)
}

fn by_dlsym(recipe: &Recipe, case: &str) -> Result<()> {
    by_dlsym_on(Device::primary(), recipe, case)
}

fn by_dlsym_on(device: Device, recipe: &Recipe, case: &str) -> Result<()> {
    let (lib, major) = (folder(recipe, "lib")?, recipe.toolkit.major);
    let program = with_headers(recipe)?.compile(&["-DBY_DLSYM"]).build()?;
    let mut command = run::command_on(device, &program)?;
    command.env("NVRTC", lib.join(format!("libnvrtc.so.{major}")));
    programs::passes(command.env("NVJITLINK", lib.join("libnvJitLink.so")), case)
}

/// As in Python, the libraries are then outside the global scope.
fn linked_into_a_module(recipe: &Recipe, case: &str) -> Result<()> {
    let module = with_libraries(recipe)?.link(&["--shared"]).build()?;
    let mocks = Mocks::new()?;
    programs::passes(run::command(&mocks.opener(&[])?)?.arg(module).arg("main"), case)
}
