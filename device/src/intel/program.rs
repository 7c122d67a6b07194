//! Loads the driver's binary of one kernel, and queues that kernel.

use super::Gpu;
use super::builder::Site;
use super::opencl::*;
use super::queue::{self, Queue};
use super::shared::{self, ANY_ATTACHED, Allocations};
use super::window::Charge;
use crate::{Error, Result};
use anywarp_contract::intel::{BUILD_OPTIONS, Build, ENTRY_POINT, Language, gpu_build_options};
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Spirv { code: &'a [u8], doubles: bool },
    C(&'a str),
}

/// What a kernel's argument is set to.
pub enum Value {
    Number { bytes: [u8; 8], size: u8 },
    Address(u64),
    LocalBytes(usize),
}

impl Value {
    /// It has at most 8 bytes.
    pub fn number(given: &[u8]) -> Self {
        let mut bytes = [0; 8];
        bytes[..given.len()].copy_from_slice(given);
        Self::Number { bytes, size: given.len() as u8 }
    }
}

/// Which shared allocations a launch uses.
pub enum Reach {
    /// Those that its stream may use, and any that these words point into. CUDA only promises the
    /// first, but on NVIDIA's recent GPUs a kernel can use all, and programs rely on that.
    Stream(Vec<u64>),
    Only([u64; 2]),
}

impl Reach {
    pub fn of_arguments(block: &[u8]) -> Self {
        let block = if ANY_ATTACHED.load(Relaxed) { block } else { &[] };
        Self::Stream(block.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    /// `None` for all.
    fn list(&self, allocations: &Allocations, queue: &Queue) -> Option<Vec<u64>> {
        match self {
            Self::Only(sides) => Some(allocations.around(sides).collect()),
            Self::Stream(words) => (ANY_ATTACHED.load(Relaxed))
                .then(|| allocations.usable_in(queue).chain(allocations.around(words)).collect()),
        }
    }
}

pub struct Launch {
    pub program: Arc<Program>,
    pub reach: Reach,
    pub values: SmallVec<[Value; 16]>,
    /// In work-items.
    pub size: [usize; 3],
    /// Without one, the driver chooses.
    pub group: Option<[usize; 3]>,
}

pub struct Program {
    gpu: &'static Gpu,
    program: Handle<c_void>,
    kernel: Handle<c_void>,
    /// A kernel's arguments are state.
    arguments: Mutex<()>,
    pub charge: Arc<Charge>,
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
        WATCHED.call_once(queue::watch_for_exit);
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
        let (kernel, (arguments, charge)) = (Handle(null_mut()), Default::default());
        let mut this = Self { gpu, program: Handle(program), kernel, arguments, charge };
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
            // SAFETY: each of these takes one boolean.
            unsafe { this.set_info(access, &[CL_TRUE]) }?;
        }
        Ok(this)
    }

    /// # Safety
    /// `what` takes such values, and no other thread has the kernel.
    unsafe fn set_info<T>(&self, what: cl_kernel_exec_info, values: &[T]) -> Result<()> {
        let (kernel, size, values) = (self.kernel.0, size_of_val(values), values.as_ptr().cast());
        // SAFETY: the caller's promise.
        unsafe { cl!(self.gpu.driver.platform, clSetKernelExecInfo(kernel, what, size, values)) }
    }

    /// A fact about the kernel's code.
    pub fn number(&self, what: cl_kernel_work_group_info) -> Result<u32> {
        let (kernel, device) = (self.kernel.0, self.gpu.device.0);
        // SAFETY: the kernel is alive.
        let answer = unsafe {
            info!(self.gpu.driver.platform, clGetKernelWorkGroupInfo(kernel, device, what))
        };
        Ok(answer?.number() as u32)
    }
}

impl Launch {
    /// # Safety
    /// The queue is the program's GPU's, the values suit the kernel, and its accesses are valid.
    pub unsafe fn enqueue(&self, queue: &Queue, end: *mut cl_event) -> Result<()> {
        let Self { program, reach, values, size, group } = self;
        let (platform, usm) = (program.gpu.driver.platform, &program.gpu.driver.usm);
        let (kernel, _guard) = (program.kernel.0, program.arguments.lock());
        let (size, group) = (size.as_ptr(), group.as_ref().map_or(null(), |group| group.as_ptr()));
        let allocations = program.gpu.shares_managed_memory().then(shared::allocations);
        // SAFETY: the driver copies the values, no other thread has the kernel, and the caller
        // vouches for the rest.
        unsafe {
            // A kernel keeps its list, so each later launch replaces it. Driver 23.43 takes no empty one.
            if let Some(mut list) = allocations.as_ref().and_then(|it| reach.list(it, queue)) {
                list.push(program.gpu.sink()?);
                program.set_info(CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL, &[CL_FALSE])?;
                program.set_info(CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, &list)?;
            }
            let queue = queue.handle.0;
            for (index, value) in (0..).zip(values) {
                match *value {
                    Value::Number { ref bytes, size } => {
                        cl!(
                            platform,
                            clSetKernelArg(kernel, index, size.into(), bytes.as_ptr().cast())
                        )
                    }
                    Value::Address(it) => {
                        cl!(usm, clSetKernelArgMemPointerINTEL(kernel, index, it as *const c_void))
                    }
                    Value::LocalBytes(it) => {
                        cl!(platform, clSetKernelArg(kernel, index, it, null()))
                    }
                }?;
            }
            cl!(
                platform,
                clEnqueueNDRangeKernel(queue, kernel, 3, null(), size, group, 0, null(), end)
            )
        }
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
