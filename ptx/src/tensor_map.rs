//! What a `CUtensorMap` holds. The driver writes one, `tensormap.replace` changes it, and the copies of
//! `kernels/cluster` read it. Programs also build one from zeros, so it has no mark or checksum.

pub const AXES: usize = 5;

/// The bytes of an element, by the numbers of `tensormap.replace.elemtype`.
pub const ELEMENT_BYTES: [u32; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4];

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorMap {
    pub address: u64,
    /// CUTLASS and Triton clear a bit here, for a fault in some of NVIDIA's drivers.
    pub unused: u64,
    /// In bytes, from the second axis on.
    pub strides: [u64; AXES - 1],
    pub sizes: [u32; AXES],
    pub box_sizes: [u32; AXES],
    pub steps: [u32; AXES],
    /// The rank less one.
    pub last_axis: u32,
    pub element: u32,
    /// 0, or 1 to 3 for a span of 32 to 128 bytes.
    pub swizzle: u32,
    /// Whether what lies outside the tensor reads as NaN, and not as zero.
    pub fill: u32,
    pub spare: u32,
}

const _: () = assert!(size_of::<TensorMap>() == 128);
