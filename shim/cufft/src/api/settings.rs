//! A plan's stream, work area and properties.

use crate::Result;
use crate::abi::*;
use crate::handles::{self, Handle};
use anywarp_common::entry::give;
use anywarp_common::{Out, export, fail};
use std::ffi::c_int;

/// One that comes before the plan is not used, since its size was not yet known.
fn set_work_area(handle: Handle, address: u64) -> Result<()> {
    handles::with(handle, |entry| {
        if let Some(plan) = &mut entry.plan {
            plan.set_work_area(address);
        }
        Ok(())
    })
}

fn default_of(property: c_int) -> Result<i64> {
    match property {
        NVFFT_PLAN_PROPERTY_INT64_PATIENT_JIT | NVFFT_PLAN_PROPERTY_INT64_MAX_NUM_HOST_THREADS => {
            Ok(0)
        }
        _ => fail!(INVALID_VALUE, "{property} is not a cufftProperty"),
    }
}

export! {
    fn cufftSetStream(handle: Handle, stream: usize) {
        handles::with(handle, |entry| {
            entry.stream = stream;
            Ok(())
        })
    }

    fn cufftSetAutoAllocation(handle: Handle, allocates: c_int) {
        handles::with(handle, |entry| {
            entry.is_manual = allocates == 0;
            Ok(())
        })
    }

    fn cufftSetWorkArea(handle: Handle, address: u64) {
        set_work_area(handle, address)
    }

    // It has an address for each GPU.
    fn cufftXtSetWorkArea(handle: Handle, addresses: Option<&u64>) {
        let Some(&address) = addresses else { fail!(INVALID_VALUE, "workArea is null") };
        set_work_area(handle, address)
    }

    // The work area has one size, whatever the policy.
    fn cufftXtSetWorkAreaPolicy(handle: Handle, _policy: c_int, _bytes: usize) {
        handles::with_plan(handle, |_, _| Ok(()))
    }

    fn cufftSetPlanPropertyInt64(handle: Handle, property: c_int, value: i64) {
        handles::with(handle, |entry| default_of(property).map(|_| _ = entry.properties.insert(property, value)))
    }

    fn cufftGetPlanPropertyInt64(handle: Handle, property: c_int, value: Out<i64>) {
        handles::with(handle, |entry| give(value, *entry.properties.get(&property).unwrap_or(&default_of(property)?)))
    }

    fn cufftResetPlanProperty(handle: Handle, property: c_int) {
        handles::with(handle, |entry| default_of(property).map(|_| _ = entry.properties.remove(&property)))
    }
}
