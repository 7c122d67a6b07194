//! The pinned toolkits, peers, applications and models. Each function returns where its own lies.

use super::{conda, installed, pypi};
use crate::process::Run;
use anyhow::Result;
use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

pub fn cuda_12() -> Result<PathBuf> {
    toolkit("12.9", ["12.9.86", "12.9.79", "12.9.2.10"])
}

pub fn cuda_13() -> Result<PathBuf> {
    toolkit("13.0", ["13.0.88", "13.0.96", "13.1.0.3"])
}

fn toolkit(version: &str, [nvcc, cudart, cublas]: [&str; 3]) -> Result<PathBuf> {
    conda::environment(
        &format!("cuda-{version}"),
        &[
            &format!("cuda-version={version}"),
            &format!("cuda-nvcc-impl={nvcc}"),
            &format!("cuda-cudart-dev={cudart}"),
            &format!("cuda-cudart-static={cudart}"),
            &format!("cuda-driver-dev={cudart}"),
            &format!("libcublas-dev={cublas}"),
            "cuda-cccl",
            "cuda-cuobjdump",
        ],
    )
}

/// cuFFT's headers and stub, as CUDA 12.9 and 13.0 have them.
pub fn cufft_12() -> Result<PathBuf> {
    cufft("11.4.1.4")
}

pub fn cufft_13() -> Result<PathBuf> {
    cufft("12.0.0.61")
}

fn cufft(version: &str) -> Result<PathBuf> {
    let prefix =
        conda::environment(&format!("cufft-{version}"), &[&format!("libcufft-dev={version}")])?;
    Ok(prefix.join("targets/x86_64-linux"))
}

/// cuDNN's headers, without the library.
pub fn cudnn() -> Result<PathBuf> {
    conda::alone("cudnn", "libcudnn-dev=9.20.0.48")
}

/// NVML's header and stub. One release serves both toolkits, as there is one `libnvidia-ml.so.1`.
pub fn nvml() -> Result<PathBuf> {
    Ok(conda::environment("nvml", &["cuda-nvml-dev=13.2.51"])?.join("targets/x86_64-linux"))
}

/// NVRTC and nvJitLink with their headers, which the toolkits above lack.
pub fn run_time_compilers(version: &str) -> Result<PathBuf> {
    let specs = [format!("cuda-nvrtc-dev={version}"), format!("libnvjitlink-dev={version}")];
    conda::environment(&format!("jit-{version}"), &specs.each_ref().map(String::as_str))
}

/// A folder with a `libcuda.so.1` that finds no device, so that a CUDA build starts without anywarp.
pub fn stub_driver() -> Result<PathBuf> {
    let stub = cuda_12()?.join("lib/stubs/libcuda.so");
    installed("stub-driver", &[&stub.to_string_lossy()], |folder| {
        fs::create_dir(folder)?;
        Ok(symlink(&stub, folder.join("libcuda.so.1"))?)
    })
}

/// A library folder with NVRTC under its unversioned name.
pub fn nvrtc() -> Result<PathBuf> {
    Ok(run_time_compilers("12.9.86")?.join("targets/x86_64-linux/lib"))
}

pub fn openblas() -> Result<PathBuf> {
    let prefix = conda::environment("openblas", &["libopenblas ==0.3.34 pthreads*"])?;
    Ok(prefix.join("lib/libopenblas.so.0"))
}

/// ROCm's HIP runtime and ROCr. The packages have no headers for HIP, and no BLAS.
pub fn hip_runtime() -> Result<PathBuf> {
    conda::environment("hip-runtime", &["hip-runtime-amd=6.3.3", "rocr-runtime=6.3.3"])
}

const RUFF: &str = "ruff==0.17.8";

pub fn ruff() -> Result<PathBuf> {
    installed("ruff", &[RUFF], |folder| pypi::unpack(&[(RUFF, &["*/scripts/ruff"])], folder))
        .map(|folder| folder.join(RUFF.replace("==", "-") + ".data/scripts/ruff"))
}

pub fn mypy() -> Result<PathBuf> {
    Ok(conda::python_tool("mypy", "mypy==2.5.0")?.join("bin/mypy"))
}

