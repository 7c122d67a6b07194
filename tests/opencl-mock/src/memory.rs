//! Device memory and shared memory belong to one GPU, and a large allocation needs a flag.

use crate::devices::ALLOCATION_BYTES;
use crate::shared::{self, PAGE, Reach};
use crate::{RUNTIME, real, real_device, refuse};
use opencl_sys::*;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;

const UNRESTRICTED_SIZE: [u64; 2] = [0x10001, 1 << 23];

struct Allocation {
    /// What the runtime gave, or null for pages of the mock's own.
    real: usize,
    bytes: usize,
    /// 0 for host memory.
    device: usize,
}

static ALLOCATIONS: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());

/// The device of each queue.
static QUEUES: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// The queues that have been given work.
static STARTED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// The CPU runtime's own function of the extension.
fn original<F>(name: &CStr) -> F {
    let address =
        real!(clGetExtensionFunctionAddressForPlatform(RUNTIME.platform as _, name.as_ptr()));
    unsafe { std::mem::transmute_copy::<_, Option<F>>(&address) }.unwrap()
}

pub unsafe extern "C" fn extension(_: cl_platform_id, name: *const c_char) -> *mut c_void {
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"clHostMemAllocINTEL" => allocate_on_host as _,
        b"clDeviceMemAllocINTEL" => allocate as _,
        b"clSharedMemAllocINTEL" => allocate_shared as _,
        b"clMemFreeINTEL" => free as _,
        b"clEnqueueMemcpyINTEL" => copy as _,
        b"clEnqueueMemFillINTEL" => fill as _,
        _ => real!(clGetExtensionFunctionAddressForPlatform(RUNTIME.platform as _, name)),
    }
}

pub unsafe extern "C" fn queue(
    context: cl_context,
    device: cl_device_id,
    settings: *const cl_queue_properties,
    status: *mut cl_int,
) -> cl_command_queue {
    let queue = real!(clCreateCommandQueueWithProperties(context, real_device(), settings, status));
    QUEUES.lock().unwrap().insert(queue as usize, device as usize);
    queue
}

pub unsafe extern "C" fn flush(queue: cl_command_queue) -> cl_int {
    STARTED.lock().unwrap().insert(queue as usize);
    real!(clFlush(queue))
}

type Allocate =
    unsafe extern "C" fn(cl_context, *const u64, usize, u32, *mut cl_int) -> *mut c_void;

unsafe extern "C" fn allocate_on_host(
    context: cl_context,
    flags: *const u64,
    bytes: usize,
    alignment: u32,
    status: *mut cl_int,
) -> *mut c_void {
    unsafe { allocate(context, null_mut(), flags, bytes, alignment, status) }
}

unsafe extern "C" fn allocate_shared(
    context: cl_context,
    device: cl_device_id,
    flags: *const u64,
    bytes: usize,
    _: u32,
    status: *mut cl_int,
) -> *mut c_void {
    let bytes = bytes.next_multiple_of(PAGE);
    let start = unsafe { allocate(context, device, flags, bytes, PAGE as u32, status) };
    if !start.is_null() {
        shared::add(start as usize, bytes);
    }
    start
}

unsafe extern "C" fn allocate(
    context: cl_context,
    device: cl_device_id,
    flags: *const u64,
    bytes: usize,
    alignment: u32,
    status: *mut cl_int,
) -> *mut c_void {
    let alignment = alignment.max(1) as usize;
    let (start, real) = unsafe {
        if bytes <= ALLOCATION_BYTES {
            let allocate = original::<Allocate>(c"clHostMemAllocINTEL");
            let real = allocate(context, null(), bytes + alignment, 0, status) as usize;
            (real.next_multiple_of(alignment), real)
        } else if flags.is_null() || *flags == 0 || *flags.cast::<[u64; 2]>() != UNRESTRICTED_SIZE {
            return refuse(status, CL_INVALID_BUFFER_SIZE);
        } else {
            // The machine may not have that much, and a test touches little of it.
            let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            let pages =
                libc::mmap(null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, kind, -1, 0);
            assert_ne!(pages, libc::MAP_FAILED);
            (pages as usize, 0)
        }
    };
    ALLOCATIONS.lock().unwrap().insert(start, Allocation { real, bytes, device: device as usize });
    start as *mut c_void
}

unsafe extern "C" fn free(context: cl_context, start: *mut c_void) -> cl_int {
    type Free = unsafe extern "C" fn(cl_context, usize) -> cl_int;
    shared::remove(start as usize);
    match ALLOCATIONS.lock().unwrap().remove(&(start as usize)) {
        Some(Allocation { real: 0, bytes, .. }) => unsafe { libc::munmap(start, bytes) },
        Some(it) => unsafe { original::<Free>(c"clMemFreeINTEL")(context, it.real) },
        None => CL_INVALID_VALUE,
    }
}

pub fn is_allocated(address: usize) -> bool {
    let allocations = ALLOCATIONS.lock().unwrap();
    allocations.range(..=address).next_back().is_some_and(|(start, it)| address < start + it.bytes)
}

/// Whether the queue's GPU can reach all these bytes. `None` for pageable memory.
fn reaches(queue: cl_command_queue, address: usize, bytes: usize) -> Option<bool> {
    let allocations = ALLOCATIONS.lock().unwrap();
    let (start, it) = allocations.range(..=address).next_back()?;
    let is_near = [0, QUEUES.lock().unwrap()[&(queue as usize)]].contains(&it.device);
    (address < start + it.bytes).then_some(is_near && address + bytes <= start + it.bytes)
}

/// The type of both functions below, with the parameters that they do not look at as numbers.
type Enqueue = unsafe extern "C" fn(
    cl_command_queue,
    usize,
    usize,
    usize,
    usize,
    u32,
    *const cl_event,
    *mut cl_event,
) -> cl_int;

unsafe extern "C" fn copy(
    queue: cl_command_queue,
    blocks: cl_bool,
    to: usize,
    from: usize,
    bytes: usize,
    count: u32,
    after: *const cl_event,
    end: *mut cl_event,
) -> cl_int {
    if [to, from].iter().any(|&side| reaches(queue, side, bytes) == Some(false)) {
        return CL_INVALID_VALUE;
    }
    let copy = original::<Enqueue>(c"clEnqueueMemcpyINTEL");
    let copy = || unsafe { copy(queue, blocks as usize, to, from, bytes, count, after, end) };
    unsafe { shared::with(&Reach { all: false, named: vec![to, from] }, end, copy) }
}

unsafe extern "C" fn fill(
    queue: cl_command_queue,
    to: usize,
    element: usize,
    size: usize,
    bytes: usize,
    count: u32,
    after: *const cl_event,
    end: *mut cl_event,
) -> cl_int {
    if reaches(queue, to, bytes) != Some(true) || !to.is_multiple_of(size) {
        return CL_INVALID_VALUE;
    }
    // A GPU has room for a new queue beside a kernel that never ends. The CPU runtime may not.
    if !STARTED.lock().unwrap().contains(&(queue as usize)) {
        for at in (to..to + bytes).step_by(size) {
            unsafe { (at as *mut u8).copy_from(element as *const u8, size) };
        }
    }
    let fill = original::<Enqueue>(c"clEnqueueMemFillINTEL");
    let fill = || unsafe { fill(queue, to, element, size, bytes, count, after, end) };
    unsafe { shared::with(&Reach { all: false, named: vec![to] }, end, fill) }
}
