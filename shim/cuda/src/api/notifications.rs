//! What a device could be told of from outside, and here never is.

use crate::entry::Out;
use anywarp_abi::cuda::*;
use anywarp_runtime::{Context, Handle, driver, fail};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// With each one's device. CUDA's only notification is that a process is over its budget of memory,
/// and no device here has a budget.
static CALLBACKS: Mutex<BTreeSet<(usize, Handle)>> = Mutex::new(BTreeSet::new());

entry_points! {
    fn cuDeviceRegisterAsyncNotification(
        device: CUdevice, function: CUasyncCallback, _data: usize, callback: Out<Handle>,
    ) {
        static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
        let ordinal = driver::device(device)?.ordinal;
        if function.is_none() {
            fail!(InvalidValue, "the callback is null");
        }
        callback.fill(|| {
            let handle = NEXT.fetch_add(16, Relaxed);
            CALLBACKS.lock().unwrap_or_else(PoisonError::into_inner).insert((ordinal, handle));
            Ok(handle)
        })
    }

    fn cuDeviceUnregisterAsyncNotification(device: CUdevice, callback: Handle) {
        let key = (driver::device(device)?.ordinal, callback);
        if !CALLBACKS.lock().unwrap_or_else(PoisonError::into_inner).remove(&key) {
            fail!(InvalidValue, "{callback:#x} is not a callback of this device");
        }
        Ok(())
    }

    // No network card is given a device's memory, so no write of one is outstanding.
    fn cuFlushGPUDirectRDMAWrites(
        target: CUflushGPUDirectRDMAWritesTarget, scope: CUflushGPUDirectRDMAWritesScope,
    ) {
        Context::current()?;
        let scopes = [CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES];
        if target != CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX || !scopes.contains(&scope) {
            fail!(InvalidValue, "{target} and {scope} are not a target and a scope of a flush");
        }
        Ok(())
    }
}
