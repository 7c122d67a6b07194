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
        let command = self.host_command(move |fault| {
            if fault.is_none() {
                function.call();
            }
        });
        // SAFETY: a call names no memory.
        unsafe { self.enqueue(command) }
    }
}
