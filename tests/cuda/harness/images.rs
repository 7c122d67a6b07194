//! Code that comes in other forms than a whole program of nvcc's: clang's, and the inputs of
//! `images.cpp`.

use crate::build::{CUDA_12, Recipe};
use crate::{programs, run};
use anyhow::Result;
use anywarp_harness::suite::Trial;
use std::fs;
use std::process::Command;

pub fn trials() -> Vec<Trial> {
    let images = programs::driver_api(CUDA_12, "images.cpp");
    let mut trials = programs::trials_of("images", &images, with_inputs);
    for name in ["language", "diagnostics"] {
        let recipe = Recipe { by_clang: true, ..Recipe::new(CUDA_12, &format!("{name}.cu")) };
        let recipe = recipe.compile(&["--offload-arch=sm_80", "-O2"]);
        trials.extend(programs::trials_of(&format!("{name}_clang"), &recipe, |recipe, case| {
            programs::passes(&mut run::command(&recipe.build()?)?, case)
        }));
    }
    trials
}

fn with_inputs(recipe: &Recipe, case: &str) -> Result<()> {
    let other = |flags| Recipe::new(CUDA_12, "linked_other.cu").compile(flags);
    let kernel = |flags| Recipe::new(CUDA_12, "architecture.cu").compile(flags);
    let object = other(&["-arch=sm_80", "-rdc=true"]).objects()?.remove(0);
    let newer = kernel(&[
        "-gencode=arch=compute_100,code=compute_100",
        "-gencode=arch=compute_120,code=compute_120",
        "-Xcompiler=-fPIC",
    ]);
    let newer = newer.link(&["--shared", "--no-device-link"]).build()?;

    let scratch = run::scratch_folder()?;
    let [library, renamed] = ["libother.a", "libcurand.so.10"].map(|it| scratch.path().join(it));
    run::succeed(Command::new("ar").arg("qc").args([&library, &object, &object]))?;
    fs::copy(&newer, &renamed)?;
    let only_machine_code = &["-fatbin", "-lineinfo", "-gencode=arch=compute_80,code=sm_80"];
    let inputs = [
        ("PTX", other(&["-ptx", "-rdc=true"]).product()?),
        ("FATBIN", other(&["-fatbin", "-rdc=true"]).product()?),
        ("RELOCATABLE_CUBIN", other(&["-cubin", "-rdc=true", "-lineinfo"]).product()?),
        ("OBJECT", object),
        ("LIBRARY", library),
        ("DEVICE_RUNTIME", CUDA_12.libraries()?.join("libcudadevrt.a")),
        ("CUBIN", kernel(&["-cubin", "-lineinfo", "-arch=sm_80"]).product()?),
        ("FATBIN_OF_A_CUBIN", kernel(only_machine_code).product()?),
        ("NEWER_LIBRARY", newer),
        ("NVIDIAS_LIBRARY", renamed),
    ];
    programs::passes(run::command(&recipe.build()?)?.envs(inputs), case)
}
