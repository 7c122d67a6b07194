//! Shares the CPU device's memory with other processes.
//!
//! Allocations are private pages, since Linux seldom makes shared ones huge. The first export moves
//! them to a file in memory, at the same addresses, while kernels may be running. Piece by piece, the
//! pages are closed to writes, copied to the file, and replaced by it. A thread that writes to a
//! closed piece faults, waits in the signal handler until the piece is back, and writes again.

use super::budget::Budget;
use super::kernel::signals;
use super::mapping::SEALS;
use super::memory::HUGE_PAGE;
use super::pages::{PAGE, Pages};
use super::slabs::SLACK;
use crate::sharing::{memory_file, sealed_bytes};
use crate::{Descriptor, Error, Exported, Importer, Memory, Result};
use parking_lot::Mutex;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

/// The most that exists twice at a time, and for whose copy a kernel waits.
const PIECE: usize = 4 * HUGE_PAGE;

const READ_AND_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// Pages that can be exported.
pub struct Region {
    pub pages: Pages,
    /// From the first export on, the file and how many bytes have moved to it.
    file: Mutex<Option<(Descriptor, usize)>>,
}

struct Imported {
    address: u64,
    _pages: Pages,
}

/// # Safety
/// The addresses are the caller's to replace.
unsafe fn overlay(start: usize, bytes: usize, file: &File, offset: usize) -> io::Result<()> {
    let (flags, file) = (libc::MAP_SHARED | libc::MAP_FIXED, file.as_raw_fd());
    // SAFETY: the caller's promise. Advice that is not taken costs only speed.
    unsafe {
        if libc::mmap(start as _, bytes, READ_AND_WRITE, flags, file, offset as _)
            == libc::MAP_FAILED
        {
            return Err(io::Error::last_os_error());
        }
        libc::madvise(start as _, bytes, libc::MADV_HUGEPAGE);
    }
    Ok(())
}

/// Pages of zeros are left out, so that untouched memory stays so.
fn copy_out(bytes: &[u8], file: &File, mut offset: usize) -> io::Result<()> {
    let is_blank = |page: &[u8; PAGE]| *page == [0; PAGE];
    for run in bytes.as_chunks().0.chunk_by(|a, b| is_blank(a) == is_blank(b)) {
        if !is_blank(&run[0]) {
            file.write_all_at(run.as_flattened(), offset as u64)?;
        }
        offset += run.len() * PAGE;
    }
    Ok(())
}

/// # Safety
/// The pages are the caller's, and can be read and written.
unsafe fn move_piece(start: usize, bytes: usize, file: &File, offset: usize) -> io::Result<()> {
    // SAFETY: the caller's promise, and nothing changes the pages while they are read.
    signals::holding_writers(|| unsafe {
        if libc::mprotect(start as _, bytes, libc::PROT_READ) != 0 {
            return Err(io::Error::last_os_error());
        }
        copy_out(std::slice::from_raw_parts(start as _, bytes), file, offset)
            .and_then(|()| overlay(start, bytes, file, offset))
            .inspect_err(|_| _ = libc::mprotect(start as _, bytes, READ_AND_WRITE))
    })
}

impl Region {
    pub fn zeroed(len: usize) -> io::Result<Self> {
        Ok(Self { pages: Pages::zeroed(len)?, file: Mutex::default() })
    }

    /// Whether its pages are a file's.
    pub fn is_shared(&self) -> bool {
        self.file.lock().is_some()
    }

    /// A move that fails is taken up again by the next call.
    pub fn export(&self, address: usize) -> Result<Exported> {
        let (start, len, mut state) =
            (self.pages.start() as usize, self.pages.len(), self.file.lock());
        // A huge page of the file must be one of the addresses too.
        let lead = start % HUGE_PAGE;
        let mut export = || {
            let (file, moved) = match &mut *state {
                Some(begun) => begun,
                none => none.insert((Descriptor::new(memory_file(lead + len, SEALS)?)?, 0)),
            };
            let file = file.get()?;
            while *moved < len {
                let bytes = (PIECE - (lead + *moved) % PIECE).min(len - *moved);
                // SAFETY: the pages are ours.
                unsafe { move_piece(start + *moved, bytes, file, lead + *moved) }?;
                *moved += bytes;
            }
            Ok(Exported { file: file.try_clone()?.into(), offset: (lead + address - start) as u64 })
        };
        export().map_err(|cause: io::Error| {
            Error::OutOfMemory(format!("cannot share {len} bytes: {cause}"))
        })
    }
}

impl Importer for Budget {
    fn import(&self, from: Exported, bytes: usize) -> Result<Box<dyn Memory>> {
        let (file, offset) = (File::from(from.file), from.offset as usize);
        let end = offset.saturating_add(bytes);
        let Some(size) = sealed_bytes(&file).filter(|&size| end as u64 <= size) else {
            return Err(Error::Unsupported("memory of another kind of device".into()));
        };
        let first = offset.saturating_sub(SLACK) / PAGE * PAGE;
        let len = (end + SLACK).min(size as usize) - first;
        let refused = |cause| Error::OutOfMemory(format!("cannot map {bytes} bytes: {cause}"));
        let pages = Pages::zeroed(len).map_err(refused)?;
        // SAFETY: the pages are ours.
        unsafe { overlay(pages.start() as usize, pages.len(), &file, first) }.map_err(refused)?;
        Ok(Box::new(Imported {
            address: (pages.start() as usize + offset - first) as u64,
            _pages: pages,
        }))
    }
}

impl Memory for Imported {
    fn address(&self) -> u64 {
        self.address
    }
}
