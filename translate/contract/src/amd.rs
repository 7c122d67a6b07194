//! The interface between compiled AMD code and the device that runs it.
//!
//! A block is one work-group, always one-dimensional, and the grid keeps its three dimensions.
//! The kernel's only argument is the block of [`crate::launch`], followed by a [`Dispatch`]
//! and the extents of its [`Image::bases`].

pub use crate::gpu::*;
use serde::{Deserialize, Serialize};

/// GCN 5, CDNA 1 to 4, and RDNA 1 to 4.
pub const PROCESSORS: [&str; 25] = [
    "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1011", "gfx1012", "gfx1030",
    "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036", "gfx1100", "gfx1101",
    "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx1200", "gfx1201",
];

/// What `COMPUTE_TMPRING_SIZE` can say before gfx11. Later GPUs can have more, but ROCr 6.3 holds
/// them all to this (`MAX_WAVE_SCRATCH`), and aborts the process beyond it.
const WAVE_SCRATCH_BYTES: u32 = 8191 << 10;

/// How the processors differ, as far as LLVM does not see to it.
#[derive(Clone, Copy, Debug)]
pub struct Processor {
    /// The lanes in a wave.
    pub lanes: u32,
    /// The most LDS that a work-group can have.
    pub lds_bytes: u32,
    /// The most scratch that a work-item can have: its local memory and its spilled registers.
    pub scratch_bytes: u32,
    /// The vector registers that the waves of one SIMD share, at the least.
    pub simd_registers: u32,
    /// Whether it has the dot products of bytes.
    pub has_dot4: bool,
    /// Whether every `mma` of f16, bf16 or s8 can run on its matrix units.
    pub has_matrix_units: bool,
    /// Of the real-time counter. RCCL's `GetDeviceWallClockRateInKhz` has the rates of gfx9.
    pub nanoseconds_per_tick: u64,
}

impl Processor {
    /// `None` for one that anywarp has no code for.
    pub fn named(name: &str) -> Option<Self> {
        let lanes = if name.starts_with("gfx9") { 64 } else { 32 };
        PROCESSORS.contains(&name).then_some(Self {
            lanes,
            lds_bytes: if name == "gfx950" { 160 << 10 } else { 64 << 10 },
            scratch_bytes: WAVE_SCRATCH_BYTES / lanes,
            simd_registers: match name {
                "gfx906" | "gfx908" => 256,
                _ if lanes == 64 => 512,
                _ => 1024,
            },
            has_dot4: name != "gfx1010",
            has_matrix_units: ["gfx94", "gfx95", "gfx11", "gfx12"]
                .iter()
                .any(|it| name.starts_with(it)),
            nanoseconds_per_tick: if name.starts_with("gfx90") { 40 } else { 10 },
        })
    }

    /// The vector registers that each work-item can have, with a work-group on four SIMDs.
    pub fn registers(self, work_items: u32) -> u32 {
        (self.simd_registers / work_items.div_ceil(4 * self.lanes)).min(256)
    }
}

/// The most work-items in a work-group.
pub const MAX_WORK_ITEMS: u32 = 1024;

/// A kernel, ready for `hipModuleLoadData`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// A code object that runs with SRAM ECC and XNACK on or off.
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// The kernel's name in the code object's metadata.
    pub symbol: String,
    pub variant: crate::Variant,
    pub packing: Packing,
    /// The threads that each block starts with, which may be more than the launch asks for.
    pub threads: u32,
    /// What lies before the launch's dynamic shared memory. The code object reserves that much LDS,
    /// or under [`crate::Variant::Slab`] all of it.
    pub fixed_shared_bytes: u32,
    /// Whether the code uses [`Dispatch::reports`] and [`Dispatch::counters`]. If not, both are 0.
    pub reports: bool,
    /// The offsets, in the argument block, of pointers from which the addresses of atomics may come.
    /// At [`EXTENTS_OFFSET`] the code wants a `u64` for each: how many bytes from that pointer on are
    /// coarse-grained for as long as the launch runs. 0 is always right.
    pub bases: Vec<u32>,
}

/// From the start of the [`Dispatch`].
pub const EXTENTS_OFFSET: usize = size_of::<Dispatch>().next_multiple_of(crate::launch::ALIGNMENT);

/// How a block's threads map to work-items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    /// A work-item is a thread: one warp in a wave of 32, two in a wave of 64.
    #[default]
    FullWaves,
    /// Each warp has the low half of a wave of 64. The other half ends at once, or mirrors it.
    HalfWaves,
}

impl Packing {
    /// The size of the work-group for a block of `threads`.
    pub fn work_items(self, threads: u32) -> u32 {
        match self {
            Self::FullWaves => threads,
            Self::HalfWaves => threads.div_ceil(32) * 64,
        }
    }
}
