//! Spells clusters with what every device has: blocks, their barrier, and atomics.
//!
//! The blocks of a cluster must run at the same time, and may reach each other's shared memory. A
//! shared address is `rank * stride` further on in each block, so `mapa` is arithmetic, and any access
//! can be to any block. A launch has one of three [`Arrangement`]s. For two blocks of 64 threads:
//!
//! ```text
//! Apart    [block 0] [block 1]     they only ask where in the cluster they are
//! Fused    [block 0 | block 1]     one block of 128 threads, with both memories on the chip
//! Spread   [block 0] [block 1]     two blocks, which meet in a slot of the stream's workspace
//! ```
//!
//! No device promises the order in which blocks start. So spread blocks draw tickets as they do, and
//! take their ids from those: the blocks that have started are then whole clusters, but for the last.

mod addresses;
mod code;
mod frame;
mod lowering;
mod relocation;
mod usage;

pub use usage::Usage;

use anywarp_ptx::ir::{Param, Program};

pub(crate) const TENSOR_COPIES: anywarp_ptx::Library = anywarp_ptx::Library {
    text: include_str!("../../../../kernels/cluster/tensor_copy.ptx"),
    functions: &["cp.async.bulk.tensor.", "cp.reduce."],
};

/// The workspace starts with this many zeros, which a launch leaves as it found them. They are the lines
/// of `kernels/cluster/routines.cu`. The slots' shared memories follow.
pub const CONTROL_BYTES: u32 = 256 << 10;
pub const MOST_SLOTS: u32 = CONTROL_BYTES / 64 - 1;

/// What a spread kernel takes after its own parameters.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SpreadParams {
    pub workspace: u64,
    pub slots: u32,
    pub dynamic_shared_bytes: u32,
}

impl SpreadParams {
    pub fn offset(param_bytes: u32) -> u32 {
        param_bytes.next_multiple_of(8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arrangement {
    Apart,
    /// The blocks are stacked along z, in the order of their ranks. Each has whole warps.
    Fused {
        stride: u32,
    },
    /// With a stride, shared memory lies in the slot too.
    Spread {
        stride: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub shape: [u32; 3],
    pub arrangement: Arrangement,
}

impl Layout {
    pub fn blocks(self) -> u32 {
        self.shape.iter().product()
    }
}

/// Leaves no `ClusterOp` in the program, for a launch that names a cluster.
pub fn lower(program: &mut Program, layout: Layout) {
    lowering::run(program, Usage::of(program), layout, true);
    program.max_threads = None;
    program.required_block = None;
    if let Arrangement::Spread { .. } = layout.arrangement {
        let offset = SpreadParams::offset(program.param_bytes());
        program.params.push(Param { offset, size: size_of::<SpreadParams>() as u32 });
        program.param_align = program.param_align.max(8);
    }
}

/// The same for any other launch, in which each block is a cluster.
pub fn lower_implicit(program: &mut Program) {
    let usage = Usage::of(program);
    if usage.depends {
        let layout = Layout { shape: [1; 3], arrangement: Arrangement::Fused { stride: 0 } };
        lowering::run(program, usage, layout, false);
    }
}
