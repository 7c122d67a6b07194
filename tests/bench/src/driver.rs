//! CUDA's driver API, and HIP's twin of it.

use anyhow::Result;
use libloading::Library;
use std::{
    ffi::{CString, c_char, c_void},
    path::Path,
    ptr::null_mut,
};

pub type Handle = *mut c_void;

/// Calls a driver function, given each argument with its C type.
macro_rules! call {
    ($driver:expr, $name:ident($($value:expr => $type:ty),*)) => {{
        let name = $driver.api.$name;
        type Function = unsafe extern "C" fn($($type),*) -> u32;
        // SAFETY: every use gives the types of `cuda.h`, and pointers that outlive the call.
        let status = unsafe { $driver.library.get::<Function>(name.as_bytes())?($($value),*) };
        anyhow::ensure!(status == 0, "{name} failed with error {status}");
    }};
}
pub(crate) use call;

/// The names of the functions, whose signatures are the same in both libraries.
pub struct Api {
    pub init: &'static str,
    pub retain_context: &'static str,
    pub set_context: &'static str,
    pub load: &'static str,
    pub function: &'static str,
    pub allocate: &'static str,
    pub upload: &'static str,
    pub download: &'static str,
    pub launch: &'static str,
    pub create_stream: &'static str,
    pub synchronise: &'static str,
}

pub const CUDA: Api = Api {
    init: "cuInit",
    retain_context: "cuDevicePrimaryCtxRetain",
    set_context: "cuCtxSetCurrent",
    load: "cuModuleLoadData",
    function: "cuModuleGetFunction",
    allocate: "cuMemAlloc_v2",
    upload: "cuMemcpyHtoD_v2",
    download: "cuMemcpyDtoH_v2",
    launch: "cuLaunchKernel",
    create_stream: "cuStreamCreate",
    synchronise: "cuCtxSynchronize",
};

pub const HIP: Api = Api {
    init: "hipInit",
    retain_context: "hipDevicePrimaryCtxRetain",
    set_context: "hipCtxSetCurrent",
    load: "hipModuleLoadData",
    function: "hipModuleGetFunction",
    allocate: "hipMalloc",
    upload: "hipMemcpyHtoD",
    download: "hipMemcpyDtoH",
    launch: "hipModuleLaunchKernel",
    create_stream: "hipStreamCreateWithFlags",
    synchronise: "hipDeviceSynchronize",
};

#[derive(Clone, Copy)]
pub struct Driver {
    pub library: &'static Library,
    pub api: &'static Api,
}

impl Driver {
    /// Also makes the first device's context current.
    pub fn open(api: &'static Api, library: &Path) -> Result<Self> {
        // SAFETY: a CUDA driver does nothing unsound on loading, and this one is never unloaded.
        let library = unsafe { Library::new(library) }?;
        let (driver, mut context) =
            (Self { library: Box::leak(Box::new(library)), api }, null_mut());
        call!(driver, init(0 => u32));
        call!(driver, retain_context(&mut context => *mut Handle, 0 => i32));
        call!(driver, set_context(context => Handle));
        Ok(driver)
    }

    pub fn module(self, image: &'static [u8]) -> Result<Handle> {
        let mut module = null_mut();
        call!(self, load(&mut module => *mut Handle, image.as_ptr() => *const u8));
        Ok(module)
    }

    pub fn function(self, module: Handle, name: &str) -> Result<Handle> {
        let (mut function, name) = (null_mut(), CString::new(name)?);
        call!(self, function(
            &mut function => *mut Handle, module => Handle, name.as_ptr() => *const c_char
        ));
        Ok(function)
    }
}
