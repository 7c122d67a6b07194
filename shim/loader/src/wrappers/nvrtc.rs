//! NVRTC is asked for PTX where the program asks for a cubin, so ptxas never runs. The PTX then
//! stands in for the cubin: NVIDIA's driver also loads it, should the program cache it.
//!
//! Each function's arguments are as NVRTC's documentation requires.

use super::{options, slots};
use crate::system::Address;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::transmute_copy;
use std::sync::{Mutex, MutexGuard, PoisonError};

type Program = usize;
type Status = c_int;

const INTERNAL_ERROR: Status = 11;

const ARCHITECTURE: [&str; 2] = ["-arch", "--gpu-architecture"];
/// With these NVRTC makes no cubin for any architecture.
const OTHER_OUTPUTS: [&CStr; 4] = [c"-dlto", c"--dlink-time-opt", c"-optix-ir", c"--optix-ir"];

/// The programs whose PTX stands in for a cubin.
fn rewritten() -> MutexGuard<'static, BTreeSet<Program>> {
    static REWRITTEN: Mutex<BTreeSet<Program>> = Mutex::new(BTreeSet::new());
    REWRITTEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// `F` is the type of the function.
unsafe fn call<F>(slot: usize, name: &CStr, with: impl FnOnce(F) -> Status) -> Status {
    let function = slots::library(slot).and_then(|library| library.symbol(name));
    // SAFETY: the caller vouches for the type.
    function.map_or(INTERNAL_ERROR, |it| with(unsafe { transmute_copy::<Address, F>(&it) }))
}

/// The options with `compute_` for `sm_`, if they ask for a cubin.
fn for_ptx(options: &[&CStr]) -> Option<Vec<CString>> {
    if options.iter().any(|option| OTHER_OUTPUTS.contains(option)) {
        return None;
    }
    let (mut changed, mut wants_cubin, mut previous) = (Vec::new(), false, "");
    for &option in options {
        let text = option.to_str().unwrap_or_default().trim();
        let (flag, value) = text.split_once('=').unwrap_or((previous, text));
        let is_architecture = ARCHITECTURE.contains(&flag);
        // The last one counts.
        if is_architecture {
            wants_cubin = value.starts_with("sm_");
        }
        changed.push(match is_architecture {
            true => CString::new(text.replacen("sm_", "compute_", 1)).ok()?,
            false => option.to_owned(),
        });
        previous = text;
    }
    wants_cubin.then_some(changed)
}

pub unsafe extern "C" fn compile<const SLOT: usize>(
    program: Program,
    count: c_int,
    options: *const *const c_char,
) -> Status {
    type Compile = unsafe extern "C" fn(Program, c_int, *const *const c_char) -> Status;
    // SAFETY: the program vouches for its arguments, and the changed list is as long as its own.
    unsafe {
        let given = usize::try_from(count).ok().and_then(|count| options::read(count, options));
        let changed = given.as_deref().and_then(for_ptx);
        let list: Vec<_> = changed.iter().flatten().map(|option| option.as_ptr()).collect();
        let list = if changed.is_some() { list.as_ptr() } else { options };
        let status = call(SLOT, c"nvrtcCompileProgram", |it: Compile| it(program, count, list));
        match changed.is_some() && status == 0 {
            true => rewritten().insert(program),
            false => rewritten().remove(&program),
        };
        status
    }
}

pub unsafe extern "C" fn destroy<const SLOT: usize>(program: *mut Program) -> Status {
    type Destroy = unsafe extern "C" fn(*mut Program) -> Status;
    // SAFETY: the program vouches for its argument.
    unsafe {
        if let Some(program) = program.as_ref() {
            rewritten().remove(program);
        }
        call(SLOT, c"nvrtcDestroyProgram", |it: Destroy| it(program))
    }
}

pub unsafe extern "C" fn cubin_size<const SLOT: usize>(program: Program, size: Address) -> Status {
    // SAFETY: the program vouches for its arguments.
    unsafe { get(SLOT, [c"nvrtcGetCUBINSize", c"nvrtcGetPTXSize"], program, size) }
}

pub unsafe extern "C" fn cubin<const SLOT: usize>(program: Program, cubin: Address) -> Status {
    // SAFETY: the program vouches for its arguments.
    unsafe { get(SLOT, [c"nvrtcGetCUBIN", c"nvrtcGetPTX"], program, cubin) }
}

unsafe fn get(slot: usize, [cubin, ptx]: [&CStr; 2], program: Program, out: Address) -> Status {
    type Get = unsafe extern "C" fn(Program, Address) -> Status;
    let name = if rewritten().contains(&program) { ptx } else { cubin };
    // SAFETY: both functions have this type, and the caller vouches for the arguments.
    unsafe { call(slot, name, |it: Get| it(program, out)) }
}
