//! Virtual memory on the CPU: pages are a file in memory, and addresses are mapped with no access.

use super::budget::{Budget, Charge, Place};
use super::memory::HUGE_PAGE;
use super::private_pages::PrivatePages;
use crate::sharing::{memory_file, sealed_bytes};
use crate::{Access, Descriptor, Device, Error, Mapping, Memory, Pages, Result, VirtualMemory};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

const RESERVED: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// A file that shrank would crash every process that maps it.
pub const SEALS: i32 = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW;

struct Reservation {
    start: usize,
    bytes: usize,
}

struct MemoryFile {
    file: Descriptor,
    bytes: usize,
    /// `None` for imported pages, which their maker counts.
    _charge: Option<Charge>,
}

pub struct View {
    start: usize,
    bytes: usize,
    _pages: Arc<dyn Pages>,
}

impl View {
    /// For addresses at which the pages have just been mapped.
    pub fn of(pages: Arc<dyn Pages>, start: usize, bytes: usize) -> Arc<Self> {
        // SAFETY: advice changes no contents, and if it is not taken costs only speed.
        unsafe { libc::madvise(start as _, bytes, libc::MADV_HUGEPAGE) };
        Arc::new(Self { start, bytes, _pages: pages })
    }
}

pub fn refusal(action: &str, bytes: usize, cause: io::Error) -> Error {
    Error::OutOfMemory(format!("cannot {action} {bytes} bytes: {cause}"))
}

/// Maps with no access.
///
/// # Safety
/// With `MAP_FIXED`, the addresses are the caller's to replace.
pub unsafe fn map(
    at: usize,
    bytes: usize,
    flags: i32,
    file: i32,
    offset: usize,
) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    match unsafe { libc::mmap(at as _, bytes, libc::PROT_NONE, flags, file, offset as _) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start as usize),
    }
}

fn reserve(bytes: usize, hint: usize) -> io::Result<Reservation> {
    // SAFETY: without `MAP_FIXED` nothing is replaced.
    unsafe { map(hint, bytes, RESERVED, -1, 0) }.map(|start| Reservation { start, bytes })
}

impl VirtualMemory for Arc<Budget> {
    fn granularity(&self) -> usize {
        HUGE_PAGE
    }

    fn reserve(&self, bytes: usize, alignment: usize, hint: u64) -> Result<Box<dyn Memory>> {
        let refused = |cause| refusal("reserve", bytes, cause);
        let exact = reserve(bytes, hint as usize).map_err(refused)?;
        if exact.start.is_multiple_of(alignment) {
            return Ok(Box::new(exact));
        }
        drop(exact);
        let wide = reserve(bytes.saturating_add(alignment), 0).map_err(refused)?;
        let (first, start) = (wide.start, wide.start.next_multiple_of(alignment));
        std::mem::forget(wide);
        drop(Reservation { start: first, bytes: start - first });
        drop(Reservation { start: start + bytes, bytes: first + alignment - start });
        Ok(Box::new(Reservation { start, bytes }))
    }

    fn create(&self, bytes: usize) -> Result<Arc<dyn Pages>> {
        let charge = self.charge(bytes)?.at(Place::File);
        let file = memory_file(bytes, SEALS)
            .and_then(Descriptor::new)
            .map_err(|cause| refusal("allocate", bytes, cause))?;
        Ok(Arc::new(MemoryFile { file, bytes, _charge: Some(charge) }))
    }

    fn create_private(&self, bytes: usize) -> Result<Arc<dyn Pages>> {
        Ok(Arc::new(PrivatePages::new(self, bytes)?))
    }

    fn import(&self, file: OwnedFd) -> Option<Arc<dyn Pages>> {
        let file = File::from(file);
        let bytes =
            sealed_bytes(&file).map(|it| it as usize).filter(|it| it.is_multiple_of(HUGE_PAGE))?;
        Some(Arc::new(MemoryFile { file: Descriptor::new(file).ok()?, bytes, _charge: None }))
    }
}

impl Memory for Reservation {
    fn address(&self) -> u64 {
        self.start as u64
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the addresses are ours. The call refuses a length of zero.
        unsafe { libc::munmap(self.start as _, self.bytes) };
    }
}

impl Pages for MemoryFile {
    fn bytes(&self) -> usize {
        self.bytes
    }

    unsafe fn map(
        self: Arc<Self>,
        address: u64,
        offset: usize,
        bytes: usize,
    ) -> Result<Arc<dyn Mapping>> {
        let file = self.file.get().map_err(|cause| refusal("map", bytes, cause))?.as_raw_fd();
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the caller has reserved the addresses.
        let start = unsafe { map(address as usize, bytes, flags, file, offset) }
            .map_err(|cause| refusal("map", bytes, cause))?;
        Ok(View::of(self, start, bytes))
    }

    fn export(&self) -> Result<OwnedFd> {
        let copy = self
            .file
            .get()
            .and_then(File::try_clone)
            .map_err(|cause| refusal("export", self.bytes, cause))?;
        Ok(copy.into())
    }
}

impl Memory for View {
    fn address(&self) -> u64 {
        self.start as u64
    }
}

impl Mapping for View {
    fn protect(&self, _: &dyn Device, access: Access) -> Result<()> {
        let protection = match access {
            Access::None => libc::PROT_NONE,
            Access::Read => libc::PROT_READ,
            Access::ReadWrite => libc::PROT_READ | libc::PROT_WRITE,
        };
        // SAFETY: the pages are ours.
        match unsafe { libc::mprotect(self.start as _, self.bytes, protection) } {
            0 => Ok(()),
            _ => Err(refusal("change the access to", self.bytes, io::Error::last_os_error())),
        }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the addresses are still reserved for this mapping.
        let _ = unsafe { map(self.start, self.bytes, RESERVED | libc::MAP_FIXED, -1, 0) };
    }
}
