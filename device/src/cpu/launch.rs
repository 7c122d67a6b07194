//! Spreads a launch's blocks over the workers.

use super::kernel::{self, Assertion, Kernel, Reporter, Scratch};
use super::pool::Pool;
use crate::{Code, FailedAssertion, Fault, KernelFault, Launch, Monitor, Record, printf};
use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CStr, c_char};

impl Code for Kernel {}

thread_local! {
    /// A thread is always the same worker: a queue's is 0.
    static SCRATCH: RefCell<Option<Scratch>> = const { RefCell::new(None) };
}

/// # Safety
/// The arguments suit the kernel, and its memory accesses are valid.
pub unsafe fn run(launch: &Launch, pool: &Pool, monitor: &Monitor) {
    let code: &dyn Any = &*launch.code;
    let kernel: &Kernel = code.downcast_ref().expect("code runs on the device that loaded it");
    let blocks = launch.grid.iter().map(|&size| u64::from(size)).product();
    let fail = |fault| monitor.fail(KernelFault { kernel: launch.name.clone(), fault });
    let reported = false.into();
    let work = |worker, blocks| {
        let shared = kernel::Launch {
            arguments: launch.arguments.as_ptr().cast(),
            reporter: monitor,
            cancelled: &monitor.cancelled,
            checker: launch.checker.as_deref(),
            reported: &reported,
        };
        let outcome = SCRATCH.with_borrow_mut(|scratch| {
            let scratch = scratch.get_or_insert_with(|| Scratch::new(worker));
            // SAFETY: the caller vouches for the arguments and the accesses.
            unsafe { kernel.run(&shared, blocks, scratch) }
        });
        outcome.unwrap_or_else(fail);
    };
    if !launch.cooperative {
        pool.spread(blocks, &work);
    } else if !pool.spread_at_once(blocks, &work) {
        fail(Fault::OutOfMemory);
    }
}

impl Reporter for Monitor {
    unsafe fn printf(&self, format: *const c_char, arguments: *const u8) -> i32 {
        if format.is_null() {
            return -1;
        }
        // SAFETY: the caller vouches for the format and its arguments.
        let (pieces, count) =
            unsafe { printf::capture(CStr::from_ptr(format).to_bytes(), arguments) };
        self.record(Record::Print(pieces));
        count
    }

    unsafe fn assert_failed(&self, assertion: Assertion) {
        let text = |pointer: *const c_char| match pointer.is_null() {
            true => String::new(),
            // SAFETY: the caller vouches for the strings.
            false => unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned(),
        };
        self.record(Record::Assert(FailedAssertion {
            block: assertion.block,
            thread: assertion.thread,
            message: text(assertion.message),
            file: text(assertion.file),
            line: assertion.line,
            function: text(assertion.function),
        }));
    }
}
