//! nvJitLink's "cubin" is the linked PTX: as text if it is one unit, else as `cuLinkComplete`
//! gives it. A link that asks for PTX itself has no [`Job`], and is left to NVIDIA's library.
//!
//! Each function's arguments are as nvJitLink's documentation requires.

mod job;
mod nvidia;

use super::options;
use crate::system::Address;
use job::{Job, has};
use nvidia::{Handle, INTERNAL, INVALID_INPUT, Kind, Nvidia, SUCCESS, Status};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, slice};

static JOBS: Mutex<BTreeMap<Handle, Arc<Mutex<Job>>>> = Mutex::new(BTreeMap::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a step of the handle's job, if it has one.
fn step(handle: Handle, step: impl FnOnce(&mut Job) -> Result<(), Status>) -> Option<Status> {
    let job = lock(&JOBS).get(&handle)?.clone();
    let outcome = catch_unwind(AssertUnwindSafe(|| step(&mut lock(&job))));
    Some(outcome.unwrap_or(Err(INTERNAL)).err().unwrap_or(SUCCESS))
}

pub unsafe extern "C" fn create<const SLOT: usize>(
    out: *mut Handle,
    count: u32,
    list: *const *const c_char,
) -> Status {
    let nvidia = Nvidia(SLOT);
    // SAFETY: the program vouches for its arguments, and `destroy` ends the job with its handle.
    unsafe {
        let options = options::read(count as usize, list).unwrap_or_default();
        let options: Vec<CString> = options.into_iter().map(CString::from).collect();
        let status = match has(&options, c"-lto") {
            true => nvidia.create_with(out, &options, c"-ptx"),
            false => nvidia.create(out, count, list),
        };
        if status == SUCCESS && !has(&options, c"-ptx") {
            lock(&JOBS).insert(*out, Arc::new(Job::new(nvidia, *out, options).into()));
        }
        status
    }
}

pub unsafe extern "C" fn destroy<const SLOT: usize>(handle: *mut Handle) -> Status {
    // SAFETY: the program vouches for its argument.
    unsafe {
        if let Some(handle) = handle.as_ref() {
            lock(&JOBS).remove(handle);
        }
        Nvidia(SLOT).destroy(handle)
    }
}

pub unsafe extern "C" fn add_data<const SLOT: usize>(
    handle: Handle,
    kind: Kind,
    data: *const u8,
    size: usize,
    name: *const c_char,
) -> Status {
    // SAFETY: the program vouches for its arguments.
    unsafe {
        let ours = step(handle, |job| {
            if data.is_null() {
                return Err(job.fail(INVALID_INPUT, "an input is null"));
            }
            let name = if name.is_null() { c"an input" } else { CStr::from_ptr(name) };
            job.add(kind, slice::from_raw_parts(data, size), name)
        });
        ours.unwrap_or_else(|| Nvidia(SLOT).add(handle, kind, (data, size), name))
    }
}

pub unsafe extern "C" fn add_file<const SLOT: usize>(
    handle: Handle,
    kind: Kind,
    path: *const c_char,
) -> Status {
    type AddFile = unsafe extern "C" fn(Handle, Kind, *const c_char) -> Status;
    let ours = step(handle, |job| {
        // SAFETY: the program vouches for its argument.
        let name = if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } };
        match fs::read(OsStr::from_bytes(name.to_bytes())) {
            Ok(bytes) => job.add(kind, &bytes, name),
            Err(error) => Err(job.fail(INVALID_INPUT, format!("cannot read {name:?}: {error}"))),
        }
    });
    // SAFETY: the program vouches for its arguments.
    ours.unwrap_or_else(|| unsafe {
        Nvidia(SLOT).call("AddFile", |it: AddFile| it(handle, kind, path))
    })
}

pub unsafe extern "C" fn complete<const SLOT: usize>(handle: Handle) -> Status {
    // SAFETY: the program vouches for its argument.
    step(handle, Job::complete).unwrap_or_else(|| unsafe { Nvidia(SLOT).complete(handle) })
}

/// Defines the two functions that give the size of an output and its bytes.
macro_rules! output {
    ($size:ident, $bytes:ident, $name:literal, $contents:expr) => {
        output!($size, concat!($name, "Size"), |job| Some(
            $contents(job)?.len().to_ne_bytes().into()
        ));
        output!($bytes, $name, $contents);
    };
    ($function:ident, $name:expr, $contents:expr) => {
        pub unsafe extern "C" fn $function<const SLOT: usize>(
            handle: Handle,
            out: Address,
        ) -> Status {
            // SAFETY: the program vouches for its arguments.
            unsafe { get(Nvidia(SLOT), $name, handle, out, $contents) }
        }
    };
}

output!(cubin_size, cubin, "GetLinkedCubin", |job: &Job| job.result.clone());
output!(error_log_size, error_log, "GetErrorLog", |job: &Job| {
    let log = job.error_log();
    Some(if log.is_empty() { log } else { log + "\0" }.into_bytes())
});

unsafe fn get(
    nvidia: Nvidia,
    name: &str,
    handle: Handle,
    out: Address,
    contents: fn(&Job) -> Option<Vec<u8>>,
) -> Status {
    // SAFETY: the caller vouches for the handle, and for the room at `out`.
    unsafe {
        let ours = step(handle, |job| {
            let bytes = contents(job).filter(|_| !out.is_null()).ok_or(INVALID_INPUT)?;
            out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
            Ok(())
        });
        ours.unwrap_or_else(|| nvidia.get(name, handle, out))
    }
}
