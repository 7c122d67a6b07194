//! cuBLAS's packed and banded routines, FP8, the logs, the legacy interface, cuBLASXt and CUDA 11.

use crate::build::{CUDA_12, CUDA_13, Recipe};
use crate::programs::{DEPRECATED, cublas, cublas_lt, passes, trials_of, trials_on};
use crate::{loading, run, setting, trial};
use anyhow::Result;
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;

/// The case of a program that also runs on the GPUs. It reaches each of the program's kernels.
const SAMPLE: &str = "one_of_each";

pub fn trials() -> Vec<Trial> {
    let xt = cublas(CUDA_12, "blas_xt.cpp");
    let programs = [
        ("blas_compact", cublas(CUDA_12, "blas_compact.cpp")),
        ("blas_legacy", cublas(CUDA_13, "blas_legacy.cpp")),
        ("blas_logs", cublas_lt(CUDA_13, "blas_logs.cpp")),
        ("blas_xt", xt.clone()),
        ("lt_fp8", cublas_lt(CUDA_12, "lt_fp8.cpp")),
    ];
    let mut trials = vec![trial("blas_11::exports", exports_11)];
    for device in Device::each() {
        let is_wanted = |it: &Trial| device == Device::primary() || it.name().ends_with(SAMPLE);
        let all = programs.iter().flat_map(|(group, recipe)| trials_on(device, group, recipe));
        trials.extend(all.filter(is_wanted));
    }
    trials.extend(trials_of("blas_11", &Recipe::new(CUDA_12, "blas_11.cpp"), with_cuda_11));
    let references = Recipe::new(CUDA_12, "references_11.cpp").compile(&[DEPRECATED]);
    trials.extend(trials_of("references_11", &references, with_cuda_11));
    if Device::gpus().any(Device::is_simulated) {
        trials.push(trial("two_gpus::blas_xt", move || {
            let pair = Device::simulated_amd("gfx1100,gfx942");
            passes(&mut run::command_on(pair, &xt.build()?)?, SAMPLE)
        }));
    }
    trials
}

fn exports_11() -> Result<()> {
    let folder = setting("ANYWARP_TEST_CUDA11")?.join("cublas/lib");
    loading::versioned_exports(&folder, "libcublas.so.11".into())
}

/// nvcc only calls the host's compiler here. NVIDIA's libcublasLt is too large to keep for a link.
fn with_cuda_11(recipe: &Recipe, case: &str) -> Result<()> {
    let root = setting("ANYWARP_TEST_CUDA11")?;
    let flag = |option: &str, folder: &str| -> &'static str {
        format!("{option}{}", root.join(folder).display()).leak()
    };
    let headers = ["cublas/include", "cuda_runtime/include", "cuda_nvcc/include"];
    let recipe = (recipe.clone().compile(&headers.map(|folder| flag("-I", folder))))
        .link(&[flag("-L", "cublas/lib"), flag("-L", "cuda_runtime/lib")])
        .link(&[
            flag("-Xlinker=-rpath=", "cublas/lib"),
            flag("-Xlinker=-rpath=", "cuda_runtime/lib"),
        ])
        .link(&["--cudart=none", "-l:libcudart.so.11.0", "-l:libcublas.so.11"])
        .link_ours("libcublasLt.so.11");
    passes(&mut run::launched(&run::dist()?, &recipe.build()?), case)
}
