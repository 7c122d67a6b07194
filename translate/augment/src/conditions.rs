//! `cudaGraphSetConditional` in kernels. Whoever runs graphs provides a [`Slot`] for each condition.

use anywarp_ptx::Library;

pub(crate) const SETTER: Library = Library {
    text: include_str!("../../../kernels/graph/condition.ptx"),
    functions: &["cudaGraphSetConditional"],
};

/// It is aligned to 16 bytes. A kernel traps unless its handle is the one here.
#[repr(C)]
pub struct Slot {
    pub handle: u64,
    pub value: u32,
}

/// The handle of the slot at `address`. The serial number tells it from earlier ones there.
pub fn handle(address: u64, serial: u64) -> u64 {
    (0xc000 | serial & 0xfff) << 48 | address
}
