//! Calls into one OpenCL platform, through its own dispatch table.

pub use crate::gpu::Handle;
pub use opencl_sys::*;

use crate::gpu::halt;
use crate::{Error, Result};
use opencl_sys::cl_icd::_cl_icd_dispatch;
use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;

/// The function of a [`Platform`] with this name.
macro_rules! function {
    ($platform:expr, $function:ident) => {
        $crate::intel::opencl::present(stringify!($function), $platform.table().$function)
    };
}

/// Calls a function that returns a status. It needs an `unsafe` block, as the function does.
macro_rules! cl {
    ($platform:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::intel::opencl::function!($platform, $function).and_then(|function| {
            $crate::intel::opencl::check(stringify!($function), function($($argument),*))
        })
    };
}

/// Calls a function that returns an object, and whose last parameter takes the status.
macro_rules! create {
    ($platform:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::intel::opencl::function!($platform, $function).and_then(|function| {
            let mut status = $crate::intel::opencl::CL_SUCCESS;
            let object = function($($argument,)* &mut status);
            $crate::intel::opencl::check(stringify!($function), status).map(|()| object)
        })
    };
}

/// Calls one of the `clGet...Info` functions, and gives the bytes of its answer.
macro_rules! info {
    ($platform:expr, $function:ident($($argument:expr),*)) => {
        $crate::intel::opencl::answer(|size, value, needed| {
            $crate::intel::opencl::cl!($platform, $function($($argument,)* size, value, needed))
        })
    };
}

pub(super) use {cl, create, function, info};

#[derive(Clone, Copy, PartialEq)]
pub struct Platform(pub cl_platform_id);

// SAFETY: any thread may use a platform.
unsafe impl Send for Platform {}
// SAFETY: as above.
unsafe impl Sync for Platform {}

impl Platform {
    /// A driver for OpenCL before 2.1 has a shorter table, so only old functions may be called
    /// until a device has shown that it takes SPIR-V.
    pub fn table(self) -> &'static _cl_icd_dispatch {
        // SAFETY: a platform starts with the address of its table, and drivers stay loaded.
        unsafe { *self.0.cast() }
    }

    /// The driver's library.
    pub fn library(self) -> Option<PathBuf> {
        crate::mapped_file(self.table().clGetPlatformInfo? as usize)
    }

    pub fn devices(self, kind: cl_device_type) -> Vec<cl_device_id> {
        let (mut devices, mut count) = ([null_mut(); 64], 0);
        // SAFETY: there is room for that many. Having no device of the type counts as a failure.
        let _ = unsafe {
            cl!(self, clGetDeviceIDs(self.0, kind, 64, devices.as_mut_ptr(), &mut count))
        };
        devices.into_iter().take(count as usize).collect()
    }

    /// # Safety
    /// The devices are this platform's.
    pub unsafe fn context(self, devices: &[cl_device_id]) -> Result<cl_context> {
        let (count, devices) = (devices.len() as u32, devices.as_ptr());
        let settings = [CL_CONTEXT_PLATFORM, self.0 as cl_context_properties, 0];
        // SAFETY: the caller's promise, and the list of settings ends in zero.
        unsafe {
            create!(self, clCreateContext(settings.as_ptr(), count, devices, None, null_mut()))
        }
    }

    /// # Safety
    /// `F` is the type of that function.
    unsafe fn extension<F>(self, name: &CStr) -> Option<F> {
        let find = self.table().clGetExtensionFunctionAddressForPlatform?;
        // SAFETY: the name is a C string, and the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&find(self.0, name.as_ptr())) }
    }
}

/// The functions of `cl_intel_unified_shared_memory`, for [`cl`] and [`create`].
#[allow(non_snake_case)]
pub struct SharedMemory {
    pub clHostMemAllocINTEL: clHostMemAllocINTEL_t,
    pub clDeviceMemAllocINTEL: clDeviceMemAllocINTEL_t,
    pub clSharedMemAllocINTEL: clSharedMemAllocINTEL_t,
    pub clMemFreeINTEL: clMemFreeINTEL_t,
    pub clSetKernelArgMemPointerINTEL: clSetKernelArgMemPointerINTEL_t,
    pub clEnqueueMemcpyINTEL: clEnqueueMemcpyINTEL_t,
    pub clEnqueueMemFillINTEL: clEnqueueMemFillINTEL_t,
}

impl SharedMemory {
    pub fn of(platform: Platform) -> Self {
        // SAFETY: each field has the type of the function that it is named after.
        unsafe {
            Self {
                clHostMemAllocINTEL: platform.extension(c"clHostMemAllocINTEL"),
                clDeviceMemAllocINTEL: platform.extension(c"clDeviceMemAllocINTEL"),
                clSharedMemAllocINTEL: platform.extension(c"clSharedMemAllocINTEL"),
                clMemFreeINTEL: platform.extension(c"clMemFreeINTEL"),
                clSetKernelArgMemPointerINTEL: platform.extension(c"clSetKernelArgMemPointerINTEL"),
                clEnqueueMemcpyINTEL: platform.extension(c"clEnqueueMemcpyINTEL"),
                clEnqueueMemFillINTEL: platform.extension(c"clEnqueueMemFillINTEL"),
            }
        }
    }

    pub fn table(&self) -> &Self {
        self
    }
}

pub fn present<F>(name: &str, function: Option<F>) -> Result<F> {
    halt::check_not_exiting()?;
    function.ok_or_else(|| Error::Failed(format!("the OpenCL driver lacks {name}")))
}

pub fn check(function: &str, status: cl_int) -> Result<()> {
    macro_rules! name {
        ($($known:ident)*) => {
            match status {
                $($known => stringify!($known).to_owned(),)*
                other => format!("error {other}"),
            }
        };
    }
    if status == CL_SUCCESS {
        return Ok(());
    }
    let name = name!(
        CL_DEVICE_NOT_AVAILABLE CL_COMPILER_NOT_AVAILABLE CL_MEM_OBJECT_ALLOCATION_FAILURE
        CL_OUT_OF_RESOURCES CL_OUT_OF_HOST_MEMORY CL_BUILD_PROGRAM_FAILURE CL_INVALID_VALUE
        CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST CL_INVALID_BINARY CL_INVALID_BUILD_OPTIONS
        CL_INVALID_KERNEL_NAME CL_INVALID_ARG_SIZE CL_INVALID_ARG_VALUE CL_INVALID_WORK_GROUP_SIZE
        CL_INVALID_GLOBAL_WORK_SIZE CL_INVALID_BUFFER_SIZE CL_INVALID_OPERATION
    );
    let message = format!("{function} failed with {name}");
    Err(match status {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => Error::OutOfMemory(message),
        _ => Error::Failed(message),
    })
}

/// The answer of a query that takes its room, its buffer and where to put the size it needs.
#[derive(Default)]
pub struct Answer(pub Vec<u8>);

pub fn answer(query: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<Answer> {
    let mut size = 0;
    query(0, null_mut(), &mut size)?;
    let mut words = vec![0u64; size.div_ceil(8)];
    if size != 0 {
        query(size, words.as_mut_ptr().cast(), null_mut())?;
    }
    Ok(Answer(words.into_iter().flat_map(u64::to_le_bytes).take(size).collect()))
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').trim().to_owned()
    }

    /// As an array of unsigned numbers of `size` bytes.
    pub fn numbers(&self, size: usize) -> Vec<u64> {
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
        self.0.chunks(size).map(number).collect()
    }

    /// As one unsigned number of any size.
    pub fn number(&self) -> u64 {
        self.numbers(8).first().copied().unwrap_or(0)
    }
}
