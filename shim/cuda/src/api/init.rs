//! Starting the driver, and finding its functions.

use crate::entry::{In, Out, check_flags};
use crate::{DRIVER_VERSION, exports, tables};
use anywarp_abi::cuda::*;
use anywarp_runtime::module::children::{INTERFACE, Interface};
use anywarp_runtime::{Context, Result, Status, driver, fail, quirks};
use std::ffi::{c_char, c_void};

type Address = *const c_void;

fn look_up(
    name: In<c_char>,
    address: Out<Address>,
    version: i32,
    flags: u64,
) -> Result<CUdriverProcAddressQueryResult> {
    let per_thread = u64::from(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    if flags > per_thread {
        fail!(InvalidValue, "the flags {flags:#x} are not valid here");
    }
    let found = exports::find(&name.text()?, version, flags == per_thread);
    address.set(found.unwrap_or(std::ptr::null()))?;
    Ok(found.err().unwrap_or(CU_GET_PROC_ADDRESS_SUCCESS))
}

entry_points! {
    fn cuInit(flags: u32) {
        let attribute = super::device::attribute;
        INTERFACE.get_or_init(|| Interface { version: DRIVER_VERSION, attribute });
        check_flags(flags, 0).and_then(|()| driver::init()).map(|()| quirks::apply_to_new_files())
    }

    fn cuDriverGetVersion(version: Out<i32>) {
        version.set(DRIVER_VERSION)
    }

    fn cuGetProcAddress(name: In<c_char>, address: Out<Address>, version: i32, flags: u64) {
        match look_up(name, address, version, flags)? {
            CU_GET_PROC_ADDRESS_SUCCESS => Ok(()),
            _ => Err(Status::NotFound.into()),
        }
    }

    // Since CUDA 12 a miss is a success with a null address.
    fn cuGetProcAddress_v2(
        name: In<c_char>, address: Out<Address>, version: i32, flags: u64,
        status: Out<CUdriverProcAddressQueryResult>,
    ) {
        look_up(name, address, version, flags).map(|found| status.offer(found))
    }

    fn cuGetExportTable(table: Out<Address>, id: In<[u8; 16]>) {
        let stored = id.get()?;
        let id = u128::from_be_bytes(*stored);
        let found = tables::find(id);
        table.set(found.unwrap_or(std::ptr::null()))?;
        if found.is_none() {
            tables::absent::explain(id, stored);
            return Err(Status::InvalidValue.into());
        }
        Ok(())
    }

    // With no profiler attached these do nothing, on NVIDIA's driver too.
    fn cuProfilerStart | cuProfilerStop() {
        Context::current().map(drop)
    }
}
