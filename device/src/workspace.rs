//! Memory that a launch has to itself while it runs.

use crate::Properties;

/// A multiprocessor's share is more than any has of shared memory.
const BYTES_PER_MULTIPROCESSOR: usize = 256 << 10;

/// Enough for the largest cluster.
const LEAST_BYTES: usize = 2 << 20;

#[derive(Clone, Copy)]
pub struct Workspace {
    /// Where the device writes its address in the argument block: a multiple of 8.
    pub offset: usize,
    /// It starts with so many zeros, the same for every launch. One that does not fail leaves them zero.
    pub zeros: usize,
}

impl Workspace {
    pub(crate) const ALIGNMENT: usize = 4096;

    pub fn bytes(device: &Properties) -> usize {
        LEAST_BYTES + device.multiprocessors as usize * BYTES_PER_MULTIPROCESSOR
    }

    pub(crate) fn announce(self, address: u64, arguments: &mut [u128]) {
        let (word, shift) = (&mut arguments[self.offset / 16], 8 * (self.offset % 16));
        *word = *word & !(u128::from(u64::MAX) << shift) | u128::from(address) << shift;
    }
}
