//! A stream, for the length of one call of a library.

use crate::driver::{self, Link};
use crate::{Kind, Result};
use anywarp_abi::cuda::{CU_STREAM_CAPTURE_MODE_RELAXED, CU_STREAM_NON_BLOCKING, CUstream};
use anywarp_abi::private::Entered;
use anywarp_driver::call;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// While it lives its context is current, and libcuda leaves the logging of failures to us.
pub struct Stream {
    pub link: &'static Link,
    pub handle: CUstream,
    pub entered: Entered,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.link.services.leave();
    }
}

impl Stream {
    /// A default stream is that of `context`.
    pub fn with<T>(
        context: usize,
        stream: usize,
        action: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let link = driver::get()?;
        let entered = link.services.enter(context, stream)?;
        let stream = Self { link, handle: stream as CUstream, entered };
        action(&stream).or_else(|error| {
            // After a fault the program gets no more memory, and goes on with what it had. The cause
            // of its bad pointers is that fault, which is reported once.
            if error.kind == Kind::InvalidValue {
                link.services.check_context()?;
            }
            Err(error)
        })
    }

    /// Lends `action` a new stream of this context, which follows no other and is not captured.
    pub fn aside<T>(&self, action: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let (public, mut handle) = (&self.link.public, std::ptr::null_mut());
        // SAFETY: the call writes one handle.
        unsafe { call!(public, cuStreamCreate(&mut handle, CU_STREAM_NON_BLOCKING)) }?;
        let outcome = Self::with(self.entered.context, handle.addr(), action);
        // SAFETY: the stream is ours, and its work still runs.
        let _ = unsafe { call!(public, cuStreamDestroy_v2(handle)) };
        outcome
    }

    /// For calls that have nothing to do with any capture, but which a capture would forbid.
    pub fn despite_captures<T>(&self, action: impl FnOnce() -> T) -> T {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the call swaps one number, and fails only for a bad one.
        let mut swap =
            || unsafe { call!(self.link.public, cuThreadExchangeStreamCaptureMode(&mut mode)) };
        let _ = swap();
        let outcome = action();
        let _ = swap();
        outcome
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: libcuda checks the handle.
        Ok(unsafe { call!(self.link.public, cuStreamSynchronize(self.handle)) }?)
    }

    pub fn forbid_capture(&self, action: &str) -> Result<()> {
        Ok(self.link.services.forbid_capture(self.handle.addr(), action)?)
    }

    /// Calls a function on a host thread in stream order. It must not panic.
    pub fn call(&self, function: impl Fn() + Send + Sync + 'static) -> Result<()> {
        Ok(self.link.services.call(self.handle.addr(), Box::new(function))?)
    }

    /// # Safety
    /// The program lets the library write these bytes.
    pub unsafe fn fill_with_zeros(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { call!(self.link.public, cuMemsetD8Async(address, 0, bytes, self.handle)) }?)
    }

    /// Lends `action` a little pinned memory, for commands that end by writing `result`. It adds no
    /// node to a captured graph.
    pub fn with_scratch(
        &self,
        bytes: usize,
        result: u64,
        action: impl Fn(u64) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(Ok(()));
        let mut caught = |address| outcome = catch_unwind(AssertUnwindSafe(|| action(address)));
        self.link.services.lend_scratch(self.handle.addr(), bytes, result, &mut caught)?;
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Lends `action` device memory that is allocated and freed in stream order. Up to `kept_bytes`
    /// stay in a pool for the next call.
    pub fn with_temporary(
        &self,
        [bytes, kept_bytes]: [usize; 2],
        action: impl FnOnce(u64) -> Result<()>,
    ) -> Result<()> {
        let start = self.link.services.allocate_temporary(self.handle.addr(), bytes, kept_bytes)?;
        let outcome = action(start);
        // SAFETY: only commands that are queued by now use it.
        let freed = unsafe { call!(self.link.public, cuMemFreeAsync(start, self.handle)) };
        outcome.and(freed.map_err(Into::into))
    }
}
