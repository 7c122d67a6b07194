//! The quirks: which application gets what, and why.

use super::Switch;
use crate::cache::Framework;

pub struct Quirk {
    pub application: &'static str,
    pub key: Key,
    pub remedies: &'static [Remedy],
}

/// How an application is known from inside its process.
pub enum Key {
    /// A loaded file that has CUDA code holds this text among its constants. Unlike a name or a
    /// symbol, that survives renaming, static linking and stripping.
    Text(&'static str),
    /// The same, unless the file or a library of its own has this function, and the version that
    /// it returns is at least this one.
    TextBefore(&'static str, &'static std::ffi::CStr, [u32; 3]),
    /// Python copies the environment as it starts, before it is known what it will import.
    Python,
}

/// A variable that is already set keeps its value.
pub enum Remedy {
    Set(&'static str, &'static str),
    /// A variable that moves a framework's cache of kernels into ours. Cubins that an NVIDIA GPU
    /// left in the usual one hold no PTX, and ours are not always cubins to it.
    Cache(&'static str, Framework),
    /// A variable that names a file of the program's conda environment, if that has the package.
    CondaFile {
        name: &'static str,
        package: &'static str,
        file: &'static str,
    },
    Turn(Switch),
}

/// Defaults for a variable that holds flags like `--name=value`.
pub struct Flags {
    pub application: &'static str,
    pub variable: &'static str,
    pub defaults: &'static [(&'static str, &'static str)],
}

/// An application that keeps its device code in files of its own, and picks one by the capability.
pub struct Capability {
    pub application: &'static str,
    /// Its host code has this among its constants.
    pub text: &'static str,
    /// Only a file whose name, with its folder's, has one of these is read. It has no CUDA code
    /// to tell it by.
    pub paths: &'static [&'static str],
    pub capability: u32,
}

// It takes its PTX only if it has no cubin for the device, and no GPU has capability 8.5.
pub const CAPABILITIES: &[Capability] = &[Capability {
    application: "Blender's Cycles",
    text: "lib/%s_sm_%d%d.cubin",
    paths: &["blender", "bpy/__init__", "cycles"],
    capability: 85,
}];

pub const FLAGS: &[Flags] = &[Flags {
    application: "XLA",
    variable: "XLA_FLAGS",
    defaults: &[
        // Only then do the cubins that it gets from ptxas carry their PTX. A release has one of
        // the two names. Its own flag for line information makes some reductions fail to compile.
        ("xla_gpu_ptx_compiler_extra_flags", "-lineinfo"),
        ("xla_gpu_asm_extra_flags", "-lineinfo"),
        // Its own products are made for NVIDIA's matrix units, and at capability 9.0 they need
        // `wgmma`. Without them it calls cuBLAS, and so the device's own library.
        ("xla_gpu_enable_triton_gemm", "false"),
        // It would compile and time dozens of candidates for each operation.
        ("xla_gpu_autotune_level", "0"),
        // It refuses a device without virtual memory management, such as one under ROCm 6.
        ("xla_gpu_experimental_vmm_disabled", "true"),
    ],
}];

pub const QUIRKS: &[Quirk] = &[
    // A fused product can be given one buffer as its input and its output. That works only while
    // every block reads before any writes, which takes a very large GPU. The fix,
    // https://github.com/ggml-org/llama.cpp/pull/21566, came between ggml 0.9.11 and 0.10.0.
    Quirk {
        application: "ggml",
        key: Key::TextBefore("GGML_CUDA_DISABLE_FUSION", c"ggml_version", [0, 10, 0]),
        remedies: &[Remedy::Set("GGML_CUDA_DISABLE_FUSION", "1")],
    },
    // A kernel reads what an earlier one writes on another stream, with no event between them.
    Quirk {
        application: "LightGBM",
        key: Key::Text("[LightGBM] [Fatal]"),
        remedies: &[Remedy::Turn(Switch::OrderedStreams)],
    },
    // Cubins that a run on an NVIDIA GPU left in its cache hold no PTX.
    Quirk {
        application: "PyTorch",
        key: Key::Text("PYTORCH_KERNEL_CACHE_PATH"),
        remedies: &[Remedy::Cache("PYTORCH_KERNEL_CACHE_PATH", Framework::PyTorch)],
    },
    // It takes its CPU back end, and says nothing, unless NVIDIA's kernel driver has made a file.
    Quirk {
        application: "JAX",
        key: Key::Text("jaxlib/"),
        remedies: &[Remedy::Turn(Switch::DriverFile)],
    },
    // Both would take most of the device's memory at once. That may be the host's memory too, and
    // our libraries need room for their scratch.
    Quirk {
        application: "JAX",
        key: Key::Python,
        remedies: &[Remedy::Set("XLA_PYTHON_CLIENT_PREALLOCATE", "false")],
    },
    Quirk {
        application: "TensorFlow",
        key: Key::Text("TF_FORCE_GPU_ALLOW_GROWTH"),
        remedies: &[Remedy::Set("TF_FORCE_GPU_ALLOW_GROWTH", "true")],
    },
    // At the capability that PyTorch sees, it wants a `ptxas-blackwell`, which conda-forge omits.
    Quirk {
        application: "Triton",
        key: Key::Python,
        remedies: &[Remedy::CondaFile {
            name: "TRITON_PTXAS_BLACKWELL_PATH",
            package: "triton",
            file: "bin/ptxas",
        }],
    },
    Quirk {
        application: "CuPy",
        key: Key::Python,
        remedies: &[Remedy::Cache("CUPY_CACHE_DIR", Framework::CuPy)],
    },
    Quirk {
        application: "Numba",
        key: Key::Python,
        remedies: &[Remedy::Cache("NUMBA_CACHE_DIR", Framework::Numba)],
    },
];
