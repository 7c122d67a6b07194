//! Pinned buffers for pageable data, which a driver would read late or make the host wait for.

use super::memory::Allocation;
use super::native::Gpu;
use crate::{Memory, MemoryKind};
use parking_lot::Mutex;

/// The most that one GPU's buffers take. They are kept, since freeing waits for the GPU.
const BUDGET_BYTES: usize = 64 << 20;
const SMALLEST_BYTES: usize = 4096;

#[derive(Default)]
pub struct Pool(Mutex<Buffers>);

#[derive(Default)]
struct Buffers {
    free: Vec<(usize, Allocation)>,
    total_bytes: usize,
}

/// Goes back to the pool on drop.
pub struct Buffer {
    pool: &'static Pool,
    pub address: u64,
    memory: Option<(usize, Allocation)>,
}

impl Pool {
    pub fn trim(&self) {
        let mut buffers = self.0.lock();
        let free = std::mem::take(&mut buffers.free);
        buffers.total_bytes -= free.iter().map(|(bytes, _)| bytes).sum::<usize>();
        drop(buffers);
    }

    /// `None` if the budget or the memory is used up.
    pub fn take(&'static self, gpu: &'static dyn Gpu, bytes: usize) -> Option<Buffer> {
        let bytes = bytes.max(SMALLEST_BYTES).checked_next_power_of_two()?;
        let mut buffers = self.0.lock();
        let fitting = buffers.free.iter().enumerate().filter(|(_, (size, _))| *size >= bytes);
        let memory = match fitting.min_by_key(|(_, (size, _))| *size) {
            Some((index, _)) => buffers.free.swap_remove(index),
            None if bytes > BUDGET_BYTES - buffers.total_bytes => return None,
            None => {
                let memory = Allocation::new(gpu, bytes, MemoryKind::Host).ok()?;
                buffers.total_bytes += bytes;
                (bytes, memory)
            }
        };
        Some(Buffer { pool: self, address: memory.1.address(), memory: Some(memory) })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.0.lock().free.extend(self.memory.take());
    }
}
