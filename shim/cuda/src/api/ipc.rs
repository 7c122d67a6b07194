//! Memory, events and pools in other processes.

use super::mapped::{check_handle_type, duplicate, no_flags};
use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::ipc::{self, Ticket};
use anywarp_runtime::memory::Pool;
use anywarp_runtime::{Event, Handle};
use std::os::fd::{IntoRawFd, RawFd};

/// `CUipcMemHandle` or `CUipcEventHandle`, which are passed by value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct IpcHandle([u8; 64]);

entry_points! {
    fn cuIpcGetMemHandle(handle: Out<Ticket>, address: CUdeviceptr) {
        handle.fill(|| ipc::memory_ticket(address))
    }

    fn cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2(
        address: Out<CUdeviceptr>, handle: IpcHandle, flags: u32,
    ) {
        check_flags(flags, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)?;
        address.fill(|| ipc::open_memory(&Ticket::from_bytes(handle.0)))
    }

    fn cuIpcCloseMemHandle(address: CUdeviceptr) {
        ipc::close_memory(address)
    }

    fn cuIpcGetEventHandle(handle: Out<Ticket>, event: Handle) {
        handle.fill(|| Event::get(event)?.ticket())
    }

    fn cuIpcOpenEventHandle(event: Out<Handle>, handle: IpcHandle) {
        event.fill(|| Event::open(&Ticket::from_bytes(handle.0)))
    }

    fn cuMemPoolExportToShareableHandle(
        file: Out<RawFd>, pool: Handle, kind: CUmemAllocationHandleType, flags: u64,
    ) {
        no_flags(flags).and_then(|()| check_handle_type(kind))?;
        file.fill(|| Ok(ipc::export_pool(&*Pool::get(pool)?)?.into_raw_fd()))
    }

    fn cuMemPoolImportFromShareableHandle(
        pool: Out<Handle>, file: usize, kind: CUmemAllocationHandleType, flags: u64,
    ) {
        no_flags(flags).and_then(|()| check_handle_type(kind))?;
        pool.fill(|| ipc::import_pool(duplicate(file)?))
    }

    fn cuMemPoolExportPointer(handle: Out<Ticket>, address: CUdeviceptr) {
        handle.fill(|| ipc::export_pointer(address))
    }

    fn cuMemPoolImportPointer(address: Out<CUdeviceptr>, pool: Handle, handle: In<IpcHandle>) {
        address.fill(|| ipc::import_pointer(Pool::get(pool)?, &Ticket::from_bytes(handle.get()?.0)))
    }
}
