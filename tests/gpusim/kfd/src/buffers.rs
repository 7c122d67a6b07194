//! A GPU's memory that has no address, for virtual memory management.
//!
//! ROCr exports it as a dma-buf, imports that into libdrm for each GPU, and maps it there. Here a
//! dma-buf is a file in memory, whose name tells its GPU.

use crate::{
    Errno,
    machine::{Gpu, MACHINE},
};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    ffi::CString,
    fs::{self, File},
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd},
};

const NAME: &str = "gpusim-vram-";

/// Set in a handle, which otherwise is an address.
const MARK: u64 = 1 << 63;

/// By handle, each with whether this process has allocated it.
static BUFFERS: Mutex<BTreeMap<u64, (Buffer, bool)>> = Mutex::new(BTreeMap::new());

pub struct Buffer {
    pub file: File,
    pub bytes: u64,
    pub owner: &'static Gpu,
}

impl Buffer {
    pub fn open(descriptor: i32) -> Result<Self, Errno> {
        let open = || {
            let link = fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
            let id = link.to_str()?.split_once(NAME)?.1.split(' ').next()?.parse().ok()?;
            // SAFETY: the descriptor has just been seen to be open.
            let file = File::from(
                unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().ok()?,
            );
            Some(Self { bytes: file.metadata().ok()?.len(), file, owner: MACHINE.gpu(id).ok()? })
        };
        open().ok_or(libc::EINVAL)
    }

    /// Gives its handle.
    pub fn keep(self, is_own: bool) -> u64 {
        let handle = MARK | self.file.as_raw_fd() as u64;
        BUFFERS.lock().insert(handle, (self, is_own));
        handle
    }
}

pub fn create(owner: &'static Gpu, bytes: u64) -> Result<Buffer, Errno> {
    let name = CString::new(format!("{NAME}{}", owner.id())).or(Err(libc::EINVAL))?;
    // SAFETY: the name is a C string, and a new descriptor has no other owner.
    let file = unsafe {
        match libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) {
            ..0 => return Err(libc::ENOMEM),
            descriptor => File::from_raw_fd(descriptor),
        }
    };
    file.set_len(bytes).or(Err(libc::ENOMEM))?;
    Ok(Buffer { file, bytes, owner })
}

/// Says whether the handle was a buffer's.
pub fn free(handle: u64) -> bool {
    BUFFERS.lock().remove(&handle).is_some()
}

pub fn export(handle: u64) -> Result<i32, Errno> {
    if handle & MARK == 0 {
        return crate::memory::export(handle);
    }
    let copy = BUFFERS.lock().get(&handle).ok_or(libc::EINVAL)?.0.file.try_clone();
    copy.map(IntoRawFd::into_raw_fd).or(Err(libc::EMFILE))
}

pub fn bytes_on(gpu: &Gpu) -> u64 {
    let buffers = BUFFERS.lock();
    let own = buffers.values().filter(|(it, is_own)| *is_own && it.owner.index == gpu.index);
    own.map(|(it, _)| it.bytes).sum()
}
