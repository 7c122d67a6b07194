//! Events.

use crate::entry::{Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::graph::Work;
use anywarp_runtime::{Event, Handle, Result, Stream, fail};

/// The one flag of recording and waiting asks for an event node in the graph being captured.
pub(super) fn wants_node(stream: &Stream, flags: u32) -> Result<bool> {
    const EXTERNAL: u32 = 1;
    check_flags(flags, EXTERNAL)?;
    if flags == EXTERNAL && !stream.is_capturing() {
        fail!(IllegalState, "an event can only be external to a capture");
    }
    Ok(flags == EXTERNAL)
}

entry_points! {
    fn cuEventCreate(event: Out<Handle>, flags: u32) {
        let known = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS;
        check_flags(flags, known)?;
        if flags & (CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING) == CU_EVENT_INTERPROCESS {
            fail!(InvalidValue, "an event for other processes cannot be timed");
        }
        event.fill(|| match flags & CU_EVENT_INTERPROCESS {
            0 => Event::create(flags & CU_EVENT_DISABLE_TIMING == 0),
            _ => Event::create_shared(),
        })
    }

    fn cuEventDestroy | cuEventDestroy_v2(event: Handle) {
        Event::destroy(event)
    }

    fn cuEventRecord | cuEventRecord_ptsz(event: Handle, stream: Handle) {
        Event::get(event)?.record(&Stream::resolve(stream, DEFAULT)?)
    }

    fn cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz(
        event: Handle, stream: Handle, flags: u32,
    ) {
        let stream = Stream::resolve(stream, DEFAULT)?;
        let event = Event::get(event)?;
        if wants_node(&stream, flags)? { stream.capture(Work::Record(event)) } else { event.record(&stream) }
    }

    fn cuEventQuery(event: Handle) {
        Event::get(event)?.query()
    }

    fn cuEventSynchronize(event: Handle) {
        Event::get(event)?.synchronize()
    }

    fn cuEventElapsedTime | cuEventElapsedTime_v2(
        milliseconds: Out<f32>, start: Handle, end: Handle,
    ) {
        milliseconds.set(Event::get(start)?.milliseconds_until(&*Event::get(end)?)?)
    }
}
