//! Anonymous pages between two guards, at which a kernel that runs off either end faults.

use std::{io, ptr};

/// Wide enough that a block of threads with a page each does not step over it.
const GUARD: usize = 4 << 20;
const PAGE: usize = 4096;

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
