//! The driver's streams, each with the memory that its kernels need.
//!
//! Destroying a stream or freeing memory makes the host wait, so both are kept for the next queue.

use super::Gpu;
use super::memory::Allocation;
use super::native::NativeStream;
use super::reports::Channel;
use super::work::Work;
use crate::Result;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;

pub struct Stream {
    pub gpu: &'static dyn Gpu,
    pub native: &'static dyn NativeStream,
    /// From the first kernel that can print or trap.
    pub channel: Option<Arc<Channel>>,
    /// From the first launch with more shared memory than the GPU has.
    pub slab: Option<Allocation>,
    /// From the first copy between GPUs that cannot reach each other, or ranges that overlap.
    pub relay: Option<Allocation>,
}

#[derive(Default)]
pub struct Pool {
    idle: Mutex<Vec<Stream>>,
    /// The work of queues that were dropped before it had run.
    orphans: Mutex<VecDeque<Work>>,
}

impl Pool {
    pub fn give_back(&self, stream: Stream) {
        self.idle.lock().push(stream);
    }

    pub fn adopt(&self, work: Work) {
        self.orphans.lock().push_back(work);
    }

    /// Looks at this many of the dropped queues, in turn, and releases those that have finished.
    pub fn sweep(&self, most: usize) {
        let count = self.orphans.lock().len().min(most);
        for _ in 0..count {
            let Some(mut work) = self.orphans.lock().pop_front() else { return };
            if !work.has_run() {
                self.adopt(work);
            }
        }
    }

    /// Frees the memory of idle streams.
    pub fn trim(&self) {
        self.sweep(usize::MAX);
        let take = |it: &mut Stream| (it.channel.take(), it.slab.take(), it.relay.take());
        let memory: Vec<_> = self.idle.lock().iter_mut().map(take).collect();
        drop(memory);
    }
}

impl Stream {
    pub fn take(gpu: &'static dyn Gpu) -> Result<Self> {
        if let Some(stream) = gpu.pools().streams.idle.lock().pop() {
            return Ok(stream);
        }
        Ok(Self { gpu, native: gpu.new_stream()?, channel: None, slab: None, relay: None })
    }
}
