//! Runs a job through the public driver API, and nothing else, so that any libcuda will do.

use crate::job::{self, Buffer, Failure, FailureKind, Job, Step, StepResult};
use anyhow::Result;
use anywarp_driver::{Driver, Error, Launch, Module, abi};
use std::{ffi::CString, path::Path};

/// Lies on both sides of each filled buffer, to show stores that miss it.
const GUARD: [u8; 256] = [0xc3; 256];

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error.code {
            abi::CUDA_ERROR_INVALID_VALUE | abi::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
                if error.function == "cuLaunchKernel" =>
            {
                FailureKind::Launch
            }
            abi::CUDA_ERROR_ASSERT => FailureKind::Assert,
            abi::CUDA_ERROR_ILLEGAL_INSTRUCTION | abi::CUDA_ERROR_LAUNCH_FAILED => {
                FailureKind::Trap
            }
            _ => FailureKind::Other,
        };
        Self { kind, message: error.to_string() }
    }
}

/// `note_progress` hears of each stage before it starts, in case it never ends.
pub fn run(
    library: &Path,
    job: &Job,
    note_progress: impl Fn(&str) -> std::io::Result<()>,
) -> Result<Vec<StepResult>> {
    note_progress("start-up")?;
    let driver = &Driver::open(library)?;
    driver.enter_primary_context(0)?;
    let module = driver.load_ptx(&CString::new(&*job.ptx)?)?;
    let addresses = job.buffers.iter().map(|buffer| allocate(driver, buffer));
    let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
    let perform = |step: &Step| match step {
        Step::Launch(step) => {
            note_progress(&step.kernel)?;
            Ok(launch(driver, module, step, &addresses).map_err(|failure| Failure {
                message: format!("{}: {}", step.kernel, failure.message),
                ..failure
            }))
        }
        Step::Read(index) => Ok(read(driver, addresses[*index], &job.buffers[*index])),
    };
    job.steps.iter().map(perform).collect()
}

fn allocate(driver: &Driver, buffer: &Buffer) -> Result<u64, Error> {
    let start = match buffer {
        Buffer::Filled(contents) => {
            driver.allocate_with(&[&GUARD, &**contents, &GUARD].concat())?
        }
        Buffer::Scratch(size) => driver.allocate(size + 2 * GUARD.len())?,
    };
    Ok(start + GUARD.len() as u64)
}

fn read(driver: &Driver, address: u64, buffer: &Buffer) -> StepResult {
    let bytes = driver.download(address - GUARD.len() as u64, buffer.size() + 2 * GUARD.len())?;
    let contents = bytes.strip_prefix(&GUARD).and_then(|rest| rest.strip_suffix(&GUARD));
    contents.map(Vec::from).ok_or_else(|| Failure::other("a store landed beside its buffer"))
}

fn launch(driver: &Driver, module: Module, step: &job::Launch, addresses: &[u64]) -> StepResult {
    let function =
        driver.function(module, &CString::new(&*step.kernel).map_err(Failure::other)?)?;
    let shared_bytes = step.dynamic_shared_bytes;
    if shared_bytes > 0 {
        driver.allow_shared_bytes(function, shared_bytes)?;
    }
    let values = step.argument_bytes(addresses);
    let arguments = &Vec::from_iter(values.iter().map(|bytes| bytes.as_ptr().cast()));
    let launch = Launch { shared_bytes, arguments, ..Launch::new(function, step.grid, step.block) };
    // SAFETY: the interpreter runs the same job and checks its accesses, and the process is the job's.
    unsafe { driver.launch(&launch) }?;
    driver.synchronize()?;
    Ok(Vec::new())
}
