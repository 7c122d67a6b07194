//! What known applications need in order to run here. Other programs ignore it.

use anywarp_runtime::cache::Framework;
use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

enum Quirk {
    /// A variable and its value.
    Set(&'static str, &'static str),
    /// A variable that moves a cache of compiled kernels, and its folder within our cache. Cubins
    /// that an NVIDIA GPU left in the usual one hold no PTX, and ours are not always cubins to it.
    Cache(&'static str, Framework),
    /// A variable that names a file of the program's conda environment, if that has the package.
    CondaFile { name: &'static str, package: &'static str, file: &'static str },
    /// A library of ours.
    Preload(&'static str),
}

const QUIRKS: &[Quirk] = &[
    // llama.cpp's fused product of f16 weights can be given one buffer as its input and its output.
    // That works only while every block reads before any writes, which takes a very large GPU.
    // See https://github.com/ggml-org/llama.cpp/pull/21566.
    Quirk::Set("GGML_CUDA_DISABLE_FUSION", "1"),
    // cuDNN cannot run, and PyTorch has kernels of its own for all that it asks of cuDNN.
    Quirk::Preload("libanywarp-no-cudnn.so"),
    Quirk::Cache("PYTORCH_KERNEL_CACHE_PATH", Framework::PyTorch),
    // At the capability that PyTorch sees, Triton wants a `ptxas-blackwell`, which conda-forge omits.
    Quirk::CondaFile { name: "TRITON_PTXAS_BLACKWELL_PATH", package: "triton", file: "bin/ptxas" },
    Quirk::Cache("CUPY_CACHE_DIR", Framework::CuPy),
    Quirk::Cache("NUMBA_CACHE_DIR", Framework::Numba),
];

/// Sets the variables that the user has not set.
pub fn set_variables(command: &mut Command) {
    for quirk in QUIRKS {
        match *quirk {
            Quirk::Set(name, value) if env::var_os(name).is_none() => {
                command.env(name, value);
            }
            Quirk::Cache(name, framework) if env::var_os(name).is_none() => {
                command.envs(framework.folder().map(|folder| (name, folder)));
            }
            Quirk::CondaFile { name, package, file } if env::var_os(name).is_none() => {
                let prefix = conda_environment(Path::new(command.get_program()), package);
                command.envs(prefix.map(|prefix| (name, prefix.join(file))));
            }
            _ => {}
        }
    }
}

/// The environment in whose `bin` the program lies, or else the active one, if it has `package`.
fn conda_environment(program: &Path, package: &str) -> Option<PathBuf> {
    let has_package = |prefix: &PathBuf| {
        let mut records = fs::read_dir(prefix.join("conda-meta")).into_iter().flatten().flatten();
        // A record is named PACKAGE-VERSION-BUILD.json.
        records.any(|it| it.file_name().to_string_lossy().rsplitn(3, '-').nth(2) == Some(package))
    };
    let own = program.canonicalize().ok().and_then(|it| Some(it.ancestors().nth(2)?.into()));
    own.into_iter().chain(env::var_os("CONDA_PREFIX").map(PathBuf::from)).find(has_package)
}

pub fn libraries() -> impl Iterator<Item = &'static str> {
    QUIRKS.iter().filter_map(|quirk| match *quirk {
        Quirk::Preload(file) => Some(file),
        _ => None,
    })
}