pub fn pocl() -> Result<PathBuf> {
    conda::environment("pocl", &["pocl-cpu=7.1"])
}

pub fn intel_opencl() -> Result<PathBuf> {
    conda::environment("intel-opencl", &["intel-opencl-rt=2026.2.0"])
}

const LLAMA: &str = "llama.cpp ==7880 cuda129_heccb243_0";

pub fn llama() -> Result<PathBuf> {
    conda::environment("llama", &[LLAMA])
}

pub fn llama_13() -> Result<PathBuf> {
    conda::environment("llama-13", &["llama.cpp ==7700 cuda130_he6c2680_0"])
}

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The model as Q8_0, Q4_K_M and f16 files, converted by llama.cpp's own tools.
pub fn llama_models() -> Result<[PathBuf; 3]> {
    let converted = converted_model()?;
    let half = converted.with_file_name("f16.gguf");
    Ok([converted, quantised_model("smollm2-small", "Q4_K_M")?, half])
}

/// The model in another of llama.cpp's formats, in the cache's folder `name`.
pub fn quantised_model(name: &str, format: &str) -> Result<PathBuf> {
    let (half, file) = (converted_model()?.with_file_name("f16.gguf"), format!("{format}.gguf"));
    let folder = installed(name, &[MODEL, LLAMA, &file], |folder| {
        fs::create_dir(folder)?;
        quantise(&half, &folder.join(&file), format)
    })?;
    Ok(folder.join(file))
}

/// The model with rows of 1,536, so that its Q4_K_M file really holds K-quants.
pub fn wide_model() -> Result<PathBuf> {
    const SCRIPT: &str = include_str!("widen_model.py");
    const WIDTH: &str = "1536";
    const FILE: &str = "Q4_K_M.gguf";
    let narrow = converted_model()?.with_file_name("f16.gguf");
    let folder = installed("smollm2-wide", &[MODEL, LLAMA, WIDTH, FILE], |folder| {
        fs::create_dir(folder)?;
        let (python, half) = (model_tools()?.join("bin/python"), folder.join("f16.gguf"));
        Command::new(python).args(["-c", SCRIPT]).args([&narrow, &half]).arg(WIDTH).run_aside()?;
        quantise(&half, &folder.join(FILE), "Q4_K_M")?;
        Ok(fs::remove_file(half)?)
    })?;
    Ok(folder.join(FILE))
}

fn quantise(from: &Path, to: &Path, format: &str) -> Result<()> {
    Command::new(llama()?.join("bin/llama-quantize"))
        .env("LD_LIBRARY_PATH", stub_driver()?)
        .args([from, to])
        .arg(format)
        .run_aside()
}

/// The Q8_0 file, beside which the f16 one lies.
fn converted_model() -> Result<PathBuf> {
    const FILE: &str = "Q8_0.gguf";
    let folder = installed("smollm2", &[MODEL, LLAMA, FILE], |folder| {
        let (llama, tools) = (llama()?, model_tools()?);
        let (source, half) = (folder.join("source"), folder.join("f16.gguf"));
        Command::new(tools.join("bin/hf"))
            .args(["download", MODEL, "model.safetensors", "config.json", "generation_config.json"])
            .args(["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"])
            .arg("--local-dir")
            .arg(&source)
            .run_aside()?;
        Command::new(tools.join("bin/python"))
            .args([&llama.join("bin/convert_hf_to_gguf.py"), &source])
            .args(["--outtype", "f16", "--outfile"])
            .arg(&half)
            .run_aside()?;
        quantise(&half, &folder.join(FILE), "Q8_0")?;
        Ok(fs::remove_dir_all(source)?)
    })?;
    Ok(folder.join(FILE))
}

/// What llama.cpp's converter imports.
fn model_tools() -> Result<PathBuf> {
    const GGUF: &str = "gguf==0.19.0";
    const SPECS: [&str; 5] =
        ["python=3.12", "pip", "pytorch-cpu=2.13.0", "transformers=4.57.1", "sentencepiece=0.2.1"];
    installed("model-tools", &[SPECS.as_slice(), &[GGUF]].concat(), |prefix| {
        conda::create(prefix, &SPECS)?;
        conda::pip_install(prefix, GGUF)
    })
}
