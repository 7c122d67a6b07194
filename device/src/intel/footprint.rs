//! What a kernel takes of an Xe-core, from what the driver tells of its code.

use super::opencl::*;
use super::program::Program;
use crate::Footprint;

/// From `cl_ext_private.h` of Intel's compute runtime. Its CPU runtime refuses it.
const CL_KERNEL_REGISTER_COUNT_INTEL: cl_kernel_work_group_info = 0x425B;

/// The hardware threads of a vector engine have this many registers between them.
const ENGINE_REGISTERS: u32 = 1024;

/// A work-group's local memory is rounded up to a power of two, of at least this.
const LEAST_LOCAL_BYTES: u32 = 1024;

const LANES: u32 = 32;

/// Each hardware thread runs one warp.
pub struct XeCore {
    pub engines: u32,
    pub threads_per_engine: u32,
    pub register_bytes: u32,
}

/// What one hardware thread has.
pub struct Usage {
    registers: u32,
    private_bytes: u32,
}

impl Usage {
    /// `None` if the driver does not tell.
    pub fn of(program: &Program) -> Option<Self> {
        let registers = program.number(CL_KERNEL_REGISTER_COUNT_INTEL).ok().filter(|&it| it > 0)?;
        let [spilled, arrays] = [CL_KERNEL_SPILL_MEM_SIZE_INTEL, CL_KERNEL_PRIVATE_MEM_SIZE]
            .map(|what| program.number(what).unwrap_or(0));
        Some(Self { registers, private_bytes: spilled + arrays })
    }

    /// For work-groups of this size, with so much local memory each.
    pub fn footprint(&self, gpu: &super::Gpu, work_items: u32, local_bytes: u32) -> Footprint {
        let XeCore { engines, threads_per_engine, register_bytes } = gpu.abilities.core;
        let warps = engines * threads_per_engine.min(ENGINE_REGISTERS / self.registers);
        let mut blocks = gpu.properties.resident_blocks.min(warps / work_items.div_ceil(LANES));
        if local_bytes > 0 {
            let taken = local_bytes.max(LEAST_LOCAL_BYTES).next_power_of_two();
            blocks = blocks.min(gpu.abilities.local_bytes / taken);
        }
        Footprint {
            registers: self.registers * register_bytes / (4 * LANES),
            local_bytes: self.private_bytes.div_ceil(LANES),
            blocks: blocks.max(1),
        }
    }
}
