//! The limits that a program can set.

use super::Context;
use crate::{Result, fail};
use std::sync::atomic::Ordering::Relaxed;

/// NVIDIA's driver raises a smaller limit to this.
const SMALLEST_HEAP: usize = 4 << 20;
const LARGEST_STACK: usize = 512 << 10;

#[derive(Clone, Copy)]
pub enum Limit {
    StackBytes,
    PrintfBytes,
    HeapBytes,
    FetchBytes,
    PendingLaunches,
}

/// In the order of [`Limit`].
pub(super) const DEFAULTS: [usize; 5] =
    [1024, 1 << 20, anywarp_augment::heap::DEFAULT_BYTES, 64, 2048];

impl Context {
    pub fn limit(&self, limit: Limit) -> usize {
        self.limits.lock()[limit as usize]
    }

    pub fn set_limit(&self, limit: Limit, value: usize) -> Result<()> {
        let mut value =
            if matches!(limit, Limit::HeapBytes) { value.max(SMALLEST_HEAP) } else { value };
        match limit {
            Limit::StackBytes if value > LARGEST_STACK => {
                fail!(InvalidValue, "a thread's stack cannot exceed {LARGEST_STACK} bytes")
            }
            // CUDA lets a driver clamp it, and a query then gives what a thread really has.
            Limit::StackBytes => {
                value = value.min(self.device.properties().target.stack_ceiling() as usize);
            }
            Limit::PrintfBytes => self.monitor.print_bytes.store(value, Relaxed),
            Limit::HeapBytes if self.has_heap() && value != self.limit(limit) => {
                fail!(InvalidValue, "the heap's size is fixed once a kernel has used `malloc`")
            }
            _ => {}
        }
        self.limits.lock()[limit as usize] = value;
        Ok(())
    }
}
