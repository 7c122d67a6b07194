//! What `cargo xtask install` can install. The application checks ask for each thing as they need it.

use super::{collective, conda, convolution, debian, installed, packages, pytorch, system};
use crate::process::Run;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::{fs, os::unix::fs::symlink, process::Command};

enum Source {
    /// A virtual environment with these of PyPI's packages.
    PyPi(&'static [&'static str]),
    Other(fn() -> Result<PathBuf>),
}

use Source::{Other, PyPi};

const PYTHON: &str = "python=3.13";
const NUMPY: &str = "numpy==2.5.5";
const SCIPY: &str = "scipy==1.18.1";
const CUSOLVER: &str = "nvidia-cusolver-cu12==11.7.5.82";
const CUSPARSE: &str = "nvidia-cusparse-cu12==12.5.10.65";
const JITLINK: &str = "nvidia-nvjitlink-cu12==12.9.86";

/// The checks in `tests/apps/python/NAME` run with the `bin/python` of the row `NAME`.
const APPLICATIONS: &[(&str, Source)] = &[
    ("llama", Other(packages::llama)),
    ("llama-13", Other(packages::llama_13)),
    ("llama-rocm", Other(debian::llama_rocm)),
    ("ruff", Other(packages::ruff)),
    ("stub-driver", Other(packages::stub_driver)),
    ("Q8_0", Other(|| packages::llama_models().map(|[q8_0, _, _]| q8_0))),
    ("Q4_K_M", Other(|| packages::llama_models().map(|[_, q4_k_m, _]| q4_k_m))),
    ("f16", Other(|| packages::llama_models().map(|[_, _, f16]| f16))),
    ("Q4_0", Other(|| packages::quantised_model("smollm2-q4_0", "Q4_0"))),
    ("wide_Q4_K_M", Other(packages::wide_model)),
    ("cuda", Other(packages::cuda_12)),
    ("ocloc", Other(debian::ocloc)),
    ("hipblaslt", Other(debian::hipblaslt)),
    ("onednn", Other(convolution::onednn)),
    ("openblas", Other(packages::openblas)),
    ("oneccl", Other(collective::oneccl)),
    ("rccl", Other(collective::rccl)),
    ("hashcat", Other(debian::hashcat)),
    ("gromacs", Other(gromacs)),
    ("nvrtc", Other(packages::nvrtc)),
    (
        "cupy",
        PyPi(&[
            "cupy-cuda12x==14.3.0",
            "nvidia-cuda-nvrtc-cu12==12.9.86",
            "nvidia-cuda-runtime-cu12==12.9.79",
            "nvidia-curand-cu12==10.3.10.19",
            CUSOLVER,
            CUSPARSE,
            JITLINK,
            SCIPY,
            NUMPY,
        ]),
    ),
    ("bitsandbytes", Other(bitsandbytes)),
    ("blender", Other(blender)),
    ("ctranslate2", PyPi(&["ctranslate2==4.9.5", "faster-whisper==1.2.1", NUMPY])),
    ("whisper", Other(whisper)),
    ("speech", Other(debian::speech)),
    ("jax", PyPi(&["jax[cuda12]==0.12.1", CUSOLVER, CUSPARSE, JITLINK, SCIPY, NUMPY])),
    ("tensorflow", PyPi(&["tensorflow[and-cuda]==2.22.1", "keras==3.16.0", CUSOLVER, NUMPY])),
    ("lightgbm", Other(lightgbm)),
    // numba-cuda uses a function that NumPy 2.5 has dropped.
    (
        "numba",
        PyPi(&["numba-cuda[cu12]==0.30.4", "numba==0.68.1", "cuda-core==1.3.1", "numpy==2.4.6"]),
    ),
    (
        "openmm",
        Other(|| conda::environment("openmm", &[PYTHON, "openmm=8.6.1", "cuda-version=13.0"])),
    ),
    ("pytorch", Other(pytorch::environment)),
    ("pytorch-models", Other(pytorch::models)),
    ("torch-pypi", PyPi(&["torch==2.14.1", NUMPY])),
    ("triton", PyPi(&["triton==3.9.0", NUMPY])),
    ("warp", PyPi(&["warp-lang==1.20.1", NUMPY])),
    ("xgboost", PyPi(&["xgboost==3.2.0", NUMPY])),
];

