//! Listens to a few of HIP's calls to ROCr, and passes each on.

use super::original;
use crate::{queues, trace};
use libc::c_void;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

fn rocr() -> *mut c_void {
    // SAFETY: the name is a C string. The caller of a hook links the library, so it is loaded.
    unsafe { libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
}

/// Ringing a doorbell is a plain store, which an idle queue would notice only when it next looks.
macro_rules! wake_after {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(signal: u64, value: i64) {
            // SAFETY: the caller keeps the original's contract.
            unsafe { original!(rocr(), $name: unsafe extern "C" fn(u64, i64))(signal, value) };
            queues::wake();
        }
    )*};
}

wake_after!(hsa_signal_store_relaxed, hsa_signal_store_screlease, hsa_signal_subtract_relaxed);

/// HIP likes to spin while it waits, which would take a core from the emulator.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_signal_wait_scacquire(
    signal: u64,
    condition: u32,
    value: i64,
    timeout: u64,
    _hint: u32,
) -> i64 {
    const BLOCKED: u32 = 0;
    // SAFETY: the caller keeps the original's contract.
    unsafe {
        original!(rocr(), hsa_signal_wait_scacquire: unsafe extern "C" fn(u64, u32, i64, u64, u32) -> i64)(
            signal, condition, value, timeout, BLOCKED,
        )
    }
}

/// How many of HIP's signal handlers have yet to finish.
static HANDLERS: Mutex<usize> = Mutex::new(0);
static HANDLED: Condvar = Condvar::new();
const POISONED: &str = "counting cannot panic";

/// It returns whether it wants to be called again.
type Handler = unsafe extern "C" fn(i64, *mut c_void) -> bool;

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_amd_signal_async_handler(
    signal: u64,
    condition: u32,
    value: i64,
    handler: Handler,
    argument: *mut c_void,
) -> u32 {
    unsafe extern "C" fn handle(value: i64, boxed: *mut c_void) -> bool {
        let boxed = boxed.cast::<(Handler, *mut c_void)>();
        // SAFETY: the box lives until ROCr is told to call no more.
        unsafe {
            let again = ((*boxed).0)(value, (*boxed).1);
            if !again {
                drop(Box::from_raw(boxed));
                *HANDLERS.lock().expect(POISONED) -= 1;
                HANDLED.notify_all();
            }
            again
        }
    }
    *HANDLERS.lock().expect(POISONED) += 1;
    let boxed = Box::into_raw(Box::new((handler, argument)));
    // SAFETY: the caller keeps the original's contract.
    unsafe {
        original!(rocr(), hsa_amd_signal_async_handler: unsafe extern "C" fn(u64, u32, i64, Handler, *mut c_void) -> u32)(
            signal,
            condition,
            value,
            handle,
            boxed.cast(),
        )
    }
}

/// At exit HIP 6.3 destroys its queues and then frees its devices, without waiting for a handler
/// that still uses one. Here queues vanish at once, so on a busy machine the handler would lose.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_queue_destroy(queue: *mut c_void) -> u32 {
    // A handler may be running a callback of the program's that never returns.
    let left = HANDLERS.lock().expect(POISONED);
    drop(HANDLED.wait_timeout_while(left, Duration::from_secs(2), |left| *left > 0));
    // SAFETY: the caller keeps the original's contract.
    unsafe { original!(rocr(), hsa_queue_destroy: unsafe extern "C" fn(*mut c_void) -> u32)(queue) }
}

/// Learns a kernel's name when HIP asks for its address.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_executable_symbol_get_info(
    symbol: u64,
    attribute: u32,
    value: *mut c_void,
) -> u32 {
    const NAME_LENGTH: u32 = 1;
    const NAME: u32 = 2;
    const KERNEL_OBJECT: u32 = 22;
    // SAFETY: the caller keeps the original's contract, and each buffer fits its attribute.
    unsafe {
        let get = original!(rocr(), hsa_executable_symbol_get_info: unsafe extern "C" fn(u64, u32, *mut c_void) -> u32);
        let status = get(symbol, attribute, value);
        if status == 0 && attribute == KERNEL_OBJECT {
            let mut length = 0u32;
            get(symbol, NAME_LENGTH, (&raw mut length).cast());
            let mut name = vec![0u8; length as usize + 1];
            get(symbol, NAME, name.as_mut_ptr().cast());
            trace::name_kernel(*value.cast(), &String::from_utf8_lossy(&name[..length as usize]));
        }
        status
    }
}
