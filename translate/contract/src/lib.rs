//! Plain data that the compiler, the runtime and the devices share.

#![forbid(unsafe_code)]

pub mod amd;
mod border;
pub mod cpu;
mod descriptor;
pub mod fault;
mod features;
pub mod gpu;
pub mod intel;
pub mod launch;
pub mod protocol;
mod target;
pub mod texture;

pub use features::{CpuFeatures, CpuLevel};
pub use target::Target;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One kernel to compile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub target: Target,
    /// The kernel and what it reaches, from `anywarp_ptx::ir::Program::to_bytes`.
    #[serde(with = "serde_bytes")]
    pub program: Vec<u8>,
    /// The values to build in, from `anywarp_augment::Selectors::values`.
    pub selectors: BTreeMap<usize, u32>,
    /// The block shape that the code runs with, or its bound: see `fit`.
    pub block: [u32; 3],
    pub fit: Fit,
    pub tier: Tier,
    pub variant: Variant,
    /// From [`stack_bytes`].
    pub stack_bytes: u32,
}

/// Which blocks the code can run. A general form always starts as many threads as
/// [`Request::block`] has, and those beyond the launch's own block end at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fit {
    /// Only the request's.
    #[default]
    Exact,
    /// Those of one dimension with at most as many threads.
    Row,
    /// All with at most as many threads.
    Any,
}

/// How hard the compiler works. Every result has the same bits in each. GPUs only have `Optimised`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tier {
    /// Compiles in a fraction of the time, and may run several times slower.
    Quick,
    #[default]
    Optimised,
    /// A whole block as straight code, for launches with these values of [`cpu::Image::sizes`].
    Unrolled(cpu::Sizes),
}

/// The stack that a kernel which needs one gets for each thread, unless the program asks for more.
pub const DEFAULT_STACK_BYTES: u32 = 16 << 10;

/// CUDA's limit for all of a thread's local memory.
pub const MAX_LOCAL_BYTES: u32 = 512 << 10;

/// The stack for a program whose limit is `asked`. That was measured with NVIDIA's compiler, whose
/// frames are smaller, so it is doubled. A target gives as much of the result as it has room for.
pub fn stack_bytes(asked: usize) -> u32 {
    let asked = asked.min(MAX_LOCAL_BYTES as usize) as u32;
    (2 * asked).next_power_of_two().clamp(DEFAULT_STACK_BYTES, MAX_LOCAL_BYTES)
}

/// What a launch beyond a GPU's own limits needs of the code. The CPU only has `Plain`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Variant {
    #[default]
    Plain,
    /// The grid may be launched in pieces, so block ids start at an offset.
    Pieces,
    /// As `Pieces`, and the shared memory that does not fit on the chip is a slab of global memory.
    Slab,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CompiledKernel {
    Cpu(cpu::Image),
    Amd(amd::Image),
    Spirv(intel::Image),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum CompileError {
    /// Valid PTX that this target cannot run. The same request always gets the same refusal.
    #[error("line {line}: {what} is not supported")]
    Unsupported { what: String, line: u32 },
    /// A fault in anywarp itself.
    #[error("internal compiler error: {0}")]
    Bug(String),
}

pub type Response = Result<CompiledKernel, CompileError>;
