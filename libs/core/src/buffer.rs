//! Device memory that a library keeps between calls.

use crate::{Result, Stream};
use anywarp_abi::private::Entered;
use anywarp_driver::call;

/// Dropping it waits for the work that uses it.
pub struct Buffer {
    pub address: u64,
    owner: Entered,
}

impl Buffer {
    /// In the stream's context. No capture notices it.
    pub fn new(stream: &Stream, bytes: usize) -> Result<Self> {
        let mut address = 0;
        // SAFETY: the call writes one address.
        stream.despite_captures(|| unsafe {
            call!(stream.link.public, cuMemAlloc_v2(&mut address, bytes))
        })?;
        Ok(Self { address, owner: stream.entered })
    }

    /// The values are there when this returns, whatever the stream is waiting for.
    pub fn holding<T: Copy>(stream: &Stream, values: &[T]) -> Result<Self> {
        let (from, bytes) = (values.as_ptr().cast(), size_of_val(values));
        let buffer = Self::new(stream, bytes)?;
        stream.aside(|aside| {
            // SAFETY: both sides have that many bytes, and outlive the wait.
            unsafe {
                call!(
                    aside.link.public,
                    cuMemcpyHtoDAsync_v2(buffer.address, from, bytes, aside.handle)
                )
            }?;
            aside.despite_captures(|| aside.synchronize())
        })?;
        Ok(buffer)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // A context frees its memory as it ends, and the address may be another's by now.
        let _ = Stream::with(self.owner.context, 0, |stream| {
            if stream.entered.context_id == self.owner.context_id {
                // SAFETY: it is ours, and the call waits for its users.
                stream.despite_captures(|| unsafe {
                    call!(stream.link.public, cuMemFree_v2(self.address))
                })?;
            }
            Ok(())
        });
    }
}
