//! Collects what kernels print, and the first fault among a group of queues.

use crate::Fault;
use crate::printf::{Piece, output};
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

/// Records wait for a synchronisation, as on NVIDIA's GPUs, until they take this much memory.
const BACKLOG_BYTES: usize = 16 << 20;

#[derive(Default)]
struct Backlog {
    records: Vec<Record>,
    bytes: usize,
}

/// A fault after which the driver runs nothing more for the process. It is every monitor's.
pub(crate) static LOST: OnceLock<KernelFault> = OnceLock::new();

/// After a fault, the queues that share a monitor drop their launches, transfers and fills.
#[derive(Default)]
pub struct Monitor {
    backlog: Mutex<Backlog>,
    fault: OnceLock<KernelFault>,
    pub(crate) cancelled: AtomicBool,
    /// The room that the program wants for printed text.
    pub print_bytes: AtomicUsize,
    /// How long blocks may poll memory in vain while others cannot start. Unset, it is for ever.
    pub stall_limit: OnceLock<Duration>,
    pub(crate) channels: crate::gpu::reports::Channels,
}

impl Monitor {
    pub fn record(&self, record: Record) {
        let bytes = match &record {
            Record::Print(pieces) => pieces.iter().map(Piece::footprint).sum(),
            Record::Assert(it) => it.message.len() + it.file.len() + it.function.len(),
        };
        let mut backlog = self.backlog.lock();
        backlog.records.push(record);
        backlog.bytes += size_of::<Record>() + bytes;
        if backlog.bytes > BACKLOG_BYTES.max(self.print_bytes.load(Ordering::Relaxed)) {
            output::write(std::mem::take(&mut *backlog).records);
        }
    }

    /// Prints the records so far, oldest first. Two callers never interleave.
    ///
    /// A GPU's fault is known from the first call after it.
    pub fn flush(&self) {
        self.channels.collect(self);
        let mut backlog = self.backlog.lock();
        output::write(std::mem::take(&mut *backlog).records);
    }

    pub fn fail(&self, fault: KernelFault) {
        self.fault.get_or_init(|| fault);
        self.cancel();
    }

    pub fn fault(&self) -> Option<&KernelFault> {
        self.fault.get().or_else(|| LOST.get())
    }

    /// Whether there is a fault that new queues with a new monitor would have too.
    pub fn is_lost(&self) -> bool {
        LOST.get().is_some()
    }

    /// Abandons the queues' work, as a fault does.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Release);
    }

    /// As [`Self::is_cancelled`], but it first asks for a GPU's faults.
    pub fn has_stopped(&self) -> bool {
        self.channels.collect(self);
        self.is_cancelled()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Acquire) || self.is_lost()
    }
}
