//! Shared allocations, which the driver's page fault manager moves.
//!
//! - A launch moves those that the kernel names, or all if it may reach them indirectly. A copy or a
//!   fill moves its own.
//! - A move copies the allocation and only then closes the host's pages, so stores in between are lost.
//! - The host's next access raises `SIGSEGV`, whose handler opens them. A system call gets `EFAULT`.
//!
//! The CPU runtime's kernels use the host's pages, so here they close only when no work is left.

use crate::queues::is_over;
use crate::{memory, real};
use opencl_sys::*;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

pub const PAGE: usize = 4096;

/// Long enough for another thread to store something.
const MOVE_TIME: Duration = Duration::from_millis(50);

struct Pages {
    start: usize,
    bytes: usize,
    is_on_gpu: bool,
}

impl Pages {
    fn holds(&self, address: usize) -> bool {
        (self.start..self.start + self.bytes).contains(&address)
    }

    fn set_open(&self, is_open: bool) {
        let access = if is_open { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
        assert_eq!(unsafe { libc::mprotect(self.start as _, self.bytes, access) }, 0);
    }

    fn move_to_gpu(&mut self) {
        let copy =
            unsafe { std::slice::from_raw_parts(self.start as *const u8, self.bytes) }.to_vec();
        std::thread::sleep(MOVE_TIME);
        unsafe { (self.start as *mut u8).copy_from(copy.as_ptr(), self.bytes) };
        self.is_on_gpu = true;
    }
}

struct State {
    allocations: Vec<Pages>,
    /// The events of the work that may use them.
    running: Vec<usize>,
}

static STATE: Mutex<State> = Mutex::new(State { allocations: Vec::new(), running: Vec::new() });

/// What a command moves.
#[derive(Clone, Default)]
pub struct Reach {
    pub all: bool,
    pub named: Vec<usize>,
}

static KERNELS: Mutex<BTreeMap<usize, Reach>> = Mutex::new(BTreeMap::new());

static EARLIER_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

extern "C" fn on_fault(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    let address = unsafe { info.si_addr() } as usize;
    match STATE.lock().unwrap().allocations.iter_mut().find(|it| it.holds(address)) {
        Some(pages) => {
            pages.is_on_gpu = false;
            pages.set_open(true);
        }
        None => _ = unsafe { libc::sigaction(signal, EARLIER_HANDLER.wait(), null_mut()) },
    }
}

pub fn add(start: usize, bytes: usize) {
    EARLIER_HANDLER.get_or_init(|| unsafe {
        let [mut ours, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
        (ours.sa_sigaction, ours.sa_flags) = (on_fault as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGSEGV, &ours, &mut earlier);
        earlier
    });
    STATE.lock().unwrap().allocations.push(Pages { start, bytes, is_on_gpu: false });
}

pub fn remove(start: usize) {
    let allocations = &mut STATE.lock().unwrap().allocations;
    allocations.extract_if(.., |it| it.start == start).for_each(|it| it.set_open(true));
}

/// Moves what a command reaches, and has `enqueue` queue that command and store its event at `end`.
pub unsafe fn with(reach: &Reach, end: *mut cl_event, enqueue: impl FnOnce() -> cl_int) -> cl_int {
    let mut state = STATE.lock().unwrap();
    if state.allocations.is_empty() {
        drop(state);
        return enqueue();
    }
    for pages in &mut state.allocations {
        pages.set_open(true);
        if !pages.is_on_gpu && (reach.all || reach.named.iter().any(|&it| pages.holds(it))) {
            pages.move_to_gpu();
        }
    }
    let status = enqueue();
    if status == CL_SUCCESS {
        real!(clRetainEvent(*end));
        state.running.push(unsafe { *end } as usize);
    }
    status
}

/// For when the caller may learn that work has ended.
pub fn close_if_idle() {
    let mut state = STATE.lock().unwrap();
    for event in state.running.extract_if(.., |it| is_over(*it)) {
        real!(clReleaseEvent(event as _));
    }
    if state.running.is_empty() {
        state.allocations.iter().filter(|it| it.is_on_gpu).for_each(|it| it.set_open(false));
    }
}

/// `None` if the kernel still names memory that was freed, which the driver would go on to use.
pub fn reach_of(kernel: cl_kernel) -> Option<Reach> {
    let reach = KERNELS.lock().unwrap().get(&(kernel as usize)).cloned().unwrap_or_default();
    reach.named.iter().all(|&it| memory::is_allocated(it)).then_some(reach)
}

pub unsafe extern "C" fn set_exec_info(
    kernel: cl_kernel,
    what: cl_kernel_exec_info,
    bytes: usize,
    value: *const c_void,
) -> cl_int {
    let mut kernels = KERNELS.lock().unwrap();
    let reach = kernels.entry(kernel as usize).or_default();
    match what {
        CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL => {
            reach.all = unsafe { *value.cast::<cl_bool>() } != CL_FALSE;
        }
        // Driver 23.43 takes no empty list.
        CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL if bytes == 0 => return CL_INVALID_VALUE,
        CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL => {
            reach.named = unsafe { std::slice::from_raw_parts(value.cast(), bytes / 8) }.to_vec();
        }
        _ => return real!(clSetKernelExecInfo(kernel, what, bytes, value)),
    }
    CL_SUCCESS
}

pub unsafe extern "C" fn release_kernel(kernel: cl_kernel) -> cl_int {
    KERNELS.lock().unwrap().remove(&(kernel as usize));
    real!(clReleaseKernel(kernel))
}
