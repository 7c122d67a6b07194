//! Managed memory, as the driver's shared memory where that helps.
//!
//! The driver keeps two copies of a shared allocation. When it is given a kernel, it moves those
//! that [`super::shared`] allows to the GPU and closes the host's pages. The host's next access raises
//! `SIGSEGV`, whose handler moves the whole allocation back without waiting for any kernel. So our
//! copies never touch one: they take it for the GPU's memory.

use super::Gpu;
use super::command::Command;
use super::stream::Stream;
use crate::gpu::memory::Allocation;
use crate::{Memory, MemoryKind, Result};
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;

impl Gpu {
    /// Only the GPU that it was made for reaches a shared allocation, while CUDA promises all.
    pub(super) fn shares_managed_memory(&self) -> bool {
        self.abilities.migrates && self.driver.visible_gpus.load(Relaxed) == 1
    }

    /// A byte of pinned memory that is never freed or read.
    pub(super) fn sink(&'static self) -> Result<u64> {
        let mut sink = self.sink.lock();
        Ok(match &*sink {
            Some(sink) => sink.address(),
            None => sink.insert(Allocation::new(self, 1, MemoryKind::Host)?).address(),
        })
    }

    /// For managed memory that stays with the host.
    pub(super) fn warn_of_atomics(&self) {
        static SAID: Once = Once::new();
        if self.abilities.migrates && !self.abilities.allows_host_atomics {
            SAID.call_once(|| {
                (self.host.notify)(format_args!(
                    "with several GPUs, managed memory stays in the host's, where this GPU cannot \
                     do atomics; if kernels need those, name one GPU in CUDA_VISIBLE_DEVICES"
                ))
            });
        }
    }
}

impl Stream {
    /// `clEnqueueMigrateMemINTEL` moves nothing, but a copy of any byte moves its whole allocation.
    ///
    /// # Safety
    /// The address stays valid until the stream has passed this.
    pub(super) unsafe fn fetch(&self, from: u64) -> Result<()> {
        let to = self.queue.gpu.sink()?;
        // SAFETY: the caller's promise, and the sink is never freed or read.
        unsafe { self.submit(Command::Copy { to, from, bytes: 1 }) }
    }
}
