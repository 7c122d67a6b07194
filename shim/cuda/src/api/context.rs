//! Contexts.

use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::driver::{self, device};
use anywarp_runtime::{
    Context, Event, Green, Handle, Limit, PRIORITIES, Primary, Result, Status, current, fail,
};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Where the null handle stands for the current context.
pub fn context_or_current(handle: Handle) -> Result<Arc<Context>> {
    if handle == 0 { Context::current() } else { Context::get(handle) }
}

/// The green context that a handle stands for, where the null handle is the current context's.
pub(super) fn green_behind(handle: Handle) -> Option<Arc<Green>> {
    Green::behind(if handle == 0 { current::handle() } else { handle })
}

fn synchronize(handle: Handle) -> Result<()> {
    let context = context_or_current(handle)?;
    green_behind(handle).map_or_else(|| context.synchronize(), |green| green.synchronize())
}

fn not_null(handle: Handle) -> Result<Handle> {
    if handle == 0 {
        fail!(InvalidValue, "the context handle is null");
    }
    Ok(handle)
}

/// For the questions that libraries ask to learn whether a context is there.
fn quietly<T>(result: Result<T>) -> Result<T> {
    result.map_err(|error| error.status.into())
}

fn device_of(handle: Handle) -> Result<CUdevice> {
    let device = match handle {
        0 => quietly(Context::device_of(current::handle())),
        _ => Context::device_of(handle),
    };
    Ok(device?.ordinal as CUdevice)
}

fn create(context: Out<Handle>, restricted: bool, flags: u32, ordinal: CUdevice) -> Result<()> {
    if restricted {
        fail!(
            UnsupportedExecAffinity,
            "a context has no execution affinity, which needs NVIDIA's MPS"
        );
    }
    context.fill(|| Context::create(device(ordinal)?, flags))
}

fn limit(limit: CUlimit) -> Result<Limit> {
    Ok(match limit {
        CU_LIMIT_STACK_SIZE => Limit::StackBytes,
        CU_LIMIT_PRINTF_FIFO_SIZE => Limit::PrintfBytes,
        CU_LIMIT_MALLOC_HEAP_SIZE => Limit::HeapBytes,
        CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT => Limit::PendingLaunches,
        CU_LIMIT_MAX_L2_FETCH_GRANULARITY => Limit::FetchBytes,
        CU_LIMIT_PERSISTING_L2_CACHE_SIZE => Limit::PersistingBytes,
        _ if limit < CU_LIMIT_MAX => fail!(UnsupportedLimit, "limit {limit} is not supported"),
        _ => fail!(InvalidValue, "{limit} is not a limit"),
    })
}

pub fn check_cache_config(config: CUfunc_cache) -> Result<()> {
    if config > CU_FUNC_CACHE_PREFER_EQUAL {
        fail!(InvalidValue, "{config} is not a cache configuration");
    }
    Ok(())
}

pub fn check_bank_config(config: CUsharedconfig) -> Result<()> {
    if config > CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE {
        fail!(InvalidValue, "{config} is not a shared memory configuration");
    }
    Ok(())
}

