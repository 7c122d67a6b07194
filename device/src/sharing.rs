//! Memory that several processes use.

use crate::{Memory, Result};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// What another process needs to map some memory.
pub struct Exported {
    pub file: OwnedFd,
    /// Where the memory starts in the file.
    pub offset: u64,
}

pub trait Importer: Send + Sync {
    /// Maps what [`Memory::export`] gave in any process, for this device's kernels. The memory
    /// lasts as long as any process has it.
    fn import(&self, from: Exported, bytes: usize) -> Result<Box<dyn Memory>>;
}

/// A file in memory, of zeros, with these seals.
pub fn memory_file(bytes: usize, seals: i32) -> io::Result<File> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a C string.
    let file = match unsafe { libc::memfd_create(c"anywarp".as_ptr(), flags) } {
        ..0 => return Err(io::Error::last_os_error()),
        // SAFETY: a new descriptor has no other owner.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.set_len(bytes as u64)?;
    // SAFETY: the call takes only numbers.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) } {
        0 => Ok(file),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The length of a file in memory that cannot shrink, which would crash whoever maps it.
pub fn sealed_bytes(file: &File) -> Option<u64> {
    // SAFETY: the call takes only numbers.
    let seals = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GET_SEALS) };
    Some(file.metadata().ok()?.len()).filter(|_| seals >= 0 && seals & libc::F_SEAL_SHRINK != 0)
}
