//! The heap behind `malloc` and `free` in kernels.
//!
//! The allocator is PTX, which joins any module that declares one of its functions, so it is the
//! same on every device. Whoever launches kernels provides its memory, as [`Layout`] describes.

use anywarp_ptx::Library;

pub(crate) const ALLOCATOR: Library = Library {
    text: include_str!("allocator.ptx"),
    functions: &["malloc", "free", "__cuda_syscall_aligned_malloc"],
};

/// CUDA's default for `cudaLimitMallocHeapSize`.
pub const DEFAULT_BYTES: usize = 8 << 20;

/// What one word of the allocator's map describes. The blocks start at a multiple of this too.
const PAGE_BYTES: usize = 1024;

const HEADER_BYTES: usize = 24;

/// A heap's memory: its header, zeros up to the end of the bookkeeping, and then the blocks.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pages: usize,
}

impl Layout {
    /// A heap from which `bytes` can be allocated.
    pub fn new(bytes: usize) -> Self {
        Self { pages: bytes.div_ceil(PAGE_BYTES) }
    }

    pub fn header(self) -> [u8; HEADER_BYTES] {
        let fields = [self.pages, self.bookkeeping_bytes(), 0].map(|it| (it as u64).to_le_bytes());
        std::array::from_fn(|at| fields[at / 8][at % 8])
    }

    pub fn bookkeeping_bytes(self) -> usize {
        (HEADER_BYTES + 8 * self.pages).next_multiple_of(PAGE_BYTES)
    }

    pub fn total_bytes(self) -> usize {
        self.pages.saturating_mul(PAGE_BYTES).saturating_add(self.bookkeeping_bytes())
    }
}
