//! JIT options. Those that tune NVIDIA's compiler mean nothing here; the logs and the time are
//! filled in.

use crate::entry::In;
use anywarp_abi::cuda::*;
use anywarp_runtime::{Error, Handle, Result, fail};
use std::cell::Cell;
use std::time::Instant;

/// Leaves room for the options of runtimes newer than our headers.
const UNKNOWN_OPTIONS: CUjit_option = 64;

/// The names, the values and their count.
pub(super) type JitOptions = (In<CUjit_option>, In<Cell<usize>>, u32);

/// Where the program wants to learn how loading or linking went. Each step adds to what is there.
pub(super) struct JitOutputs {
    /// The address of the option's value, and the milliseconds so far.
    time: Option<(usize, f32)>,
    info: Option<Log>,
    errors: Option<Log>,
}

struct Log {
    buffer: usize,
    room: usize,
    used: usize,
    /// The address of the option's value, which gets `used`.
    size: usize,
}

impl JitOutputs {
    pub fn new((names, values, count): JitOptions) -> Result<Self> {
        let (names, values) = (names.array(count)?, values.array(count)?);
        if let Some(name) = names.iter().find(|&&name| name >= UNKNOWN_OPTIONS) {
            fail!(InvalidValue, "{name} is not a JIT option");
        }
        let option = |name| Some(&values[names.iter().position(|&given| given == name)?]);
        if option(CU_JIT_GLOBAL_SYMBOL_COUNT).is_some_and(|count| count.get() as u32 != 0) {
            fail!(NotSupported, "binding a module's symbols to host addresses is not supported");
        }
        let log = |buffer, size| {
            let (buffer, size) = (option(buffer)?.get(), option(size)?);
            let (room, size) = (size.get() as u32 as usize, size.as_ptr() as usize);
            (buffer != 0 && room != 0).then_some(Log { buffer, room, used: 0, size })
        };
        Ok(Self {
            time: option(CU_JIT_WALL_TIME).map(|value| (value.as_ptr() as usize, 0.0)),
            info: log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES),
            errors: log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES),
        })
    }

    /// # Safety
    /// The options' values and buffers are still there.
    pub unsafe fn report(&mut self, milliseconds: f32, outcome: std::result::Result<&str, &Error>) {
        if let Some((value, total)) = &mut self.time {
            *total += milliseconds;
            // SAFETY: the caller vouches for the value.
            unsafe { (*value as *mut usize).write(total.to_bits() as usize) };
        }
        let error = outcome.err().map(|error| format!("{error}\n")).unwrap_or_default();
        for (log, text) in [(&mut self.info, outcome.unwrap_or("")), (&mut self.errors, &error)] {
            let Some(log) = log else { continue };
            let (end, length) = (log.buffer + log.used, text.len().min(log.room - 1 - log.used));
            log.used += length;
            // SAFETY: the caller vouches for the value, and for a buffer of `room` bytes.
            unsafe {
                (end as *mut u8).copy_from_nonoverlapping(text.as_ptr(), length);
                (end as *mut u8).add(length).write(0);
                (log.size as *mut usize).write(log.used);
            }
        }
    }
}

/// `load` is told whether the program wants a log of errors.
pub(super) fn with_options(
    options: JitOptions,
    load: impl FnOnce(bool) -> Result<Handle>,
) -> Result<Handle> {
    let (mut outputs, start) = (JitOutputs::new(options)?, Instant::now());
    let outcome = load(outputs.errors.is_some());
    // SAFETY: the options belong to the call in progress.
    unsafe { outputs.report(start.elapsed().as_secs_f32() * 1e3, outcome.as_ref().map(|_| "")) };
    outcome
}
