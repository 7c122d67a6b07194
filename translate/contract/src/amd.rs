//! The interface between compiled AMD code and the device that runs it.
//!
//! A block is one work-group, always one-dimensional, and the grid keeps its three dimensions.
//! The kernel's only argument is the block of [`crate::launch`], followed by a [`Dispatch`].

pub use crate::gpu::*;
use serde::{Deserialize, Serialize};

/// RDNA 2, 3 and 4, which run waves of 32 lanes.
pub const WAVE32_PROCESSORS: [&str; 17] = [
    "gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036", "gfx1100",
    "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx1200",
    "gfx1201",
];

/// CDNA 2 and 3, which run waves of 64 lanes.
pub const WAVE64_PROCESSORS: [&str; 2] = ["gfx90a", "gfx942"];

/// The lanes in a wave, or `None` for a processor that anywarp has no code for.
pub fn wave_lanes(processor: &str) -> Option<u32> {
    let among = |names: &[&str], lanes| names.contains(&processor).then_some(lanes);
    among(&WAVE32_PROCESSORS, 32).or(among(&WAVE64_PROCESSORS, 64))
}

/// The names that [`wave_lanes`] knows, for messages.
pub fn known_processors() -> String {
    [WAVE32_PROCESSORS.as_slice(), &WAVE64_PROCESSORS].concat().join(", ")
}

/// The most LDS that a work-group can have.
pub const LDS_BYTES: u32 = 64 * 1024;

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
    /// What lies before the launch's dynamic shared memory: in LDS, where the code object reserves
    /// it, or under [`crate::Variant::Slab`] in the block's slab.
    pub fixed_shared_bytes: u32,
    /// Whether the code uses [`Dispatch::reports`] and [`Dispatch::counters`]. If not, both are 0.
    pub reports: bool,
}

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