/// Installs `name` if need be, and returns where it lies.
pub fn install(name: &str) -> Result<PathBuf> {
    let (_, source) = APPLICATIONS.iter().find(|(known, _)| *known == name).with_context(|| {
        let names: Vec<&str> = APPLICATIONS.iter().map(|(name, _)| *name).collect();
        format!("there is no application `{name}`; there are {}", names.join(", "))
    })?;
    match source {
        PyPi(requirements) => virtual_environment(name, requirements),
        Other(install) => install(),
    }
}

/// With only the libraries that it loads. It depends on the whole toolkit, for a cuFFT that is ours.
fn gromacs() -> Result<PathBuf> {
    const BUILD: &str = "gromacs ==2026.3 nompi_cuda_h39c90b0_0";
    const FFTW: &str = "fftw ==3.3.11 nompi_h3b011a4_100";
    conda::environment("gromacs", &["--no-deps", BUILD, FFTW, "libgcc", "libgomp", "libstdcxx"])
}

/// Blender as a module, which is built for one release of Python and needs a desktop's libraries.
fn blender() -> Result<PathBuf> {
    const PACKAGES: [&str; 2] = ["bpy==5.0.1", "numpy==1.26.4"];
    const SPECS: [&str; 2] = ["python=3.11", "pip"];
    system::desktop_libraries()?;
    installed("blender", &[SPECS, PACKAGES].concat(), |prefix| {
        conda::create(prefix, &SPECS)?;
        PACKAGES.iter().rev().try_for_each(|it| conda::pip_install(prefix, it))
    })
}

/// PyPI's Python package, whose own library has no CUDA, over conda-forge's library.
fn lightgbm() -> Result<PathBuf> {
    const PACKAGE: &str = "lightgbm==4.6.0";
    const SPECS: [&str; 3] = [PYTHON, "pip", "liblightgbm ==4.6.0 cuda130_h36a7f18_7"];
    installed("lightgbm", &[&SPECS[..], &[PACKAGE, NUMPY]].concat(), |prefix| {
        conda::create(prefix, &SPECS)?;
        [NUMPY, PACKAGE].iter().try_for_each(|it| conda::pip_install(prefix, it))?;
        let library = prefix.join("lib/python3.13/site-packages/lightgbm/lib/lib_lightgbm.so");
        fs::remove_file(&library)?;
        Ok(symlink(prefix.join("lib/lib_lightgbm.so"), library)?)
    })
}

/// Over conda-forge's PyTorch, which pip then leaves in place.
fn bitsandbytes() -> Result<PathBuf> {
    const PACKAGES: [&str; 3] = ["bitsandbytes==0.51.0", "peft==0.22.0", "accelerate==1.16.0"];
    let python = pytorch::environment()?.join("bin/python");
    installed("bitsandbytes", &PACKAGES, |folder| {
        fill(&python, &["--system-site-packages"], folder, &PACKAGES)
    })
}

/// Converted by CTranslate2's own tool, which needs PyTorch.
fn whisper() -> Result<PathBuf> {
    const MODEL: &str = "openai/whisper-tiny";
    const CONVERTER: &str = "ctranslate2==4.9.5";
    let python = pytorch::environment()?.join("bin/python");
    let folder = installed("whisper", &[MODEL, CONVERTER], |folder| {
        let tools = folder.join("tools");
        fill(&python, &["--system-site-packages"], &tools, &[CONVERTER])?;
        Command::new(tools.join("bin/ct2-transformers-converter"))
            .args(["--model", MODEL, "--copy_files", "tokenizer.json", "--output_dir"])
            .arg(folder.join("model"))
            .env("HF_HUB_CACHE", tools.join("downloads"))
            .run_aside()?;
        Ok(fs::remove_dir_all(tools)?)
    })?;
    Ok(folder.join("model"))
}

/// conda-forge's Python has the headers that Triton compiles its launchers with.
fn virtual_environment(name: &str, requirements: &[&str]) -> Result<PathBuf> {
    let python = conda::environment("python", &[PYTHON])?.join("bin/python");
    let pins = [&[PYTHON], requirements].concat();
    installed(name, &pins, |folder| fill(&python, &[], folder, requirements))
}

/// Makes `folder` a virtual environment of `python`.
fn fill(python: &Path, options: &[&str], folder: &Path, requirements: &[&str]) -> Result<()> {
    Command::new(python).args(["-m", "venv"]).args(options).arg(folder).run_aside()?;
    Command::new(folder.join("bin/python"))
        .args(["-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-compile"])
        .arg("--disable-pip-version-check")
        .args(requirements)
        .run_aside()
}
