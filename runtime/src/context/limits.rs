//! The limits that a program can set.

use super::Context;
use crate::{DeviceSlot, Result, fail};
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
    PersistingBytes,
}

/// In the order of [`Limit`].
pub(super) const DEFAULTS: [usize; 6] =
    [1024, 1 << 20, anywarp_augment::heap::DEFAULT_BYTES, 64, 2048, 0];

impl DeviceSlot {
    /// The most of its cache that a program may ask to set aside: the same share as on an H100.
    pub fn persisting_bytes(&self) -> u32 {
        self.properties().cache_bytes / 8 * 5
    }
}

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
            Limit::PersistingBytes => value = value.min(self.device.persisting_bytes() as usize),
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
