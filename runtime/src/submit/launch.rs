//! Kernel launches.

use crate::graph::Work;
use crate::module::{Arguments, Function, Shape, note_failed_launch, prepare_maybe_late};
use crate::profile::{self, Profiled};
use crate::{Handle, Result, Stream, driver};
use anywarp_device::Command;

/// Launches a function, or a kernel in the stream's context.
///
/// # Safety
/// The arguments suit the kernel, and its memory accesses are valid.
pub unsafe fn launch(
    function: Handle,
    shape: Shape,
    arguments: Arguments,
    stream: &Stream,
) -> Result<()> {
    let may_be_late = || !(shape.cooperative || stream.is_capturing() || stream.is_timed());
    // SAFETY: the caller vouches for the arguments.
    let prepare =
        || unsafe { prepare_maybe_late(function, shape, arguments, &stream.context, &may_be_late) };
    let is_compiled = || {
        let function = Function::resolve(function, || Ok(stream.context.clone()));
        function.is_ok_and(|it| it.kernel.is_compiled(stream.context.device, shape.block))
    };
    let stalls = stream.is_timed() && !is_compiled();
    let prepared = if stalls { stream.stalled_by(prepare) } else { prepare() };
    let prepared = prepared.inspect_err(|_| _ = stream.timeline.spoil_capture())?;
    if prepared.is_late() {
        // SAFETY: the caller vouches for the kernel's accesses.
        let submitted = unsafe { prepared.enqueue_late(stream) };
        return submitted.inspect_err(|error| note_failed_launch(function, error));
    }
    if stream.is_capturing() {
        return stream.capture(Work::kernel(prepared));
    }
    // SAFETY: the caller vouches for the kernel's accesses.
    let submitted = unsafe {
        match Profiled::of(stream) {
            None => stream.enqueue(prepared.into_command()),
            Some(_) => {
                stream.enqueue_as(Command::Launch(prepared.launch()), || profile::kernel(&prepared))
            }
        }
    };
    submitted.inspect_err(|error| note_failed_launch(function, error))?;
    if driver::get()?.launch_blocking {
        stream.finish()?;
    }
    Ok(())
}
