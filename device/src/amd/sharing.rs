//! Shares allocations between processes as dma-bufs.
//!
//! `hipIpcGetMemHandle` will not do. ROCr serves it by ioctls that Linux's own driver lacks, or else
//! through a socket that hands the memory to any user who asks.

use super::hip::*;
use super::kfd::Kfd;
use super::{Gpu, coarse, managed, rocr};
use crate::gpu::memory::Listing;
use crate::{Descriptor, Error, Exported, Importer, Memory, Result};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

struct Imported {
    gpu: &'static Gpu,
    handle: Handle<std::ffi::c_void>,
    /// Where HIP has mapped the whole buffer, or 0 if it has not. Small allocations share a buffer.
    base: u64,
    offset: u64,
    bytes: usize,
    listing: Option<Listing>,
}

pub fn export(gpu: &Gpu, start: u64, bytes: usize) -> Result<Exported> {
    type Export = unsafe extern "C" fn(u64, usize, &mut i32, &mut u64) -> u32;
    const NAME: &str = "hsa_amd_portable_export_dmabuf";
    let (_current, mut number, mut offset) = (gpu.enter()?, -1, 0);
    // SAFETY: the type is that of `hsa_ext_amd.h`, and the call gives a new descriptor.
    unsafe {
        let export = rocr::function::<Export>(NAME);
        let export = export.ok_or_else(|| Error::Failed(format!("ROCr lacks {NAME}")))?;
        match export(start, bytes, &mut number, &mut offset) {
            0 => Ok(Exported { file: OwnedFd::from_raw_fd(number), offset }),
            status => Err(Error::Failed(format!("{NAME} failed with {status:#x}"))),
        }
    }
}

impl Importer for &'static Gpu {
    fn import(&self, Exported { file, offset }: Exported, bytes: usize) -> Result<Box<dyn Memory>> {
        let gpu = *self;
        let size = Kfd::open().and_then(|kfd| kfd.buffer_bytes(file.as_fd())).ok();
        let Some(size) =
            size.map(|it| it as u64).filter(|&it| offset.saturating_add(bytes as u64) <= it)
        else {
            return Err(Error::Unsupported("memory of another kind of device".into()));
        };
        managed::note_use(gpu)?;
        // CUDA takes the descriptor over and HIP does not, so this closes it only if it is still open.
        let lost = |cause| Error::Failed(format!("cannot keep a dma-buf: {cause}"));
        let file = Descriptor::new(file).map_err(lost)?;
        let (mut handle, mut base) = (null_mut(), null_mut());
        // SAFETY: the descriptions are plain data, and each call writes one pointer.
        let mut imported = unsafe {
            let (mut memory, mut buffer): (
                hipExternalMemoryHandleDesc,
                hipExternalMemoryBufferDesc,
            ) = std::mem::zeroed();
            (memory.type_, memory.size, buffer.size) =
                (hipExternalMemoryHandleTypeOpaqueFd, size, size);
            memory.handle.fd = file.get().map_err(lost)?.as_raw_fd();
            hip!(gpu, hipImportExternalMemory(&mut handle, &memory)).map_err(|it| {
                Error::Failed(format!(
                    "the GPU cannot map the memory, which may be out of its reach: {it}"
                ))
            })?;
            let imported = Box::new(Imported {
                gpu,
                handle: Handle(handle),
                base: 0,
                offset,
                bytes,
                listing: None,
            });
            hip!(gpu, hipExternalMemoryGetMappedBuffer(&mut base, handle, &buffer))?;
            imported
        };
        imported.base = base as u64;
        // Like a mapping, it is closed to the other GPUs.
        imported.listing = Some(Listing::of_mapping(gpu, imported.address(), bytes));
        coarse::add(imported.address(), bytes, false);
        Ok(imported)
    }
}

impl Memory for Imported {
    fn address(&self) -> u64 {
        self.base + self.offset
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        let gpu = self.gpu;
        // SAFETY: nothing uses the memory any more. The mapping and the handle each hold it.
        unsafe {
            if self.listing.take().is_some() {
                coarse::remove(self.address(), self.bytes);
                gpu.mention(hip!(gpu, hipFree(self.base as _)));
            }
            gpu.mention(hip!(gpu, hipDestroyExternalMemory(self.handle.0)));
        }
    }
}
