//! Functions that run on a host thread, in a stream's order.

use super::Stream;
use crate::{Result, Status};
use anywarp_device::Command;
use std::ffi::c_void;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct HostFunction {
    pub function: unsafe extern "C" fn(*mut c_void),
    pub data: usize,
}

impl HostFunction {
    pub(crate) fn call(self) {
        // SAFETY: the program asked for this call.
        unsafe { (self.function)(self.data as *mut c_void) }
    }

    fn call_unless(self, fault: Option<Status>) {
        if fault.is_none() {
            self.call();
        }
    }
}

impl Stream {
    /// The command that runs `function`, with the context's sticky error if there is one.
    pub(crate) fn host_command(
        &self,
        function: impl Fn(Option<Status>) + Send + Sync + 'static,
    ) -> Command {
        let context = self.context.clone();
        Command::Call(Arc::new(move || {
            context.monitor.flush();
            function(context.fault_status());
        }))
    }

    /// Queues a function that is left out once a kernel has faulted. The stream is not capturing.
    pub(crate) fn enqueue_host(&self, function: HostFunction) -> Result<()> {
        // SAFETY: a call names no memory.
        unsafe { self.enqueue(self.host_command(move |fault| function.call_unless(fault))) }
    }

    /// The same on a thread that is this stream's alone, so the function may wait for another's.
    pub(crate) fn steer_host(&self, function: HostFunction) -> Result<()> {
        let context = self.context.clone();
        Ok(self.ordered_queue()?.steer(Box::new(move |queue| {
            queue.finish()?;
            context.monitor.flush();
            function.call_unless(context.fault_status());
            Ok(())
        }))?)
    }
}
