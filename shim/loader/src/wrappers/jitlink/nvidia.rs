//! NVIDIA's nvJitLink.

use crate::system::{Address, Library};
use crate::wrappers::slots;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::transmute_copy;

pub type Handle = usize;
pub type Status = c_int;
pub type Kind = c_int;

pub const SUCCESS: Status = 0;
pub const INVALID_INPUT: Status = 3;
pub const PTX_COMPILE: Status = 4;
pub const INTERNAL: Status = 6;

pub const CUBIN: Kind = 1;
pub const PTX: Kind = 2;
pub const LTOIR: Kind = 3;
pub const FATBIN: Kind = 4;
pub const OBJECT: Kind = 5;
pub const LIBRARY: Kind = 6;
pub const ANY: Kind = 10;

/// The copy behind a slot. Its methods' handles and pointers are as its documentation requires.
#[derive(Clone, Copy)]
pub struct Nvidia(pub usize);

impl Nvidia {
    /// # Safety
    /// `F` is the type of the function.
    pub unsafe fn call<F>(self, name: &str, with: impl FnOnce(F) -> Status) -> Status {
        // Early releases of CUDA 12 have only the names with a version.
        let find = |library: Library| {
            let names = [format!("nvJitLink{name}"), format!("__nvJitLink{name}_12_0")];
            names.into_iter().find_map(|name| library.symbol(&CString::new(name).ok()?))
        };
        let function = slots::library(self.0).and_then(find);
        // SAFETY: the caller vouches for the type.
        function.map_or(INTERNAL, |it| with(unsafe { transmute_copy::<Address, F>(&it) }))
    }

    pub unsafe fn create(self, out: *mut Handle, count: u32, list: *const *const c_char) -> Status {
        type Create = unsafe extern "C" fn(*mut Handle, u32, *const *const c_char) -> Status;
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.call("Create", |it: Create| it(out, count, list)) }
    }

    pub unsafe fn create_with(self, out: *mut Handle, options: &[CString], extra: &CStr) -> Status {
        let mut list: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        if options.iter().all(|option| **option != *extra) {
            list.push(extra.as_ptr());
        }
        // SAFETY: the caller vouches for `out`.
        unsafe { self.create(out, list.len() as u32, list.as_ptr()) }
    }

    pub unsafe fn destroy(self, handle: *mut Handle) -> Status {
        // SAFETY: the caller vouches for the handle.
        unsafe { self.call("Destroy", |it: unsafe extern "C" fn(_) -> _| it(handle)) }
    }

    pub unsafe fn add(
        self,
        handle: Handle,
        kind: Kind,
        (data, size): (*const u8, usize),
        name: *const c_char,
    ) -> Status {
        type Add = unsafe extern "C" fn(Handle, Kind, *const u8, usize, *const c_char) -> Status;
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.call("AddData", |it: Add| it(handle, kind, data, size, name)) }
    }

    pub unsafe fn complete(self, handle: Handle) -> Status {
        // SAFETY: the caller vouches for the handle.
        unsafe { self.call("Complete", |it: unsafe extern "C" fn(_) -> _| it(handle)) }
    }

    /// For the functions that write a size or a buffer.
    pub unsafe fn get(self, name: &str, handle: Handle, out: Address) -> Status {
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.call(name, |it: unsafe extern "C" fn(_, _) -> _| it(handle, out)) }
    }

    /// What a pair of those functions gives.
    pub unsafe fn read(self, name: &str, handle: Handle) -> Result<Vec<u8>, Status> {
        let mut size = 0_usize;
        // SAFETY: the caller vouches for the handle, and a log's size may leave its NUL out.
        unsafe {
            check(self.get(&format!("{name}Size"), handle, (&raw mut size).cast()))?;
            let mut bytes = vec![0_u8; size + 1];
            check(self.get(name, handle, bytes.as_mut_ptr().cast()))?;
            bytes.truncate(size);
            Ok(bytes)
        }
    }

    pub unsafe fn error_log(self, handle: Handle) -> String {
        // SAFETY: the caller vouches for the handle.
        let log = unsafe { self.read("GetErrorLog", handle) }.unwrap_or_default();
        String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned()
    }
}

pub fn check(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}
