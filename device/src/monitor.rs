//! Collects what kernels print, and the first fault among a group of queues.

use crate::Fault;
use crate::printf::Piece;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Print(Vec<Piece>),
    Assert(FailedAssertion),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedAssertion {
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub message: String,
    pub file: String,
    pub line: u32,
    pub function: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelFault {
    pub kernel: Arc<str>,
    pub fault: Fault,
}

/// After a fault, the queues that share a monitor drop their launches, transfers and fills.
#[derive(Default)]
pub struct Monitor {
    records: Mutex<Vec<Record>>,
    fault: OnceLock<KernelFault>,
    pub(crate) cancelled: AtomicBool,
    /// The room that the program wants for printed text, on a device where that is bounded.
    pub print_bytes: AtomicUsize,
    /// How long blocks may poll memory in vain while others cannot start. Unset, it is for ever.
    pub stall_limit: OnceLock<Duration>,
    pub(crate) channels: crate::gpu::reports::Channels,
}

impl Monitor {
    pub fn record(&self, record: Record) {
        self.records.lock().push(record);
    }

    /// Hands over the records so far, oldest first. Two callers never interleave.
    ///
    /// A GPU's fault is known from the first call after it.
    pub fn drain(&self, each: impl FnMut(Record)) {
        self.channels.collect(self);
        self.records.lock().drain(..).for_each(each);
    }

    pub fn fail(&self, fault: KernelFault) {
        self.fault.get_or_init(|| fault);
        self.cancel();
    }

    pub fn fault(&self) -> Option<&KernelFault> {
        self.fault.get()
    }

    /// Abandons the queues' work, as a fault does.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Release);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Acquire)
    }
}
