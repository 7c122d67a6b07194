//! What code is compiled for.

use crate::{CpuFeatures, MAX_LOCAL_BYTES, amd, intel};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    Cpu(CpuFeatures),
    /// An AMD GPU, by its `gfx...` name.
    Amd(String),
    /// Any Intel GPU, and Intel's OpenCL runtime for CPUs.
    Spirv,
    /// The same, with products on the matrix unit of an Intel GPU that has this kind.
    Dpas(intel::Dpas),
}

impl Target {
    /// The most local memory that a stack may bring a thread up to.
    pub fn stack_ceiling(&self) -> u32 {
        // On a GPU, spilled registers need room too.
        const SPILL_BYTES: u32 = 8 << 10;
        let on_gpu = |scratch_bytes: u32| scratch_bytes.next_power_of_two() - SPILL_BYTES;
        match self {
            Self::Cpu(_) => MAX_LOCAL_BYTES,
            Self::Amd(name) if let Some(it) = amd::Processor::named(name) => {
                on_gpu(it.scratch_bytes)
            }
            Self::Amd(_) | Self::Spirv | Self::Dpas(_) => on_gpu(128 << 10),
        }
    }
}
