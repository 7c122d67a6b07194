//! Calls into the kernel driver, as Linux's `kfd_ioctl.h` declares them.
//!
//! For managed memory HIP falls short in three ways. Its prefetch blocks the caller until the stream
//! and all host functions have run. It gives every GPU access, so that the memory stays on the host
//! unless all are in one XGMI hive. And it cannot say what the host has taken back.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};

pub const NODE: &str = "/dev/kfd";

pub const PAGE: u64 = 4096;

/// The places that are no GPU.
pub const HOST: u32 = 0;
pub const NOWHERE: u32 = u32::MAX;

/// The flag of fine-grained memory.
pub const COHERENT: u32 = 2;

const GET_DMABUF_INFO: u8 = 0x1c;
const SMI_EVENTS: u8 = 0x1f;
const SVM: u8 = 0x20;

const MIGRATE_START: u32 = 5;
const TRIGGER_CPU_FAULT: &str = "2";
/// The driver drops a line of up to 96 bytes if its buffer, of at least 1,024, lacks the room.
const COMPLETE_BYTES: usize = 1024 - 96;

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Attribute {
    Preferred = 0,
    /// Setting it moves the memory before the call returns.
    Prefetch = 1,
    Access = 2,
    NoAccess = 4,
    SetFlags = 5,
}

pub struct Kfd(File);

/// The log of one GPU's migrations.
pub struct Migrations(File);

pub fn open() -> io::Result<File> {
    File::options().read(true).write(true).open(NODE)
}

impl Kfd {
    /// Every descriptor of a process names the same GPUs and memory.
    pub fn open() -> io::Result<Self> {
        open().map(Self)
    }

    /// # Safety
    /// The words are what this ioctl takes.
    unsafe fn ioctl(&self, number: u8, words: &mut [u64]) -> io::Result<()> {
        let request = 3 << 30 | size_of_val(words) << 16 | usize::from(b'K') << 8 | number as usize;
        // SAFETY: the caller's promise.
        while unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, words.as_mut_ptr()) } != 0 {
            let error = io::Error::last_os_error();
            if !matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN)) {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Gives the last attribute's value.
    fn svm(
        &self,
        gets: bool,
        pages: Range<u64>,
        attributes: &[(Attribute, u32)],
    ) -> io::Result<u32> {
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let mut words = vec![pages.start, pages.end - pages.start];
        words.push(pair(gets.into(), attributes.len() as u32));
        words.extend(attributes.iter().map(|&(kind, value)| pair(kind as u32, value)));
        // SAFETY: the words are a `kfd_ioctl_svm_args` with its attributes.
        unsafe { self.ioctl(SVM, &mut words) }?;
        Ok((words[words.len() - 1] >> 32) as u32)
    }

    pub fn set(&self, pages: Range<u64>, attributes: &[(Attribute, u32)]) -> io::Result<()> {
        self.svm(false, pages, attributes).map(drop)
    }

    pub fn get(&self, pages: Range<u64>, attribute: Attribute) -> io::Result<u32> {
        self.svm(true, pages, &[(attribute, 0)])
    }

    /// Fails for a file that is not a GPU's exported memory.
    pub fn buffer_bytes(&self, file: BorrowedFd) -> io::Result<usize> {
        let mut words = [0, 0, 0, (file.as_raw_fd() as u64) << 32];
        // SAFETY: the words are a `kfd_ioctl_get_dmabuf_info_args` that asks for no metadata.
        unsafe { self.ioctl(GET_DMABUF_INFO, &mut words) }.map(|()| words[0] as usize)
    }

    /// Before Linux 6.0 the log stays empty.
    pub fn migrations(&self, gpu_id: u32) -> io::Result<Migrations> {
        let mut words = [gpu_id.into()];
        // SAFETY: the word is a `kfd_ioctl_smi_events_args`, which returns a new descriptor.
        let mut file = unsafe {
            self.ioctl(SMI_EVENTS, &mut words)?;
            let descriptor = (words[0] >> 32) as i32;
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            File::from_raw_fd(descriptor)
        };
        file.write_all(&(1u64 << (MIGRATE_START - 1)).to_ne_bytes())?;
        Ok(Migrations(file))
    }
}

impl Migrations {
    /// The pages that the host has touched since the last call, or `None` if the log overflowed.
    pub fn taken_back(&self) -> Option<Vec<Range<u64>>> {
        let (mut text, mut part) = (Vec::new(), [0; 1024]);
        // It never blocks, and fails when it is empty.
        while let Ok(length @ 1..) = (&self.0).read(&mut part) {
            text.extend_from_slice(&part[..length]);
        }
        let lines = str::from_utf8(&text).ok().filter(|_| text.len() <= COMPLETE_BYTES)?.lines();
        Some(lines.filter_map(touched_pages).collect())
    }
}

/// A line is `5 TIME -PID @PAGE(COUNT) FROM->TO PREFETCH:PREFERRED TRIGGER`.
fn touched_pages(line: &str) -> Option<Range<u64>> {
    let mut fields = line.split_once('@')?.1.split(['(', ')', ' ']).filter(|it| !it.is_empty());
    let mut number = || u64::from_str_radix(fields.next()?, 16).ok();
    let (first, count) = (number()?, number()?);
    (fields.nth(2)? == TRIGGER_CPU_FAULT).then_some(first * PAGE..(first + count) * PAGE)
}
