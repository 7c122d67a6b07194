//! The table for anywarp's other libraries.

use super::blas;
use anywarp_abi::private::{Call, Extras, Outcome, Routine, TABLE_ID, Table, VERSION};
use anywarp_abi::private::{Description, NOT_STARTED, Quantity};
use anywarp_runtime::blas::{attach as attach_context, open};
use anywarp_runtime::{Result, survey};
use std::ffi::{CStr, c_char};
use std::time::Duration;

pub const ID: u128 = u128::from_be_bytes(TABLE_ID);

pub static TABLE: Table = Table {
    version: VERSION,
    log,
    trace,
    attach,
    open_blas,
    blas: run_blas,
    matmul,
    driver_version: crate::DRIVER_VERSION,
    count_devices,
    describe_device,
    measure,
};

/// # Safety
/// `function` is a C string, here and in the table's functions.
unsafe fn guard(function: *const c_char, body: impl FnOnce() -> Result<()>) -> Outcome {
    // SAFETY: the caller's promise.
    crate::guard(&unsafe { CStr::from_ptr(function) }.to_string_lossy(), body)
}

unsafe extern "C" fn log(function: *const c_char, cause: *const c_char) {
    // SAFETY: both are C strings.
    let [function, cause] =
        [function, cause].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    anywarp_runtime::log::error(format_args!("{function}: {cause}"));
}

unsafe extern "C" fn trace(
    function: *const c_char,
    arguments: *const c_char,
    result: *const c_char,
    nanoseconds: u64,
) {
    // SAFETY: all three are C strings.
    let [function, arguments, result] =
        [function, arguments, result].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    if anywarp_runtime::trace::is_on() {
        anywarp_runtime::trace::call(
            &function,
            &arguments,
            &result,
            Duration::from_nanos(nanoseconds),
        );
    }
}

unsafe extern "C" fn attach(function: *const c_char, context: &mut usize) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { guard(function, || attach_context().map(|handle| *context = handle)) }
}

unsafe extern "C" fn open_blas(function: *const c_char) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { guard(function, open) }
}

unsafe extern "C" fn run_blas(
    function: *const c_char,
    routine: Routine,
    calls: *const Call,
    count: usize,
) -> Outcome {
    // SAFETY: the caller's promise, and the program vouches for its memory.
    unsafe { guard(function, || blas::run(routine, std::slice::from_raw_parts(calls, count))) }
}

unsafe extern "C" fn matmul(
    function: *const c_char,
    call: &Call,
    extras: &Extras,
    useful_workspace: Option<&mut usize>,
) -> Outcome {
    // SAFETY: the caller's promise, and the program vouches for its memory.
    unsafe { guard(function, || blas::matmul(call, extras, useful_workspace)) }
}

unsafe extern "C" fn count_devices(function: *const c_char, count: &mut usize) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { guard(function, || survey::devices().map(|devices| *count = devices.len())) }
}

unsafe extern "C" fn describe_device(
    function: *const c_char,
    index: usize,
    to: &mut Description,
) -> Outcome {
    let describe = || {
        let &survey::Entry { ref name, uuid, pci_address, memory_bytes, .. } =
            survey::device(index)?;
        *to = Description { name: anywarp_abi::padded(name), uuid, pci_address, memory_bytes };
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { guard(function, describe) }
}

unsafe extern "C" fn measure(
    function: *const c_char,
    index: usize,
    quantity: Quantity,
    value: &mut u64,
) -> Outcome {
    let measure = || {
        *value = match quantity {
            Quantity::Capability => survey::capability()?.into(),
            Quantity::FreeBytes => survey::device(index)?.free_bytes()?,
            Quantity::OwnBytes => survey::device(index)?.own_bytes().unwrap_or(NOT_STARTED),
        };
        Ok(())
    };
    // SAFETY: the caller's promise.
    unsafe { guard(function, measure) }
}
