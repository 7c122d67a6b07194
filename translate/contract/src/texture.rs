//! How a kernel finds a texture or a surface.
//!
//! A context has one table of [`SLOTS`] [`Descriptor`]s in device memory, which starts as zeros. A
//! kernel that samples gets its address as the provided global `Global::Descriptors`. To make an
//! object, the runtime picks an [`id`], writes the descriptor to that id's slot, and gives the
//! program [`Descriptor::handle`]. To destroy it, or the array under it, the runtime zeroes the slot.
//!
//! The low half of a handle is the id. A kernel masks it to find the slot, and fails the launch
//! unless the slot has the same id and the right kind, so no handle reaches other memory. The high
//! half repeats the descriptor's mode, which lets a launch build the sampler into the kernel's code.
//!
//! A module's `.texref` or `.surfref` is `Global::Reference`, an index into `Module::references`.
//! It has no memory: the argument block holds, in place of an address, the handle of an object that
//! has the reference's state at the launch, or 0 if it is not bound. That slot must outlive the
//! launch. A parameter of either type is 8 bytes that hold a handle.

pub use crate::descriptor::{Descriptor, mode};

/// The table's length. Slot 0 is never used.
pub const SLOTS: usize = 1 << 16;

pub const MAX_LEVELS: usize = 16;

/// `generation` counts the slot's reuses, so that a stale handle is an error.
pub const fn id(slot: u16, generation: u16) -> u32 {
    (generation as u32) << 16 | slot as u32
}

/// The type of a texel's channels, or the compression of its block of 4x4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    U8,
    S8,
    U16,
    S16,
    U32,
    S32,
    F16,
    F32,
    /// Four normalised channels in 32 bits, of which the last has 2.
    Unorm1010102,
    Bc1,
    Bc2,
    Bc3,
    Bc4,
    Bc4Signed,
    Bc5,
    Bc5Signed,
    Bc6h,
    Bc6hSigned,
    Bc7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Geometry {
    /// Linear memory, as `tex1Dfetch` reads it.
    Buffer,
    D1,
    /// An array, or pitched memory.
    D2,
    D3,
    Layered1D,
    Layered2D,
    Cube,
    LayeredCube,
}

/// In the order of `CUaddress_mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum AddressMode {
    #[default]
    Wrap,
    Clamp,
    Mirror,
    Border,
}

/// Texels in device memory, which the runtime has checked to be there.
///
/// A level is slices of rows of texels, or of blocks if they are compressed, with no gap between
/// slices. Level `n` has `max(size >> n, 1)` texels along each axis but that of layers and faces.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub geometry: Geometry,
    pub format: Format,
    /// 1, 2 or 4. A packed or compressed format has its own number, and ignores this.
    pub channels: u32,
    /// In texels, also if they are compressed; 0 counts as 1, except in a buffer's width. The depth
    /// counts the layers, or the faces of all layers.
    pub size: [u32; 3],
    /// The bytes from a row of level 0 to the next. The rows of other levels have no gap.
    pub pitch: u32,
    /// The address of each level, from 1 to [`MAX_LEVELS`] of them, aligned to a texel or a block.
    /// A view of some levels or layers starts at the first of them.
    pub levels: &'a [u64],
}

/// `CUDA_TEXTURE_DESC`, as the program gave it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampler {
    pub address: [AddressMode; 3],
    pub linear: bool,
    pub linear_between_levels: bool,
    /// Integers of 8 or 16 bits are not mapped to 0..1 or -1..1. False for a normalised format.
    pub read_as_integer: bool,
    pub normalized_coordinates: bool,
    /// From the flag or from the format.
    pub srgb: bool,
    pub seamless: bool,
    pub level_bias: f32,
    pub level_clamp: [f32; 2],
    /// The bits of the four floats, or integers for a texture that is read as integers.
    pub border: [u32; 4],
}
