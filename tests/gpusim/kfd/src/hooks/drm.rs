//! The little that ROCm asks of libdrm. A device's handle is its render node and GPU.

use super::files::open;
use crate::machine::Gpu;
use libc::{c_char, c_int};
use std::{cell::Cell, ffi::CString};

thread_local! {
    /// All render nodes are the same file, but ROCm hands one to libdrm straight after opening it.
    pub static LAST_OPENED: Cell<Option<&'static Gpu>> = const { Cell::new(None) };
}

pub struct Device {
    file: c_int,
    pub gpu: Option<&'static Gpu>,
}

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(minor: u32) -> c_int {
    let path = CString::new(format!("/dev/dri/renderD{minor}")).unwrap_or_default();
    // SAFETY: the path is a C string.
    unsafe { open(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    file: c_int,
    major: *mut u32,
    minor: *mut u32,
    device: *mut *mut Device,
) -> c_int {
    // SAFETY: the caller passes three places to write to.
    unsafe {
        (*major, *minor) = (3, 57);
        *device =
            Box::into_raw(Box::new(Device { file: libc::dup(file), gpu: LAST_OPENED.take() }));
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(device: Box<Device>) -> c_int {
    // SAFETY: the descriptor is the device's own.
    unsafe { libc::close(device.file) }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(device: &Device) -> c_int {
    device.file
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(device: &Device) -> *const c_char {
    device.gpu.map_or(std::ptr::null(), |gpu| gpu.marketing_name.as_ptr())
}

/// Fills the start of `amdgpu_gpu_info`: three ids, the family, and the flags that mark an APU.
#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(device: &Device, info: *mut [u32; 6]) -> c_int {
    let family = match device.gpu.map(|gpu| gpu.version[0]) {
        Some(9) => 141,
        Some(10) => 143,
        Some(11) => 145,
        Some(12) => 152,
        _ => 0,
    };
    let is_apu = |gpu: &Gpu| matches!(gpu.version, [10, 3, 3 | 5 | 6] | [11, 0, 3] | [11, 5, _]);
    // SAFETY: the caller's structure is longer than this.
    unsafe { info.write([0, 0, 0, family, device.gpu.is_some_and(is_apu).into(), 0]) };
    0
}
