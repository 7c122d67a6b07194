//! Anonymous pages between two guards, at which a kernel that runs off either end faults.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{io, ptr};

/// Wide enough that a block of threads with a page each does not step over it.
const GUARD: usize = 4 << 20;
pub const PAGE: usize = 4096;

static EVER_MAPPED: AtomicU64 = AtomicU64::new(0);

/// All the address space that has been taken so far, whether or not it still is.
pub fn ever_mapped() -> u64 {
    EVER_MAPPED.load(Relaxed)
}

/// The bytes of a mapped range that have no page yet. Moves its start past those that have.
pub fn untouched(range: &mut Range<usize>) -> usize {
    let (mut states, mut missing) = ([0u8; 4096], 0);
    for start in (range.start / PAGE * PAGE..range.end).step_by(states.len() * PAGE) {
        let count = (range.end - start).div_ceil(PAGE).min(states.len());
        // SAFETY: the call writes one byte for each page.
        unsafe { libc::mincore(start as _, count * PAGE, states.as_mut_ptr()) };
        missing += states[..count].iter().filter(|&state| state & 1 == 0).count();
        if missing == 0 {
            range.start = start + count * PAGE;
        }
    }
    missing * PAGE
}

pub struct Pages {
    start: *mut u8,
    len: usize,
    guard: usize,
}

// SAFETY: it owns its pages, and gives them out only as a raw pointer.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub fn zeroed(len: usize) -> io::Result<Self> {
        Self::with_guards(len, GUARD)
    }

    /// A copy of `code` that can be executed and no longer written.
    pub fn executable(code: &[u8]) -> io::Result<Self> {
        let pages = Self::with_guards(code.len(), 0)?;
        // SAFETY: the pages are ours, writable, and as long as `code`.
        unsafe { pages.start.copy_from_nonoverlapping(code.as_ptr(), code.len()) };
        pages.protect(libc::PROT_READ | libc::PROT_EXEC)
    }

    fn with_guards(len: usize, guard: usize) -> io::Result<Self> {
        let (len, flags) = (len.next_multiple_of(PAGE), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping touches no existing memory.
        let all =
            unsafe { libc::mmap(ptr::null_mut(), len + 2 * guard, libc::PROT_NONE, flags, -1, 0) };
        if all == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        EVER_MAPPED.fetch_add((len + 2 * guard) as u64, Relaxed);
        let pages = Self { start: all.cast::<u8>().wrapping_add(guard), len, guard };
        pages.protect(libc::PROT_READ | libc::PROT_WRITE)
    }

    fn protect(self, protection: i32) -> io::Result<Self> {
        // SAFETY: the pages are ours.
        match unsafe { libc::mprotect(self.start.cast(), self.len, protection) } {
            0 => Ok(self),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and their users hold this.
        unsafe { libc::munmap(self.start.sub(self.guard).cast(), self.len + 2 * self.guard) };
    }
}
