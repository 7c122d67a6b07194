//! Streams, and host functions in them.

use crate::entry::{Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::graph::Work;
use anywarp_runtime::refusal;
use anywarp_runtime::{Event, Handle, Result, Stream, fail};
use std::ffi::c_void;

fn create(stream: Out<Handle>, flags: u32, priority: i32) -> Result<()> {
    check_flags(flags, CU_STREAM_NON_BLOCKING)?;
    stream.fill(|| Stream::create(flags == CU_STREAM_NON_BLOCKING, priority))
}

entry_points! {
    fn cuStreamCreate(stream: Out<Handle>, flags: u32) {
        create(stream, flags, 0)
    }

    fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, priority: i32) {
        create(stream, flags, priority)
    }

    fn cuStreamDestroy | cuStreamDestroy_v2(stream: Handle) {
        Stream::destroy(stream)
    }

    fn cuStreamSynchronize | cuStreamSynchronize_ptsz(stream: Handle) {
        Stream::resolve(stream, DEFAULT)?.synchronize()
    }

    fn cuStreamQuery | cuStreamQuery_ptsz(stream: Handle) {
        Stream::resolve(stream, DEFAULT)?.query()
    }

    fn cuStreamWaitEvent | cuStreamWaitEvent_ptsz(stream: Handle, event: Handle, flags: u32) {
        let stream = Stream::resolve(stream, DEFAULT)?;
        let event = Event::get(event)?;
        match super::event::wants_node(&stream, flags)? {
            true => stream.capture(Work::Wait(event)),
            false => event.hold_back(&stream),
        }
    }

    fn cuStreamGetFlags | cuStreamGetFlags_ptsz(stream: Handle, flags: Out<u32>) {
        let non_blocking = Stream::resolve(stream, DEFAULT)?.is_non_blocking();
        flags.set(if non_blocking { CU_STREAM_NON_BLOCKING } else { CU_STREAM_DEFAULT })
    }

    fn cuStreamGetPriority | cuStreamGetPriority_ptsz(stream: Handle, priority: Out<i32>) {
        priority.set(Stream::resolve(stream, DEFAULT)?.priority())
    }

    fn cuStreamGetId | cuStreamGetId_ptsz(stream: Handle, id: Out<usize>) {
        id.set(Stream::resolve(stream, DEFAULT)?.id())
    }

    fn cuStreamGetDevice | cuStreamGetDevice_ptsz(stream: Handle, ordinal: Out<CUdevice>) {
        ordinal.set(Stream::resolve(stream, DEFAULT)?.context.device.ordinal as CUdevice)
    }

    fn cuStreamGetCtx | cuStreamGetCtx_ptsz(stream: Handle, context: Out<Handle>) {
        let stream = Stream::resolve(stream, DEFAULT)?;
        context.set(stream.green().map_or(stream.context.handle, |green| green.as_context))
    }

    fn cuStreamGetCtx_v2 | cuStreamGetCtx_v2_ptsz(
        stream: Handle, context: Out<Handle>, green_context: Out<Handle>,
    ) {
        let stream = Stream::resolve(stream, DEFAULT)?;
        context.offer(stream.context.handle);
        green_context.offer(stream.green().map_or(0, |green| green.handle));
        Ok(())
    }

    // CUDA 13.1 adds a last parameter, which only says how the host should wait.
    fn cuLaunchHostFunc | cuLaunchHostFunc_ptsz(stream: Handle, function: CUhostFn, data: usize) {
        Stream::resolve(stream, DEFAULT)?.run_on_host(super::graph::host_function(function, data)?)
    }

    fn cuStreamAddCallback | cuStreamAddCallback_ptsz(
        handle: Handle, callback: CUstreamCallback, data: usize, flags: u32,
    ) {
        let Some(callback) = callback else { fail!(InvalidValue, "the callback is null") };
        check_flags(flags, 0)?;
        let stream = Stream::resolve(handle, DEFAULT)?;
        stream.forbid_capture("adding a callback")?;
        let refused = refusal::check().err().map(|error| error.status);
        stream.call(move |fault| {
            let status = fault.or(refused).map_or(CUDA_SUCCESS, |status| status as CUresult);
            // SAFETY: the program asked for this call.
            unsafe { callback(handle as CUstream, status, data as *mut c_void) }
        })
    }
}
