//! The steps of a simple program, each of which waits for its work but for a launch.

use crate::abi::{CUdevice_attribute, CUfunction, CUmodule, CUstream};
use crate::{Driver, Result, call};
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

/// It stays loaded as long as its context lives.
#[derive(Clone, Copy)]
pub struct Module(pub CUmodule);

#[derive(Clone, Copy)]
pub struct Function(pub CUfunction);

/// What may be copied to and from a device.
///
/// # Safety
/// The type has no padding, and any bits are a value of it.
pub unsafe trait Element: Copy + Default {}

// SAFETY: it is a plain number.
unsafe impl Element for u8 {}
// SAFETY: as above.
unsafe impl Element for u32 {}
// SAFETY: as above.
unsafe impl Element for u64 {}
// SAFETY: as above.
unsafe impl Element for f32 {}
// SAFETY: as above.
unsafe impl Element for f64 {}

/// The arguments of `cuLaunchKernel`.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub function: Function,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: CUstream,
    /// The address of each argument's value.
    pub arguments: &'a [*const c_void],
    pub extra: &'a [*const c_void],
}

impl Launch<'_> {
    /// On the legacy stream, with no arguments and no dynamic shared memory.
    pub fn new(function: Function, grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            function,
            grid,
            block,
            shared_bytes: 0,
            stream: null_mut(),
            arguments: &[],
            extra: &[],
        }
    }
}

impl Driver {
    /// Starts the driver, and makes the device's primary context current.
    pub fn enter_primary_context(&self, device: i32) -> Result<()> {
        let mut context = null_mut();
        // SAFETY: the only pointers are to `context` and the driver's own.
        unsafe {
            call!(self, cuInit(0))?;
            call!(self, cuDevicePrimaryCtxRetain(&mut context, device))?;
            call!(self, cuCtxSetCurrent(context))
        }
    }

    /// The same with a new context, which no earlier fault has spoiled.
    pub fn enter_new_context(&self, device: i32) -> Result<()> {
        let mut context = null_mut();
        // SAFETY: the only pointer is to `context`.
        unsafe {
            call!(self, cuInit(0))
                .and_then(|()| call!(self, cuCtxCreate_v2(&mut context, 0, device)))
        }
    }

    pub fn attribute(&self, device: i32, attribute: CUdevice_attribute) -> Result<i32> {
        let mut value = 0;
        // SAFETY: the pointer outlives the call.
        unsafe { call!(self, cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value)
    }

    pub fn load_ptx(&self, text: &CStr) -> Result<Module> {
        // SAFETY: the text ends with its zero.
        unsafe { self.load_image(text.to_bytes_with_nul()) }
    }

    /// # Safety
    /// The image is whole, since the driver learns its length from its contents.
    pub unsafe fn load_image(&self, image: &[u8]) -> Result<Module> {
        let mut module = null_mut();
        // SAFETY: the caller's promise.
        unsafe { call!(self, cuModuleLoadData(&mut module, image.as_ptr().cast())) }?;
        Ok(Module(module))
    }

    pub fn function(&self, module: Module, name: &CStr) -> Result<Function> {
        let mut function = null_mut();
        // SAFETY: the module is the driver's, and the other pointers outlive the call.
        unsafe { call!(self, cuModuleGetFunction(&mut function, module.0, name.as_ptr())) }?;
        Ok(Function(function))
    }

    /// Lets launches of the function ask for this much dynamic shared memory.
    pub fn allow_shared_bytes(&self, function: Function, bytes: u32) -> Result<()> {
        let attribute = crate::abi::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is the driver's.
        unsafe { call!(self, cuFuncSetAttribute(function.0, attribute, bytes as i32)) }
    }

    /// The memory lives as long as its context.
    pub fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the pointer outlives the call.
        unsafe { call!(self, cuMemAlloc_v2(&mut address, bytes)) }.map(|()| address)
    }

    pub fn allocate_with<T: Element>(&self, values: &[T]) -> Result<u64> {
        let address = self.allocate(size_of_val(values))?;
        self.upload(address, values).map(|()| address)
    }

    pub fn upload<T: Element>(&self, to: u64, values: &[T]) -> Result<()> {
        // SAFETY: the slice has that size, and the driver checks the device's side.
        unsafe { call!(self, cuMemcpyHtoD_v2(to, values.as_ptr().cast(), size_of_val(values))) }
    }

    pub fn download<T: Element>(&self, from: u64, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::default(); count];
        let (to, bytes) = (values.as_mut_ptr().cast(), size_of_val(&*values));
        // SAFETY: the vector has that size, and the driver checks the device's side.
        unsafe { call!(self, cuMemcpyDtoH_v2(to, from, bytes)) }.map(|()| values)
    }

    /// # Safety
    /// The arguments suit the kernel, which touches only memory that it may.
    #[inline]
    pub unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        let Launch { function, grid: [gx, gy, gz], block: [x, y, z], shared_bytes, stream, .. } =
            *launch;
        let [arguments, extra] = [launch.arguments, launch.extra]
            .map(|list| if list.is_empty() { null_mut() } else { list.as_ptr().cast_mut().cast() });
        // SAFETY: the caller's promise.
        unsafe {
            call!(
                self,
                cuLaunchKernel(
                    function.0,
                    gx,
                    gy,
                    gz,
                    x,
                    y,
                    z,
                    shared_bytes,
                    stream,
                    arguments,
                    extra
                )
            )
        }
    }

    /// Waits for all the current context's work.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the call has no arguments.
        unsafe { call!(self, cuCtxSynchronize()) }
    }
}
