//! Answers the ioctls of `/dev/kfd`.

use crate::{
    Errno,
    abi::*,
    buffers::{self, Buffer},
    events, fail,
    machine::{Gpu, MACHINE},
    memory, now, queues, svm,
};
use anywarp_gpusim_emulator::{PRIVATE_APERTURE, SHARED_APERTURE};
use std::{ffi::c_void, slice};

/// From 1.14 there are event ages, without which all but one waiter on a signal spin. From 1.15
/// ROCr offers virtual memory management.
const VERSION: [u32; 2] = [1, 15];

/// # Safety
/// `argument` must be what the ioctl `number` takes.
pub unsafe fn answer(number: u8, argument: *mut c_void) -> Result<(), Errno> {
    // SAFETY: the caller's promise; each arm reads the argument as its ioctl's type.
    unsafe {
        match number {
            GET_VERSION => *argument.cast() = open_session(),
            GET_PROCESS_APERTURES => apertures(&mut *argument.cast()),
            GET_CLOCK_COUNTERS => {
                *argument.cast() = ClockCounters {
                    gpu_cpu_and_system: [now(); 3],
                    system_frequency: 1_000_000_000,
                }
            }
            GET_TILE_CONFIG => (*argument.cast::<TileConfig>()).table_lengths = [0; 2],
            SET_XNACK_MODE => xnack(&mut *argument.cast())?,

            CREATE_QUEUE => queues::create(&mut *argument.cast())?,
            DESTROY_QUEUE => queues::destroy(*argument.cast())?,

            CREATE_EVENT => events::create(&mut *argument.cast())?,
            DESTROY_EVENT => events::destroy(*argument.cast())?,
            SET_EVENT => events::set(*argument.cast())?,
            RESET_EVENT => events::reset(*argument.cast())?,
            WAIT_EVENTS => {
                let wait = &mut *argument.cast::<WaitEvents>();
                let wanted = slice::from_raw_parts_mut(wait.events, wait.count as usize);
                let fired = events::wait(wanted, wait.wait_for_all != 0, wait.timeout_ms)?;
                wait.timed_out = (!fired).into();
            }

            ALLOC_MEMORY => memory::allocate(&mut *argument.cast())?,
            FREE_MEMORY => memory::free(*argument.cast())?,
            MAP_MEMORY => for_each_gpu(&mut *argument.cast(), memory::map)?,
            UNMAP_MEMORY => for_each_gpu(&mut *argument.cast(), memory::unmap)?,
            SVM => shared_virtual_memory(argument.cast())?,
            SMI_EVENTS => {
                let [gpu_id, descriptor] = &mut *argument.cast::<[u32; 2]>();
                *descriptor = svm::open_log(MACHINE.gpu(*gpu_id)?) as u32;
            }
            EXPORT_DMABUF => {
                let request = &mut *argument.cast::<ExportDmaBuf>();
                request.descriptor = buffers::export(request.handle)?;
            }
            GET_DMABUF_INFO => {
                let query = &mut *argument.cast::<DmaBufInfo>();
                let buffer = Buffer::open(query.descriptor)?;
                (query.size, query.gpu_id) = (buffer.bytes, buffer.owner.id());
                (query.metadata_bytes, query.flags) = (0, ALLOC_VRAM);
            }
            IMPORT_DMABUF => {
                let request = &mut *argument.cast::<ImportDmaBuf>();
                let buffer = Buffer::open(request.descriptor)?;
                request.handle = match request.address {
                    0 => buffer.keep(false),
                    start => {
                        memory::add_view(&buffer, start..start + buffer.bytes).map(|()| start)?
                    }
                };
            }
            AVAILABLE_MEMORY => {
                let query = &mut *argument.cast::<AvailableMemory>();
                query.bytes = memory::available(MACHINE.gpu(query.gpu_id)?);
            }

            // These set up hardware that the simulation lacks: caches, scheduling, traps, scratch.
            ACQUIRE_VM
            | ALLOC_QUEUE_GWS
            | RUNTIME_ENABLE
            | SET_CU_MASK
            | SET_MEMORY_POLICY
            | SET_SCRATCH_BACKING_VA
            | SET_TRAP_HANDLER
            | UPDATE_QUEUE => {}
            _ => fail(format!("the driver's ioctl {number:#x} is not simulated")),
        }
    }
    Ok(())
}

/// The runtime's first request is for the version.
fn open_session() -> [u32; 2] {
    // It asks for huge pages and hardly uses them, so that clearing them would dominate a test.
    // SAFETY: takes no pointers.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1u64, 0u64, 0u64, 0u64) };
    VERSION
}

/// # Safety
/// The request's array must have room for its count.
unsafe fn apertures(request: &mut GetApertures) {
    let window = |base| [base, base + u64::from(u32::MAX)];
    for (index, gpu) in MACHINE.gpus.iter().take(request.count as usize).enumerate() {
        let apertures = Apertures {
            lds: window(SHARED_APERTURE),
            scratch: window(PRIVATE_APERTURE),
            virtual_memory: [0x1_0000, (1 << 47) - 1],
            gpu_id: gpu.id(),
        };
        // SAFETY: the caller's promise.
        unsafe { request.apertures.add(index).write(apertures) };
    }
    request.count = MACHINE.gpus.len() as u32;
}

/// A negative mode is a query. A page fault is never repaired, so retrying stays off.
fn xnack(mode: &mut i32) -> Result<(), Errno> {
    if *mode > 0 {
        return Err(libc::EPERM);
    }
    *mode = 0;
    Ok(())
}

/// # Safety
/// The request's array must hold its count.
unsafe fn for_each_gpu(
    request: &mut MapMemory,
    change: fn(u64, &Gpu) -> Result<(), Errno>,
) -> Result<(), Errno> {
    while request.succeeded < request.count {
        // SAFETY: the caller's promise.
        let id = unsafe { *request.gpu_ids.add(request.succeeded as usize) };
        change(request.handle, MACHINE.gpu(id)?)?;
        request.succeeded += 1;
    }
    Ok(())
}

/// # Safety
/// The request must be followed by its attributes.
unsafe fn shared_virtual_memory(request: *mut Svm) -> Result<(), Errno> {
    // SAFETY: the caller's promise.
    let (request, attributes) = unsafe {
        let count = (*request).attribute_count as usize;
        (&*request, slice::from_raw_parts_mut(request.add(1).cast::<[u32; 2]>(), count))
    };
    match request.operation {
        SVM_SET_ATTRIBUTES => svm::set(request.address..request.address + request.size, attributes),
        _ => svm::get(request.address, attributes),
    }
}
