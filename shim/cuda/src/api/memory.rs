//! Allocating, registering and freeing memory.

use crate::entry::{Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::memory::{self, Allocation, Kind, PITCH_ALIGNMENT};
use anywarp_runtime::{CaptureMode, Context, Result, Status, driver, fail, quirks};
use std::sync::Arc;

fn host_allocation(address: u64) -> Result<Arc<Allocation>> {
    driver::get()?;
    // Programs ask about any pointer to learn whether it is pinned.
    memory::find(address).filter(|it| it.kind != Kind::Device).ok_or(Status::InvalidValue.into())
}

fn allocate(bytes: usize, kind: Kind) -> Result<u64> {
    CaptureMode::guard("allocating memory")?;
    // A library opened after cudart has started may make no other call before it needs its quirks.
    memory::allocate(bytes, kind).inspect(|_| quirks::apply_to_new_files())
}

/// Unlike pinned memory, device and managed memory cannot be empty.
fn allocate_some(bytes: usize, kind: Kind) -> Result<u64> {
    match allocate(bytes, kind)? {
        0 => fail!(InvalidValue, "cannot allocate 0 bytes"),
        start => Ok(start),
    }
}

fn free(address: u64, pinned: bool) -> Result<()> {
    if address != 0 {
        CaptureMode::guard("freeing memory")?;
    }
    memory::free(address, pinned)
}

entry_points! {
    fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) {
        let context = Context::current()?;
        let device = context.check().map(|()| context.device)?;
        free.offer(device.free_bytes());
        total.offer(device.properties().memory_bytes);
        Ok(())
    }

    fn cuMemAlloc_v2(address: Out<CUdeviceptr>, bytes: usize) {
        address.fill(|| allocate_some(bytes, Kind::Device))
    }

    fn cuMemAllocPitch_v2(
        address: Out<CUdeviceptr>, pitch: Out<usize>, width: usize, rows: usize, element: u32,
    ) {
        if width == 0 || rows == 0 || ![4, 8, 16].contains(&element) {
            fail!(InvalidValue, "cannot lay out {rows} rows of {width} bytes by {element} bytes");
        }
        let padded = width.checked_next_multiple_of(PITCH_ALIGNMENT).unwrap_or(usize::MAX);
        pitch.set(padded)?;
        address.fill(|| allocate(padded.saturating_mul(rows), Kind::Device))
    }

    fn cuMemAllocManaged(address: Out<CUdeviceptr>, bytes: usize, flags: u32) {
        if ![CU_MEM_ATTACH_GLOBAL, CU_MEM_ATTACH_HOST].contains(&flags) {
            fail!(InvalidValue, "the flags {flags:#x} are not valid here");
        }
        address.fill(|| {
            let start = allocate_some(bytes, Kind::Managed)?;
            if flags == CU_MEM_ATTACH_HOST {
                memory::Managed::around(start, bytes)?.make_for_host()?;
            }
            Ok(start)
        })
    }

    fn cuMemFree_v2(address: CUdeviceptr) {
        free(address, false)
    }

    fn cuMemAllocHost_v2(address: Out<u64>, bytes: usize) {
        address.fill(|| allocate(bytes, Kind::Pinned(0)))
    }

    fn cuMemHostAlloc(address: Out<u64>, bytes: usize, flags: u32) {
        let known = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        check_flags(flags, known | CU_MEMHOSTALLOC_WRITECOMBINED)?;
        address.fill(|| allocate(bytes, Kind::Pinned(flags)))
    }

    fn cuMemFreeHost(address: u64) {
        free(address, true)
    }

    fn cuMemHostRegister | cuMemHostRegister_v2(address: u64, bytes: usize, flags: u32) {
        let known = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        check_flags(flags, known | CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY)?;
        memory::register(address, bytes, flags)
    }

    fn cuMemHostUnregister(address: u64) {
        memory::unregister(address)
    }

    fn cuMemHostGetDevicePointer_v2(on_device: Out<CUdeviceptr>, address: u64, flags: u32) {
        check_flags(flags, 0)?;
        on_device.set(host_allocation(address)?.on_device(address))
    }

    fn cuMemHostGetFlags(flags: Out<u32>, address: u64) {
        let (Kind::Pinned(given) | Kind::Registered(given)) = host_allocation(address)?.kind else {
            return Err(Status::InvalidValue.into());
        };
        flags.set(given | CU_MEMHOSTALLOC_DEVICEMAP)
    }

    fn cuMemGetAddressRange_v2(start: Out<CUdeviceptr>, bytes: Out<usize>, address: CUdeviceptr) {
        Context::current()?;
        let allocation = memory::find(address).ok_or(Status::NotFound)?;
        start.offer(allocation.start);
        bytes.offer(allocation.bytes);
        Ok(())
    }
}
