//! A descriptor that is kept between calls, in a program that may close every one.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

/// Once the program has closed it, its number may be one of the program's own files. That file is
/// neither used nor closed.
pub struct Descriptor {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Descriptor {
    pub fn new(descriptor: impl Into<OwnedFd>) -> io::Result<Self> {
        let mut file = File::from(descriptor.into());
        // In a program without standard streams, whatever is printed would land here.
        if file.as_raw_fd() <= libc::STDERR_FILENO {
            // SAFETY: the call takes only numbers, and the new descriptor has no other owner.
            file = match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 3) } {
                ..0 => return Err(io::Error::last_os_error()),
                // SAFETY: as above.
                copy => unsafe { File::from_raw_fd(copy) },
            };
        }
        Ok(Self { identity: identity(&file)?, file: ManuallyDrop::new(file) })
    }

    pub fn get(&self) -> io::Result<&File> {
        match identity(&self.file) {
            Ok(identity) if identity == self.identity => Ok(&self.file),
            _ => Err(io::Error::other("the program has closed its descriptor")),
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.get().is_ok() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
