//! The calls, other than ioctls, through which virtual and managed memory reach the driver.

use super::{drm::Device, original, refuse};
use crate::{buffers::Buffer, fail, machine::Gpu, memory, svm};
use libc::{RTLD_NEXT, c_int, c_void};

/// A buffer as one GPU has imported it.
struct Import {
    buffer: Buffer,
    gpu: &'static Gpu,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_import(
    device: &Device,
    _kind: u32,
    descriptor: c_int,
    result: *mut [u64; 2],
) -> c_int {
    let (Ok(buffer), Some(gpu)) = (Buffer::open(descriptor), device.gpu) else {
        fail("only the buffers of virtual memory management can be imported")
    };
    let bytes = buffer.bytes;
    // SAFETY: the caller's structure is a handle and a size.
    unsafe { result.write([Box::into_raw(Box::new(Import { buffer, gpu })) as u64, bytes]) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(_: Option<Box<Import>>) -> c_int {
    0
}

/// As in libdrm, the flags count for nothing: a mapping can be read and written.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_va_op(
    import: &Import,
    offset: u64,
    bytes: u64,
    address: u64,
    _flags: u64,
    operation: u32,
) -> c_int {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;
    let outcome = match (operation, offset) {
        (MAP, 0) => memory::map_buffer(&import.buffer, address..address + bytes, import.gpu),
        (UNMAP, 0) => memory::unmap_buffer(address, import.gpu),
        _ => fail(format!("operation {operation} at byte {offset} of a buffer is not simulated")),
    };
    outcome.map_or_else(|error| -error, |()| 0)
}

/// ROCr prepares with these two to map a buffer for the host, which HIP does not ask for.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(_: &Import, _kind: u32, handle: &mut u32) -> c_int {
    *handle = 0;
    0
}

#[unsafe(no_mangle)]
extern "C" fn drmCommandWriteRead(_: c_int, command: u64, _: *mut c_void, _: u64) -> c_int {
    const GEM_MMAP: u64 = 1;
    if command != GEM_MMAP {
        fail(format!("the render node's command {command} is not simulated"));
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: *mut c_void, bytes: usize) -> c_int {
    svm::unmapped(start as u64..(start as u64).saturating_add(bytes.next_multiple_of(4096) as u64));
    // SAFETY: the caller keeps the original's contract. A lookup could itself unmap memory.
    unsafe { libc::syscall(libc::SYS_munmap, start, bytes) as c_int }
}

/// A thread may be cancelled in it.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn read(file: c_int, to: *mut u8, bytes: usize) -> isize {
    // SAFETY: the caller keeps the original's contract.
    unsafe {
        match svm::read_log(file, bytes) {
            Some(text) if text.is_empty() => refuse(libc::EAGAIN, -1),
            Some(text) => {
                to.copy_from(text.as_ptr(), text.len());
                text.len() as isize
            }
            None => {
                original!(RTLD_NEXT, read: unsafe extern "C-unwind" fn(c_int, *mut u8, usize) -> isize)(
                    file, to, bytes,
                )
            }
        }
    }
}
