//! What differs between devices.

use crate::MAX_SHARED_BYTES;
use anywarp_contract::Target;

/// A GPU hands out shared memory in units of this size, and a block's barriers may take one.
const GPU_SHARED_UNIT: u32 = 1024;

/// What a device is, and its true limits.
#[derive(Clone, Debug)]
pub struct Properties {
    pub name: String,
    pub target: Target,
    pub memory_bytes: u64,
    pub multiprocessors: u32,
    /// How many blocks, and how many threads, one multiprocessor keeps resident.
    pub resident_blocks: u32,
    pub resident_threads: u32,
    /// The most shared memory that the hardware gives a block. See [`MAX_SHARED_BYTES`].
    pub shared_bytes: u32,
    /// What the blocks on one multiprocessor have between them.
    pub resident_shared_bytes: u32,
    pub clock_khz: u32,
    pub cache_bytes: u32,
    /// Whether the host may touch [`crate::MemoryKind::Managed`] memory while kernels run.
    pub coherent: bool,
    /// Whether [`crate::Device::map`] works.
    pub registers_memory: bool,
    /// Whether loading code runs [`crate::driver_compiler`].
    pub compiles_on_load: bool,
    pub word_access: WordAccess,
    /// `None` for the CPU.
    pub board: Option<Board>,
}

/// Who should write a word of memory in a queue's order, and who should wait for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordAccess {
    /// A host thread does both, as it reaches all the device's memory.
    Host,
    /// A kernel writes, and a host thread waits.
    KernelsWrite,
    Kernels,
}

impl Properties {
    /// How many blocks of this size one multiprocessor keeps resident, whatever registers they use.
    pub fn occupancy(&self, threads: u32, shared_bytes: u32) -> u32 {
        let (resident, taken) = match self.board {
            Some(board) => (
                board.assured_threads,
                shared_bytes.next_multiple_of(GPU_SHARED_UNIT) + GPU_SHARED_UNIT,
            ),
            None => (self.resident_threads, shared_bytes.max(1)),
        };
        let by_threads = resident / threads.next_multiple_of(32);
        let blocks = self.resident_blocks.min(by_threads).min(self.resident_shared_bytes / taken);
        // A block with more than the hardware gives it runs from a slab, which holds only a few.
        let blocks = if shared_bytes > self.shared_bytes { 0 } else { blocks };
        blocks.max((shared_bytes <= MAX_SHARED_BYTES).into())
    }

    /// The most shared memory for each of so many blocks on one multiprocessor.
    pub fn shared_bytes_for_each(&self, blocks: u32) -> u32 {
        let share = (self.resident_shared_bytes / blocks).min(self.shared_bytes);
        match self.board {
            Some(_) if blocks > 1 => (share / GPU_SHARED_UNIT).saturating_sub(1) * GPU_SHARED_UNIT,
            _ => share,
        }
    }
}

/// What only a GPU has.
#[derive(Clone, Copy, Debug)]
pub struct Board {
    /// The domain, the bus and the device.
    pub pci_address: [u32; 3],
    pub memory_clock_khz: u32,
    pub memory_bus_bits: u32,
    /// The threads that a multiprocessor keeps resident however many registers they use.
    pub assured_threads: u32,
    /// How many times as fast `f32` arithmetic is as `f64`.
    pub f64_ratio: u32,
    /// Whether its memory is the host's.
    pub is_integrated: bool,
    pub has_ecc: bool,
}

impl Board {
    /// Where Linux keeps one fact about the PCI device.
    pub(crate) fn pci_path(&self, name: &str) -> String {
        let [domain, bus, slot] = self.pci_address;
        format!("/sys/bus/pci/devices/{domain:04x}:{bus:02x}:{slot:02x}.0/{name}")
    }

    /// A number that Linux keeps about the PCI device, such as `numa_node` or `vendor`.
    pub fn pci_fact(&self, name: &str) -> Option<i32> {
        let text = std::fs::read_to_string(self.pci_path(name)).ok()?;
        match text.trim().strip_prefix("0x") {
            Some(digits) => i32::from_str_radix(digits, 16).ok(),
            None => text.trim().parse().ok(),
        }
    }
}
