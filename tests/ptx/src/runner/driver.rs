//! Runs a job through the public driver API, and nothing else, so that any libcuda will do.

use crate::job::{Buffer, Failure, FailureKind, Job, Launch, Step, StepResult};
use anyhow::{Result, anyhow};
use libloading::Library;
use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;

type Handle = *mut c_void;

/// Lies on both sides of each filled buffer, to show stores that miss it.
const GUARD: [u8; 256] = [0xc3; 256];

const MAX_DYNAMIC_SHARED_SIZE_BYTES: i32 = 8;

struct Driver(&'static Library);

/// Calls a function of the driver. Each argument is given with its type in `cuda.h`.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $ty:ty),*)) => {{
        let name = stringify!($name);
        // SAFETY: each use spells out the function's C signature, and passes pointers to live
        // memory of the size that the call names.
        let code = unsafe {
            let function = $driver.0.get::<unsafe extern "C" fn($($ty),*) -> u32>(name.as_bytes());
            function.map(|function| function($($argument),*))
        };
        code.map_err(Failure::other).and_then(|code| check(name, code))
    }};
}

fn check(function: &str, code: u32) -> Result<(), Failure> {
    let kind = match code {
        0 => return Ok(()),
        // INVALID_VALUE, LAUNCH_OUT_OF_RESOURCES
        1 | 701 if function == "cuLaunchKernel" => FailureKind::Launch,
        710 => FailureKind::Assert,
        // ILLEGAL_INSTRUCTION, LAUNCH_FAILED
        715 | 719 => FailureKind::Trap,
        _ => FailureKind::Other,
    };
    Err(Failure { kind, message: format!("{function} returned {code}") })
}

/// `note_progress` hears of each stage before it starts, in case it never ends.
pub fn run(
    library: &Path,
    job: &Job,
    note_progress: impl Fn(&str) -> std::io::Result<()>,
) -> Result<Vec<StepResult>> {
    note_progress("start-up")?;
    // SAFETY: a CUDA driver is made to be loaded. It is never unloaded, as it owns threads.
    let driver = Driver(Box::leak(Box::new(unsafe { Library::new(library) }?)));
    let fatal = |failure: Failure| anyhow!(failure.message);
    let module = driver.load(&job.ptx).map_err(fatal)?;
    let addresses: Result<Vec<_>, _> = job.buffers.iter().map(|b| driver.allocate(b)).collect();
    let addresses = addresses.map_err(fatal)?;
    let perform = |step: &Step| match step {
        Step::Launch(launch) => {
            note_progress(&launch.kernel)?;
            Ok(driver.launch(module, launch, &addresses).map_err(|failure| Failure {
                message: format!("{}: {}", launch.kernel, failure.message),
                ..failure
            }))
        }
        Step::Read(index) => Ok(driver.read(addresses[*index], &job.buffers[*index])),
    };
    job.steps.iter().map(perform).collect()
}

impl Driver {
    fn load(&self, ptx: &str) -> Result<Handle, Failure> {
        let ptx = CString::new(ptx).map_err(Failure::other)?;
        let (mut device, mut context, mut module) = (0, null_mut(), null_mut());
        call!(self, cuInit(0 => u32))?;
        call!(self, cuDeviceGet(&mut device => *mut i32, 0 => i32))?;
        call!(self, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, device => i32))?;
        call!(self, cuCtxSetCurrent(context => Handle))?;
        call!(self, cuModuleLoadData(&mut module => *mut Handle, ptx.as_ptr() => *const c_char))?;
        Ok(module)
    }

    fn allocate(&self, buffer: &Buffer) -> Result<u64, Failure> {
        let (mut start, size) = (0, buffer.size() + 2 * GUARD.len());
        call!(self, cuMemAlloc_v2(&mut start => *mut u64, size => usize))?;
        if let Buffer::Filled(contents) = buffer {
            let bytes = [&GUARD, contents.as_slice(), &GUARD].concat();
            call!(self, cuMemcpyHtoD_v2(start => u64, bytes.as_ptr() => *const u8, size => usize))?;
        }
        Ok(start + GUARD.len() as u64)
    }

    fn read(&self, address: u64, buffer: &Buffer) -> StepResult {
        let start = address - GUARD.len() as u64;
        let mut bytes = vec![0; buffer.size() + 2 * GUARD.len()];
        call!(self, cuMemcpyDtoH_v2(
            bytes.as_mut_ptr() => *mut u8, start => u64, bytes.len() => usize
        ))?;
        let contents = bytes.strip_prefix(&GUARD).and_then(|rest| rest.strip_suffix(&GUARD));
        contents.map(Vec::from).ok_or_else(|| Failure::other("a store landed beside its buffer"))
    }

    fn launch(&self, module: Handle, launch: &Launch, addresses: &[u64]) -> StepResult {
        let &Launch { grid, block, dynamic_shared_bytes: shared, .. } = launch;
        let name = CString::new(launch.kernel.as_str()).map_err(Failure::other)?;
        let mut kernel = null_mut();
        call!(self, cuModuleGetFunction(
            &mut kernel => *mut Handle, module => Handle, name.as_ptr() => *const c_char
        ))?;
        if shared > 0 {
            call!(self, cuFuncSetAttribute(
                kernel => Handle, MAX_DYNAMIC_SHARED_SIZE_BYTES => i32, shared => u32
            ))?;
        }
        let arguments = launch.argument_bytes(addresses);
        let pointers: Vec<_> = arguments.iter().map(|bytes| bytes.as_ptr()).collect();
        call!(self, cuLaunchKernel(
            kernel => Handle,
            grid[0] => u32, grid[1] => u32, grid[2] => u32,
            block[0] => u32, block[1] => u32, block[2] => u32,
            shared => u32, null_mut() => Handle,
            pointers.as_ptr() => *const *const u8, null_mut() => *mut Handle
        ))?;
        call!(self, cuCtxSynchronize())?;
        Ok(Vec::new())
    }
}
