//! Virtual memory management.

use super::node_params::blank;
use super::pool::{access_of, flags_of};
use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::memory::mapped::{self, Mapping, Physical};
use anywarp_runtime::{DeviceSlot, Handle, Result, driver, fail};
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd, RawFd};

pub(super) const DESCRIPTOR: CUmemAllocationHandleType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

pub(super) fn no_flags(flags: u64) -> Result<()> {
    check_flags(flags.try_into().unwrap_or(u32::MAX), 0)
}

fn device_at(location: CUmemLocation) -> Result<&'static DeviceSlot> {
    match location.type_ {
        CU_MEM_LOCATION_TYPE_DEVICE => driver::device(location.id),
        CU_MEM_LOCATION_TYPE_HOST..=CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT => {
            fail!(NotSupported, "virtual memory management for the host is not supported")
        }
        other => fail!(InvalidValue, "{other} is not a location"),
    }
}

pub(super) fn check_handle_type(kind: CUmemAllocationHandleType) -> Result<()> {
    if kind != DESCRIPTOR {
        fail!(NotSupported, "the handle type {kind:#x} is not supported; a file descriptor is");
    }
    Ok(())
}

/// The program keeps its own.
pub(super) fn duplicate(file: usize) -> Result<OwnedFd> {
    // SAFETY: the number is only duplicated, which fails if it is not an open descriptor.
    let copy =
        i32::try_from(file).map(|it| unsafe { BorrowedFd::borrow_raw(it) }.try_clone_to_owned());
    let Ok(Ok(copy)) = copy else { fail!(InvalidValue, "{file} is not an open file descriptor") };
    Ok(copy)
}

/// Direct access by network cards is a wish, which the properties read back deny.
fn device_for(properties: &CUmemAllocationProp) -> Result<&'static DeviceSlot> {
    if properties.type_ != CU_MEM_ALLOCATION_TYPE_PINNED {
        fail!(InvalidValue, "the type of allocation is {}, not pinned", properties.type_);
    }
    if let odd @ 2.. = properties.allocFlags.compressionType {
        fail!(InvalidValue, "{odd} is not a kind of compression");
    }
    if properties.allocFlags.usage != 0 {
        fail!(NotSupported, "memory for tiles or for decompression is not supported");
    }
    if properties.requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE {
        check_handle_type(properties.requestedHandleTypes)?;
    }
    device_at(properties.location)
}

pub(super) fn handle_types(physical: &Physical) -> CUmemAllocationHandleType {
    if physical.exportable { DESCRIPTOR } else { CU_MEM_HANDLE_TYPE_NONE }
}

entry_points! {
    fn cuMemGetAllocationGranularity(
        bytes: Out<usize>, properties: In<CUmemAllocationProp>,
        which: CUmemAllocationGranularity_flags,
    ) {
        check_flags(which, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)?;
        bytes.set(device_for(properties.get()?)?.granularity()?)
    }

    fn cuMemAddressReserve(
        address: Out<CUdeviceptr>, bytes: usize, alignment: usize, hint: CUdeviceptr, flags: u64,
    ) {
        no_flags(flags)?;
        address.fill(|| mapped::reserve(bytes, alignment, hint))
    }

    fn cuMemAddressFree(address: CUdeviceptr, bytes: usize) {
        mapped::free_reservation(address, bytes)
    }

    fn cuMemCreate(
        handle: Out<Handle>, bytes: usize, properties: In<CUmemAllocationProp>, flags: u64,
    ) {
        no_flags(flags)?;
        let properties = properties.get()?;
        let exportable = properties.requestedHandleTypes == DESCRIPTOR;
        let compressible = u32::from(properties.allocFlags.compressionType) == CU_MEM_ALLOCATION_COMP_GENERIC;
        handle.fill(|| Physical::create(device_for(properties)?, bytes, exportable, compressible))
    }

    fn cuMemRelease(handle: Handle) {
        Physical::get(handle).map(|physical| physical.release())
    }

    fn cuMemRetainAllocationHandle(handle: Out<Handle>, address: CUdeviceptr) {
        handle.fill(|| Ok(Mapping::around(address)?.physical.clone().hold()))
    }

    fn cuMemGetAllocationPropertiesFromHandle(properties: Out<CUmemAllocationProp>, handle: Handle) {
        let physical = Physical::get(handle)?;
        let mut flags = blank::<CUmemAllocationProp>().allocFlags;
        flags.compressionType = physical.compressible.into();
        properties.set(CUmemAllocationProp {
            allocFlags: flags,
            type_: CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: handle_types(&physical),
            location: CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: physical.ordinal as i32 },
            ..blank()
        })
    }

    fn cuMemMap(address: CUdeviceptr, bytes: usize, offset: usize, handle: Handle, flags: u64) {
        no_flags(flags)?;
        Physical::get(handle)?.map(address, bytes, offset)
    }

    fn cuMemUnmap(address: CUdeviceptr, bytes: usize) {
        mapped::unmap(address, bytes)
    }

    fn cuMemSetAccess(address: CUdeviceptr, bytes: usize, list: In<CUmemAccessDesc>, count: usize) {
        if count == 0 {
            fail!(InvalidValue, "the list of locations is empty");
        }
        list.list(count)?.iter().try_for_each(|it| {
            mapped::set_access(address, bytes, device_at(it.location)?, access_of(it.flags)?)
        })
    }

    fn cuMemGetAccess(flags: Out<u64>, location: In<CUmemLocation>, address: CUdeviceptr) {
        let (device, mapping) = (device_at(*location.get()?)?, Mapping::around(address)?);
        flags.set(flags_of(mapping.access_of(device)).into())
    }

    fn cuMemExportToShareableHandle(
        file: Out<RawFd>, handle: Handle, kind: CUmemAllocationHandleType, flags: u64,
    ) {
        no_flags(flags).and_then(|()| check_handle_type(kind))?;
        file.fill(|| Ok(Physical::get(handle)?.export()?.into_raw_fd()))
    }

    fn cuMemImportFromShareableHandle(
        handle: Out<Handle>, file: usize, kind: CUmemAllocationHandleType,
    ) {
        check_handle_type(kind)?;
        handle.fill(|| Physical::import(duplicate(file)?))
    }
}