entry_points! {
    fn cuDevicePrimaryCtxRetain(context: Out<Handle>, ordinal: CUdevice) {
        context.fill(|| Primary::of(ordinal)?.retain())
    }

    fn cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(ordinal: CUdevice) {
        Primary::of(ordinal)?.release()
    }

    fn cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2(ordinal: CUdevice) {
        Primary::of(ordinal).map(Primary::reset)
    }

    fn cuDevicePrimaryCtxSetFlags | cuDevicePrimaryCtxSetFlags_v2(ordinal: CUdevice, flags: u32) {
        Primary::of(ordinal)?.set_flags(flags)
    }

    fn cuDevicePrimaryCtxGetState(ordinal: CUdevice, flags: Out<u32>, active: Out<i32>) {
        let state = Primary::of(ordinal)?.state();
        flags.set(state.0).and_then(|()| active.set(state.1.into()))
    }

    fn cuCtxCreate_v2(context: Out<Handle>, flags: u32, ordinal: CUdevice) {
        create(context, false, flags, ordinal)
    }

    fn cuCtxCreate_v3(
        context: Out<Handle>, _affinities: In<CUexecAffinityParam>, count: i32, flags: u32,
        ordinal: CUdevice,
    ) {
        create(context, count != 0, flags, ordinal)
    }

    fn cuCtxCreate_v4(
        context: Out<Handle>, options: In<CUctxCreateParams>, flags: u32, ordinal: CUdevice,
    ) {
        if options.optional().is_some_and(|it| !it.cigParams.is_null()) {
            fail!(NotSupported, "a context within a graphics context is not supported");
        }
        let restricted = options.optional().is_some_and(|it| it.numExecAffinityParams != 0);
        create(context, restricted, flags, ordinal)
    }

    fn cuCtxDestroy | cuCtxDestroy_v2(context: Handle) {
        Context::destroy(not_null(context)?)
    }

    fn cuCtxPushCurrent | cuCtxPushCurrent_v2(context: Handle) {
        current::push(not_null(context)?)
    }

    fn cuCtxPopCurrent | cuCtxPopCurrent_v2(context: Out<Handle>) {
        current::pop().map(|popped| context.offer(popped))
    }

    fn cuCtxSetCurrent(context: Handle) {
        current::set(context)
    }

    fn cuCtxGetCurrent(context: Out<Handle>) {
        driver::get().and_then(|_| context.set(current::handle()))
    }

    fn cuCtxGetDevice(ordinal: Out<CUdevice>) {
        ordinal.set(device_of(0)?)
    }

    fn cuCtxGetDevice_v2(ordinal: Out<CUdevice>, context: Handle) {
        ordinal.set(device_of(context)?)
    }

    fn cuCtxGetApiVersion(context: Handle, version: Out<u32>) {
        driver::get()?;
        let handle = if context == 0 { current::handle() } else { context };
        Context::find(handle).ok_or(Status::InvalidContext)?;
        // The version of `cuCtxCreate_v2`, which NVIDIA's driver gives for every context since.
        version.set(3020)
    }

    fn cuCtxGetId(context: Handle, id: Out<usize>) {
        let own = context_or_current(context)?.id;
        id.set(green_behind(context).map_or(own, |green| green.handle))
    }

    fn cuCtxSynchronize() {
        synchronize(0)
    }

    fn cuCtxSynchronize_v2(context: Handle) {
        synchronize(context)
    }

    fn cuCtxGetFlags(flags: Out<u32>) {
        flags.set(Context::current()?.flags())
    }

    fn cuCtxSetFlags(flags: u32) {
        Context::current()?.set_flags(flags)
    }

    fn cuCtxGetLimit(value: Out<usize>, which: CUlimit) {
        value.set(Context::current()?.limit(limit(which)?))
    }

    fn cuCtxSetLimit(which: CUlimit, value: usize) {
        Context::current()?.set_limit(limit(which)?, value)
    }

    fn cuCtxGetCacheConfig(config: Out<CUfunc_cache>) {
        config.set(Context::current()?.cache_config.load(Relaxed))
    }

    fn cuCtxSetCacheConfig(config: CUfunc_cache) {
        let context = Context::current()?;
        check_cache_config(config).map(|()| context.cache_config.store(config, Relaxed))
    }

    fn cuCtxGetSharedMemConfig(config: Out<CUsharedconfig>) {
        config.set(Context::current()?.bank_config.load(Relaxed))
    }

    fn cuCtxSetSharedMemConfig(config: CUsharedconfig) {
        let context = Context::current()?;
        check_bank_config(config).map(|()| context.bank_config.store(config, Relaxed))
    }

    fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        Context::current()?;
        least.offer(*PRIORITIES.end());
        greatest.offer(*PRIORITIES.start());
        Ok(())
    }

    // No line of any cache is ever set aside to persist.
    fn cuCtxResetPersistingL2Cache() {
        Context::current().map(drop)
    }

    fn cuCtxRecordEvent(context: Handle, event: Handle) {
        let (event, whole) = (Event::get(event)?, Context::get(context)?);
        Green::behind(context).map_or_else(|| event.record_context(&whole), |it| event.record_green(&it))
    }

    fn cuCtxWaitEvent(context: Handle, event: Handle) {
        let (event, whole) = (Event::get(event)?, Context::get(context)?);
        let green = Green::behind(context);
        green.map_or_else(|| event.hold_back_context(&whole), |it| event.hold_back_green(&it))
    }

    fn cuCtxAttach(context: Out<Handle>, flags: u32) {
        check_flags(flags, 0)?;
        context.fill(|| Ok(Context::current()?.attach()))
    }

    fn cuCtxDetach(handle: Handle) {
        let context = Context::current()?;
        if context.handle != handle {
            fail!(InvalidContext, "only the current context can be detached");
        }
        context.detach()
    }
}
