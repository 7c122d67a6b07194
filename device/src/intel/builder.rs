//! Has the driver compile programs. Its compiler may crash, abort or hang, so this runs in a
//! process of its own, and an application only ever loads the binaries.

use super::opencl::*;
use super::{drivers, properties};
use crate::{Error, Result};
use anywarp_contract::intel::{Build, Built, CPU_RUNTIME_CONSTANT, LOOP_EXITS_CONSTANT, Language};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;
use std::path::Path;
use std::ptr::null_mut;

/// A device, and a context that has it.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub platform: Platform,
    pub context: cl_context,
    pub device: cl_device_id,
}

/// Keeps each device open for the next build.
#[derive(Default)]
pub struct Builder(HashMap<String, Site>);

impl Builder {
    pub fn build(&mut self, build: &Build) -> Built {
        let site = match self.0.entry(build.device.clone()) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => match open(build.driver.as_ref(), &build.device) {
                Ok(site) => *entry.insert(site),
                Err(error) => return Built::NoDevice(error.to_string()),
            },
        };
        match Self::build_at(site, build) {
            Ok(binary) => Built::Binary(binary.into()),
            Err(error) => Built::Failed(error.to_string()),
        }
    }

    fn build_at(site: Site, build: &Build) -> Result<Vec<u8>> {
        let Site { platform, device, .. } = site;
        // SAFETY: the device is the platform's.
        let kind = unsafe { info!(platform, clGetDeviceInfo(device, CL_DEVICE_TYPE)) }?.number();
        if kind & CL_DEVICE_TYPE_CPU == 0 || matches!(build.language, Language::C) {
            return site.compile(build, &[]);
        }
        for constants in [&[CPU_RUNTIME_CONSTANT][..], &[CPU_RUNTIME_CONSTANT, LOOP_EXITS_CONSTANT]]
        {
            let binary = site.compile(build, constants)?;
            if !aborts(&binary) {
                return Ok(binary);
            }
        }
        Err(Error::Failed("Intel's CPU runtime cannot vectorise it".into()))
    }
}

/// Where the CPU runtime fails to vectorise a kernel, it reports success, and turns each operation
/// across lanes into a call that aborts the process.
fn aborts(binary: &[u8]) -> bool {
    const ABORT: &[u8] = b"__opencl_unreachable";
    binary.windows(ABORT.len()).any(|it| it == ABORT)
}

/// Finds a device like the application's.
fn open(driver: &Path, identity: &str) -> Result<Site> {
    let failed =
        |cause: &str| Error::Failed(format!("cannot compile with {}: {cause}", driver.display()));
    for platform in drivers::open(driver).map_err(|cause| failed(&cause))? {
        let mut devices = platform.devices(CL_DEVICE_TYPE_ALL).into_iter();
        if let Some(device) = devices.find(|&it| properties::identity(platform, it) == identity) {
            // SAFETY: the device is the platform's.
            return Ok(Site { platform, device, context: unsafe { platform.context(&[device]) }? });
        }
    }
    Err(failed("it no longer has this device, or it was updated; start the program again"))
}

impl Site {
    /// Makes a binary in which these specialisation constants are true.
    fn compile(self, build: &Build, constants: &[u32]) -> Result<Vec<u8>> {
        let Self { platform, context, .. } = self;
        let (mut start, bytes) = (build.source.as_ptr().cast(), build.source.len());
        // SAFETY: the driver copies that many bytes, and the program is alive until its release.
        unsafe {
            let program = match build.language {
                Language::Spirv => {
                    create!(platform, clCreateProgramWithIL(context, start as _, bytes))
                }
                Language::C => {
                    create!(platform, clCreateProgramWithSource(context, 1, &mut start, &bytes))
                }
            }?;
            let binary = (constants.iter().try_for_each(|&id| self.turn_on(program, id)))
                .and_then(|()| self.build(program, &build.options))
                .and_then(|()| self.binary(program));
            cl!(platform, clReleaseProgram(program)).and(binary)
        }
    }

    /// # Safety
    /// The program is alive.
    unsafe fn turn_on(self, program: cl_program, constant: u32) -> Result<()> {
        let set = function!(self.platform, clSetProgramSpecializationConstant)?;
        // SAFETY: the caller's promise, and the driver copies the one byte.
        match unsafe { set(program, constant, 1, std::ptr::from_ref(&1u8).cast()) } {
            // The kernel has no use for it.
            CL_INVALID_SPEC_ID => Ok(()),
            status => check("clSetProgramSpecializationConstant", status),
        }
    }

    /// Compiles a program that was made from source, and loads one that was made from a binary.
    ///
    /// # Safety
    /// The program is alive, and is the context's.
    pub unsafe fn build(self, program: cl_program, options: &str) -> Result<()> {
        let Self { platform, device, .. } = self;
        let options = CString::new(options).unwrap_or_default();
        // SAFETY: the caller's promise, and without a callback the build ends before the call does.
        let outcome = unsafe {
            cl!(platform, clBuildProgram(program, 1, &device, options.as_ptr(), None, null_mut()))
        };
        let Err(Error::Failed(cause)) = outcome else { return outcome };
        // SAFETY: the caller's promise.
        let log = unsafe {
            info!(platform, clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG))
        };
        let log = Some(log.unwrap_or_default().text()).filter(|log| !log.is_empty());
        let log = log.map_or(" is empty".into(), |log| format!(":\n{log}"));
        Err(Error::Failed(format!("the OpenCL driver refuses it ({cause}); its build log{log}")))
    }

    /// # Safety
    /// The program is alive, and its context has only one device.
    unsafe fn binary(self, program: cl_program) -> Result<Vec<u8>> {
        // SAFETY: the caller's promise, and the buffer has the size that the driver asked for.
        unsafe {
            let size = info!(self.platform, clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES))?;
            let mut binary = vec![0u8; size.number() as usize];
            let mut start = binary.as_mut_ptr();
            let (size, to) = (size_of_val(&start), (&raw mut start).cast());
            cl!(self.platform, clGetProgramInfo(program, CL_PROGRAM_BINARIES, size, to, null_mut()))
                .map(|()| binary)
        }
    }
}
