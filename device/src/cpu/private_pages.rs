//! Pages that are mapped at several addresses of this process, and take none of its descriptors.

use super::budget::{Budget, Charge, Place};
use super::mapping::{View, map, refusal};
use crate::{Error, Mapping, Pages, Result};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub struct PrivatePages {
    /// A mapping without access, of which the others are copies.
    start: usize,
    bytes: usize,
    _charge: Charge,
}

impl PrivatePages {
    pub fn new(budget: &Arc<Budget>, bytes: usize) -> Result<Self> {
        let _charge = budget.charge(bytes)?.at(Place::File);
        // SAFETY: without `MAP_FIXED` nothing is replaced.
        let start = unsafe { map(0, bytes, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1, 0) }
            .map_err(|cause| refusal("allocate", bytes, cause))?;
        Ok(Self { start, bytes, _charge })
    }
}

impl Pages for PrivatePages {
    fn bytes(&self) -> usize {
        self.bytes
    }

    unsafe fn map(
        self: Arc<Self>,
        address: u64,
        offset: usize,
        bytes: usize,
    ) -> Result<Arc<dyn Mapping>> {
        let (from, flags) = (self.start + offset, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: the caller has reserved the addresses. An old size of 0 keeps the old mapping.
        match unsafe { libc::mremap(from as _, 0, bytes, flags, address as *mut libc::c_void) } {
            libc::MAP_FAILED => Err(refusal("map", bytes, io::Error::last_os_error())),
            start => Ok(View::of(self, start as usize, bytes)),
        }
    }

    fn export(&self) -> Result<OwnedFd> {
        Err(Error::Unsupported("exporting private pages".into()))
    }
}

impl Drop for PrivatePages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.start as _, self.bytes) };
    }
}
