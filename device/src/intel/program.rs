//! Loads the driver's binary of one kernel, and queues that kernel.

use super::Gpu;
use super::builder::Site;
use super::opencl::*;
use super::stream::Stream;
use crate::gpu::halt;
use crate::{Error, Result};
use anywarp_contract::intel::{BUILD_OPTIONS, Build, ENTRY_POINT, Language, gpu_build_options};
use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::Once;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Spirv { code: &'a [u8], doubles: bool },
    C(&'a str),
}

/// What a kernel's argument is set to.
pub enum Value<'a> {
    Bytes(&'a [u8]),
    Address(u64),
    LocalBytes(usize),
}

pub struct Program {
    gpu: &'static Gpu,
    program: Handle<c_void>,
    kernel: Handle<c_void>,
}

impl Program {
    pub fn build(gpu: &'static Gpu, source: Source) -> Result<Self> {
        let (language, code, doubles) = match source {
            Source::Spirv { code, doubles } => (Language::Spirv, code, doubles),
            Source::C(text) => (Language::C, text.as_bytes(), false),
        };
        let options = match gpu.abilities.is_cpu {
            true => BUILD_OPTIONS.into(),
            false => gpu_build_options(doubles && !gpu.abilities.has_f64),
        };
        let key = [gpu.abilities.identity.as_bytes(), options.as_bytes(), code].join(&0);
        let (binaries, load) = (gpu.host.binaries, |it: Vec<u8>| Self::load(gpu, &it, &options));
        let program = match binaries.cached(&key).map(load) {
            Some(Ok(program)) => program,
            Some(Err(Error::Exiting)) => return Err(Error::Exiting),
            Some(Err(_)) | None => {
                let lost = || Error::Failed("cannot tell which file the OpenCL driver is".into());
                let build = Build {
                    driver: gpu.driver.platform.library().ok_or_else(lost)?.into(),
                    device: gpu.abilities.identity.clone(),
                    options: options.clone(),
                    language,
                    source: code.into(),
                };
                load(binaries.build(&key, &build)?)?
            }
        };
        // The driver has only now loaded its last libraries, whose destructors must follow ours.
        static WATCHED: Once = Once::new();
        WATCHED.call_once(halt::watch_for_exit);
        Ok(program)
    }

    fn load(gpu: &'static Gpu, binary: &[u8], options: &str) -> Result<Self> {
        let (platform, context, device) = (gpu.driver.platform, gpu.driver.context.0, gpu.device.0);
        let (mut start, bytes) = (binary.as_ptr(), binary.len());
        // SAFETY: the driver copies that many bytes.
        let program = unsafe {
            create!(
                platform,
                clCreateProgramWithBinary(context, 1, &device, &bytes, &mut start, null_mut())
            )
        }?;
        let mut this = Self { gpu, program: Handle(program), kernel: Handle(null_mut()) };
        let name = CString::new(ENTRY_POINT).unwrap_or_default();
        // SAFETY: the program is alive.
        unsafe {
            Site { platform, context, device }.build(program, options)?;
            this.kernel.0 = create!(platform, clCreateKernel(program, name.as_ptr()))?;
        }
        for access in [
            CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
            CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
            CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
        ] {
            let (size, yes) = (size_of::<cl_bool>(), std::ptr::from_ref(&CL_TRUE).cast());
            // SAFETY: each of these takes one boolean.
            unsafe { cl!(platform, clSetKernelExecInfo(this.kernel.0, access, size, yes)) }?;
        }
        Ok(this)
    }

    /// `size` and `group` count work-items. Without a `group`, the driver chooses one.
    ///
    /// # Safety
    /// The values suit the kernel, and its memory accesses are valid.
    pub unsafe fn launch<'a>(
        &mut self,
        stream: &Stream,
        values: impl Iterator<Item = Value<'a>>,
        size: [usize; 3],
        group: Option<[usize; 3]>,
    ) -> Result<()> {
        let (platform, usm, kernel) =
            (self.gpu.driver.platform, &self.gpu.driver.usm, self.kernel.0);
        let (size, group) = (size.as_ptr(), group.as_ref().map_or(null(), |group| group.as_ptr()));
        // SAFETY: the driver copies the values, no other thread has the kernel, and the caller
        // vouches for the rest.
        unsafe {
            for (index, value) in (0..).zip(values) {
                match value {
                    Value::Bytes(it) => {
                        cl!(platform, clSetKernelArg(kernel, index, it.len(), it.as_ptr().cast()))
                    }
                    Value::Address(it) => {
                        cl!(usm, clSetKernelArgMemPointerINTEL(kernel, index, it as *const c_void))
                    }
                    Value::LocalBytes(it) => {
                        cl!(platform, clSetKernelArg(kernel, index, it, null()))
                    }
                }?;
            }
            stream.add(|queue, end| {
                cl!(
                    platform,
                    clEnqueueNDRangeKernel(queue, kernel, 3, null(), size, group, 0, null(), end)
                )
            })
        }
        .map(drop)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let platform = self.gpu.driver.platform;
        // SAFETY: the references are ours, and the driver keeps what is still queued.
        unsafe {
            if !self.kernel.0.is_null() {
                self.gpu.mention(cl!(platform, clReleaseKernel(self.kernel.0)));
            }
            self.gpu.mention(cl!(platform, clReleaseProgram(self.program.0)));
        }
    }
}
