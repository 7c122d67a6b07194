//! How code from outside, such as a vendor's library, works on a device's queues. The device and
//! the libraries share these types, and the runtime only passes them on.

pub mod float_mode;
pub mod observer;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

/// What a device runs on.
#[derive(Clone, Debug)]
pub enum Native {
    /// The CPU device's threads.
    Host {
        workers: u32,
        processor: Processor,
    },
    Hip {
        /// HIP's major version, which is 7 in ROCm 10 too.
        release: u32,
        /// Such as `gfx1100`.
        processor: String,
        /// Whether `mma` of f16, bf16 and s8 is faster there than plain arithmetic.
        has_matrix_units: bool,
        /// Where ROCm's libraries may be, in order. An empty path makes the dynamic loader search.
        folders: Vec<PathBuf>,
    },
    OpenCl(OpenCl),
}

/// What code on the CPU device's threads may use, within `ANYWARP_CPU_ISA`.
#[derive(Clone, Copy, Debug)]
pub struct Processor {
    /// 16, 32 or 64, for levels 1, 3 and 4 of x86-64.
    pub vector_bytes: usize,
    pub has_vnni: bool,
    pub has_bf16: bool,
    /// Of a core's second-level cache.
    pub cache_bytes: usize,
}

/// The `cl_context` and the `cl_device_id` are never released.
#[derive(Clone, Copy, Debug)]
pub struct OpenCl {
    pub context: usize,
    pub device: usize,
    pub has_f64: bool,
    /// Turns true when the host may use some managed memory beside kernels. A kernel that reaches
    /// memory indirectly would then have the driver move that too, and lose the host's stores.
    pub any_attached: &'static AtomicBool,
}

/// Outside work, as one command of a queue. A graph may run it any number of times, and it is
/// dropped only when every run is over.
///
/// | Native | `run` is called | It must |
/// |---|---|---|
/// | `Hip` | As the command is submitted, with the GPU current | Queue the work on the stream |
/// | `OpenCl`, first | With a [`Relay`], when the driver has all earlier commands | Start the work behind them, or do nothing |
/// | `Host`, and `OpenCl` if it did nothing | On the queue's thread, when all earlier commands have run | Do the work |
///
/// A failure that comes too late for the submitter is a fault, as a kernel's would be.
pub struct Outside {
    /// For traces and messages.
    pub name: &'static str,
    /// It takes microseconds on one thread, so an idle CPU device lets the submitter do it.
    pub is_brief: bool,
    pub run: Box<Work>,
}

pub type Work = dyn Fn(Site) -> Result<(), Failure> + Send + Sync;

/// A worker's share of some items. It gets the worker's number, and must not panic.
pub type Share<'a> = &'a (dyn Fn(u32, Range<u64>) + Sync);

/// Where outside work runs.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// The `hipStream_t`, or another number that stands for the native stream. Streams are never
    /// destroyed, and each takes one piece of work at a time.
    pub stream: usize,
    pub workers: u32,
    /// Calls a [`Share`] on ranges that cover so many items, and waits for all.
    pub spread: &'a (dyn Fn(u64, Share) + Sync),
    pub relay: Option<Relay<'a>>,
}

/// Gives work on another OpenCL queue a place in a stream's order.
#[derive(Clone, Copy)]
pub struct Relay<'a> {
    /// The `cl_event` that the work must follow, or 0.
    pub after: usize,
    /// Takes the end of the work, once that is started.
    pub hand_back: &'a (dyn Fn(End) + Sync),
}

pub enum End {
    /// A reference to a `cl_event`, whose queue has been flushed.
    Event(usize),
    /// For work with a part on the host. It returns when all is done.
    Wait(Box<dyn FnOnce() -> Result<(), Failure> + Send>),
}

impl Site<'static> {
    /// A site whose only worker is the calling thread.
    pub fn alone(stream: usize) -> Self {
        Self { stream, workers: 1, spread: &|items, share| share(0, 0..items), relay: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    OutOfMemory(String),
    Other(String),
    /// The vendor's library has shut down, which is no fault.
    Exiting,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::OutOfMemory(cause) | Self::Other(cause) => f.write_str(cause),
            Self::Exiting => f.write_str("the process is exiting"),
        }
    }
}
