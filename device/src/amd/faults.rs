//! Turns a kernel's page fault into an error, where ROCr would abort the process.
//!
//! The kernel driver stops the process's queues for good, so nothing that is queued ever completes.
//! HIP 7 ends its own waits, unless the process may dump core. HIP 6 never does. So from the fault
//! on HIP is not called again, waits that HIP would not end are polls, and a watchdog ends the
//! process if a thread is caught inside HIP all the same.

use crate::gpu::halt::EXIT_STATUS;
use crate::monitor::LOST;
use crate::{Error, Fault, KernelFault, Notify, Result};
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// A thread that stays in HIP for this many of the watchdog's rounds is taken to be caught.
const ROUNDS: u32 = 30;
const ROUND: Duration = Duration::from_millis(100);

/// The start of ROCr's `hsa_amd_event_t`, as it is for a memory fault.
#[repr(C)]
struct Event {
    kind: u32,
    _agent: u64,
    page: u64,
    reasons: u32,
}

const MEMORY_FAULT: u32 = 0;
/// Errors in the memory itself, and a hang.
const HARDWARE_REASONS: u32 = 1 << 4 | 1 << 6 | 1 << 31;
const SUCCESS: u32 = 0;
const NOT_HANDLED: u32 = 0x1000;

struct Watch {
    notify: Notify,
    hip_major: u32,
}

static WATCH: OnceLock<Watch> = OnceLock::new();
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// For a HIP that has started.
pub fn watch(notify: Notify, hip_major: u32) {
    // The user wants ROCr's abort, with its dump of the GPU.
    if crate::setting("HIP_SKIP_ABORT_ON_GPU_ERROR").is_some_and(|it| it == "0" || it == "false") {
        return;
    }
    type Handler = extern "C" fn(&Event, *mut c_void) -> u32;
    type Register = unsafe extern "C" fn(Handler, *mut c_void) -> u32;
    // SAFETY: the function has this type, and this code is never unloaded.
    let status = unsafe {
        super::rocr::function::<Register>("hsa_amd_register_system_event_handler")
            .map(|register| register(handle, std::ptr::null_mut()))
    };
    if status == Some(SUCCESS) {
        WATCH.get_or_init(|| Watch { notify, hip_major });
    }
}

extern "C" fn handle(event: &Event, _: *mut c_void) -> u32 {
    if event.kind != MEMORY_FAULT {
        return NOT_HANDLED;
    }
    lose(match event.reasons & HARDWARE_REASONS {
        0 => Fault::IllegalAddress(Some(event.page)),
        _ => Fault::Device,
    });
    SUCCESS
}

/// Only the first fault counts.
pub fn lose(fault: Fault) -> Error {
    if LOST.set(KernelFault { kernel: "(unknown)".into(), fault }).is_ok()
        && let Some(watch) = WATCH.get()
    {
        let watchdog = std::thread::Builder::new().name("anywarp-watchdog".into());
        if watchdog.spawn(move || watch.guard(fault)).is_err() {
            watch.abort(fault);
        }
    }
    Error::Lost(LOST.wait().fault)
}

pub fn check() -> Result<()> {
    LOST.get().map_or(Ok(()), |lost| Err(Error::Lost(lost.fault)))
}

/// Whether a wait inside HIP would outlast a fault.
pub fn would_hang() -> bool {
    let may_dump_core = || {
        let mut limit = libc::rlimit { rlim_cur: 1, rlim_max: 1 };
        // SAFETY: the call writes one limit.
        unsafe { libc::getrlimit(libc::RLIMIT_CORE, &mut limit) };
        limit.rlim_cur != 0
    };
    WATCH.get().is_some_and(|watch| watch.hip_major < 7 || may_dump_core())
}

impl Watch {
    fn guard(&self, fault: Fault) {
        let holds_throughout = |condition: fn() -> bool| {
            (0..ROUNDS).all(|_| condition().then(|| std::thread::sleep(ROUND)).is_some())
        };
        if holds_throughout(|| CALLS.load(SeqCst) != 0) {
            self.abort(fault);
        }
        // HIP's destructors wait for its streams.
        let status = *EXIT_STATUS.wait();
        std::thread::sleep(ROUND * ROUNDS);
        // SAFETY: null stands for every stream.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(status)
        }
    }

    fn abort(&self, fault: Fault) -> ! {
        (self.notify)(format_args!(
            "a kernel stopped: {fault}; HIP would wait for it for ever, so the process ends"
        ));
        std::process::abort()
    }
}

/// While it lives, a thread is inside HIP.
pub struct Call(());

impl Call {
    pub fn begin() -> Result<Self> {
        // A call that is refused is not counted, lest many of them look like one that is caught.
        check()?;
        CALLS.fetch_add(1, SeqCst);
        let call = Self(());
        check().map(|()| call)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, SeqCst);
    }
}
