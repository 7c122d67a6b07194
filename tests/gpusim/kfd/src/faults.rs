//! What the driver does when a kernel touches memory that is not mapped.

use crate::abi::MemoryException;
use crate::{events, packets::Signal, queues, queues::Queue};
use std::sync::atomic::Ordering::SeqCst;

const PAGE_BYTES: u64 = 4096;
const ADDRESS_BITS: u32 = 47;

/// Where `amd_queue_t` has the signal through which ROCr's trap handler reports, and its code.
const INACTIVE_SIGNAL_OFFSET: u64 = 192;
const APERTURE_VIOLATION: i64 = 1 << 29;

/// The dispatch never completes. A page fault stops all of the process's queues on that GPU, and is
/// an event of the process. An address beyond the page tables is an exception of the one queue.
pub fn raise(queue: &Queue, address: u64) {
    if address >> ADDRESS_BITS != 0 {
        // SAFETY: the descriptor holds a signal, which lives as long as the queue.
        let signal = unsafe { *((queue.descriptor + INACTIVE_SIGNAL_OFFSET) as *const &Signal) };
        return signal.change(|value| value.store(APERTURE_VIOLATION, SeqCst));
    }
    queues::evict(queue.gpu);
    events::raise(MemoryException {
        causes: [1, 0, 0, 0],
        address: address / PAGE_BYTES * PAGE_BYTES,
        gpu_id: queue.gpu.id(),
        hardware_error: 0,
    });
}
