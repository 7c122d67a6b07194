//! Pointer attributes. Programs ask about any pointer, so an unknown one is never logged.

use super::mapped::{DESCRIPTOR, handle_types};
use super::pool::flags_of;
use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_runtime::memory::{self, Access, Allocation, Kind, Sharing, Source};
use anywarp_runtime::{Result, Status, driver, fail, ipc};
use std::sync::atomic::Ordering::Relaxed;

/// An attribute's value, in the size that CUDA writes.
enum Value {
    Word(u32),
    Long(u64),
}

/// For a pointer outside every allocation, the value that stands for "none".
fn value(which: CUpointer_attribute, address: u64, found: Option<&Allocation>) -> Result<Value> {
    const NO_DEVICE: u32 = -2i32 as u32;
    let word = |of: &dyn Fn(&Allocation) -> u32| Value::Word(found.map_or(0, of));
    let long = |of: &dyn Fn(&Allocation) -> u64| Value::Long(found.map_or(0, of));
    let mapping = found.and_then(|it| match &it.source {
        Source::Mapped(mapping) => Some(mapping),
        _ => None,
    });
    let range = |it: &Allocation| {
        mapping.map_or(it.start..it.start + it.bytes as u64, |it| it.reservation())
    };
    Ok(match which {
        CU_POINTER_ATTRIBUTE_CONTEXT => long(&|it| it.context as u64),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE => {
            word(&|it| if it.kind.is_host() { CU_MEMORYTYPE_HOST } else { CU_MEMORYTYPE_DEVICE })
        }
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => long(&|it| it.on_device(address)),
        CU_POINTER_ATTRIBUTE_HOST_POINTER => match found {
            Some(Allocation { kind: Kind::Device, .. }) => Value::Long(0),
            _ => Value::Long(address),
        },
        CU_POINTER_ATTRIBUTE_BUFFER_ID => long(&|it| it.id as u64),
        CU_POINTER_ATTRIBUTE_IS_MANAGED => word(&|it| (it.kind == Kind::Managed).into()),
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => {
            Value::Word(found.map_or(NO_DEVICE, |it| it.ordinal as u32))
        }
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => long(&|it| range(it).start),
        CU_POINTER_ATTRIBUTE_RANGE_SIZE => long(&|it| range(it).end - range(it).start),
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR => long(&|it| it.start),
        CU_POINTER_ATTRIBUTE_MAPPING_SIZE => long(&|it| it.bytes as u64),
        CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID => {
            long(&|it| mapping.map_or(it.id, |it| it.physical.handle) as u64)
        }
        CU_POINTER_ATTRIBUTE_MAPPED => word(&|_| 1),
        CU_POINTER_ATTRIBUTE_ACCESS_FLAGS => {
            word(&|_| flags_of(mapping.map_or(Access::ReadWrite, |it| it.access())))
        }
        CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES => word(&|it| match &it.source {
            Source::Mapped(mapping) => handle_types(&mapping.physical),
            Source::Pool(pool) if pool.sharing == Sharing::Exportable => DESCRIPTOR,
            _ => CU_MEM_HANDLE_TYPE_NONE,
        }),
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS => {
            word(&|it| (it.kind == Kind::Managed || it.hints.synchronous.load(Relaxed)).into())
        }
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE => {
            word(&|it| ipc::is_exportable(it).into())
        }
        CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE
        | CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE => Value::Word(0),
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => long(&|it| match &it.source {
            Source::Pool(pool) | Source::ImportedPool(pool) => pool.handle as u64,
            _ => 0,
        }),
        // Newer runtimes try attributes that older drivers lack.
        _ => return Err(Status::InvalidValue.into()),
    })
}

fn write(data: &Out<u8>, value: Value) -> Result<()> {
    match value {
        Value::Word(value) => data.cast().set(value),
        Value::Long(value) => data.cast().set(value),
    }
}

entry_points! {
    fn cuPointerGetAttribute(data: Out<u8>, which: CUpointer_attribute, address: CUdeviceptr) {
        driver::get()?;
        let address = memory::registered_as(address).unwrap_or(address);
        let allocation = memory::find(address).ok_or(Status::InvalidValue)?;
        if which == CU_POINTER_ATTRIBUTE_HOST_POINTER && allocation.kind == Kind::Device {
            return Err(Status::InvalidValue.into());
        }
        write(&data, value(which, address, Some(&allocation))?)
    }

    fn cuPointerSetAttribute(value: In<u32>, which: CUpointer_attribute, address: CUdeviceptr) {
        driver::get()?;
        if which != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS {
            fail!(InvalidValue, "pointer attribute {which} cannot be set");
        }
        memory::containing(address, 0)?.set_synchronous(*value.get()? != 0)
    }

    fn cuPointerGetAttributes(
        count: u32, which: In<CUpointer_attribute>, data: In<Out<u8>>, address: CUdeviceptr,
    ) {
        driver::get()?;
        let address = memory::registered_as(address).unwrap_or(address);
        let found = memory::find(address);
        let mut pairs = which.array(count)?.iter().zip(data.array(count)?);
        pairs.try_for_each(|(&which, data)| write(data, value(which, address, found.as_deref())?))
    }
}
