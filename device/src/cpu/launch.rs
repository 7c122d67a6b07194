//! Spreads a launch's blocks over the workers.

use super::Machine;
use super::job::{Claims, Start};
use super::kernel::{self, Assertion, CpuKernel, Reporter, Residency, Scratch};
use super::pages::Pages;
use crate::{FailedAssertion, Fault, KernelFault, Launch, Monitor, Record, printf};
use anywarp_contract::launch::MAX_PARAM_ALIGNMENT;
use std::any::Any;
use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{CStr, c_char};

thread_local! {
    /// A thread is always the same worker: a queue's is 0.
    static SCRATCH: RefCell<Option<Scratch>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy)]
#[repr(C, align(128))]
struct Aligned([u128; 8]);
const _: () = assert!(align_of::<Aligned>() == MAX_PARAM_ALIGNMENT as usize);

fn realigned(arguments: &[u128]) -> Vec<Aligned> {
    let padded = |words: &[u128]| std::array::from_fn(|at| words.get(at).copied().unwrap_or(0));
    arguments.chunks(8).map(padded).map(Aligned).collect()
}

pub fn blocks(launch: &Launch) -> u64 {
    launch.grid.iter().map(|&size| u64::from(size)).product()
}

/// `on_wait` hears that the launch may be waiting for another.
///
/// # Safety
/// The arguments suit the kernel, and its memory accesses are valid.
pub(super) unsafe fn run(
    launch: &Launch,
    machine: &Machine,
    monitor: &Monitor,
    on_wait: &(dyn Fn() + Sync),
) {
    let code: &dyn Any = &*launch.code;
    let kernel: &CpuKernel = code.downcast_ref().expect("code runs on the device that loaded it");
    let (mut arguments, mut _workspace) = (Cow::from(&launch.arguments[..]), None);
    if let Some(workspace) = launch.workspace {
        let Ok(pages) = Pages::zeroed(machine.workspace_bytes) else {
            return monitor
                .fail(KernelFault { kernel: launch.name.clone(), fault: Fault::OutOfMemory });
        };
        workspace.announce(pages.start() as u64, arguments.to_mut());
        _workspace = Some(pages);
    }
    let copy = (kernel.argument_align() > align_of::<u128>()).then(|| realigned(&arguments));
    let on_doubt = || {
        (machine.notify)(format_args!(
            "kernel {}: no block has ended for a long time, and the CPU holds no more at once; if \
             they wait for a later block, the launch will never end",
            launch.name
        ))
    };
    let residency = Residency::new(monitor.stall_limit.get().copied(), on_wait, &on_doubt);
    let reported = false.into();
    let work = |worker, blocks: Claims<'_>| {
        let shared = kernel::Launch {
            arguments: copy.as_ref().map_or(arguments.as_ptr().cast(), |it| it.as_ptr().cast()),
            reporter: monitor,
            cancelled: &monitor.cancelled,
            checker: launch.checker.as_deref(),
            reported: &reported,
            residency: &residency,
        };
        let outcome = SCRATCH.with_borrow_mut(|scratch| {
            let scratch = scratch.get_or_insert_with(|| Scratch::new(worker));
            // SAFETY: the caller vouches for the arguments and the accesses.
            let outcome = unsafe { kernel.run(&shared, blocks, scratch) };
            scratch.trim();
            outcome
        });
        outcome.unwrap_or_else(|fault| {
            monitor.fail(KernelFault { kernel: launch.name.clone(), fault })
        });
    };
    let _alone = launch.cooperative.then(|| machine.cooperating.lock());
    match kernel.independent_blocks() {
        Some(pace) => pace.spread(&machine.pool, blocks(launch), &work),
        None => {
            let start = if kernel.has_waited() { Start::OneByOne } else { Start::InOrder };
            machine.pool.spread_claims(0..blocks(launch), start, &work);
        }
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
