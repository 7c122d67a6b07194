//! The driver's streams, each with the memory that its kernels need.
//!
//! Destroying a stream or freeing memory makes the host wait, so both are kept for the next queue.

use super::memory::Allocation;
use super::native::{Gpu, NativeStream};
use super::reports::Channel;
use super::staging;
use crate::Result;
use parking_lot::Mutex;
use std::sync::Arc;

pub struct Stream {
    pub gpu: &'static dyn Gpu,
    pub native: &'static dyn NativeStream,
    /// See [`Gpu::new_stream_apart`].
    is_apart: bool,
    /// Its GPU's.
    pub staging: &'static staging::Pool,
    /// From the first kernel that can print or trap.
    pub channel: Option<Arc<Channel>>,
    /// From the first launch with more shared memory than the GPU has.
    pub slab: Option<Allocation>,
    /// From the first launch that needs a [`crate::Workspace`].
    pub workspace: Option<Allocation>,
    /// Whether that starts with zeros. A launch of the stream's last queue may have failed.
    pub has_zeros: bool,
    /// From the first copy between GPUs that cannot reach each other, or ranges that overlap.
    pub relay: Option<Allocation>,
}

#[derive(Default)]
pub struct Pool {
    idle: Mutex<Vec<Stream>>,
}

impl Pool {
    pub fn take(
        &self,
        gpu: &'static dyn Gpu,
        staging: &'static staging::Pool,
        is_apart: bool,
    ) -> Result<Stream> {
        let mut idle = self.idle.lock();
        if let Some(index) = idle.iter().rposition(|it| it.is_apart == is_apart) {
            return Ok(idle.swap_remove(index));
        }
        drop(idle);
        let native = if is_apart { gpu.new_stream_apart() } else { gpu.new_stream() }?;
        Ok(Stream {
            gpu,
            native,
            is_apart,
            staging,
            channel: None,
            slab: None,
            workspace: None,
            has_zeros: false,
            relay: None,
        })
    }

    pub fn give_back(&self, stream: Stream) {
        self.idle.lock().push(Stream { has_zeros: false, ..stream });
    }

    /// Frees the memory of idle streams.
    pub fn trim(&self) {
        let take = |it: &mut Stream| {
            (it.channel.take(), it.slab.take(), it.workspace.take(), it.relay.take())
        };
        let memory: Vec<_> = self.idle.lock().iter_mut().map(take).collect();
        drop(memory);
    }
}
