//! What a vendor's interface supplies. GPUs and their streams are never freed.

use crate::{Advice, Error, Exported, MemoryKind, Monitor, Outside, Properties, Result, Scope};
use std::any::Any;
use std::fmt::Arguments;
use std::sync::Arc;

pub type Callback = Arc<dyn Fn() + Send + Sync>;

/// One of a driver's opaque pointers, which any thread may use.
pub struct Handle<T>(pub *mut T);

// SAFETY: the drivers lock their own objects.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

#[derive(Clone, Copy)]
pub enum Origin {
    Allocated(MemoryKind),
    Registered,
}

pub trait Gpu: Any + Sync {
    fn properties(&self) -> &Properties;

    /// Tells the user one line.
    fn notify(&self, line: Arguments);

    fn free_bytes(&self) -> u64;

    /// See [`crate::Device::reaches`]. Two GPUs that reach each other copy by [`Route::Peer`],
    /// whether or not they are connected.
    fn reaches(&self, other: &dyn Gpu) -> bool;

    /// See [`crate::Device::connect`]. It may be called again. By default there is nothing to do.
    fn connect(&self, _: &dyn Gpu) -> Result<()> {
        Ok(())
    }

    /// Whether copies must take such memory for its own, and not for pinned memory.
    fn holds(&self, kind: MemoryKind) -> bool {
        kind == MemoryKind::Device
    }

    /// Managed memory is the vendor's to move to the GPU before kernels and outside work use it.
    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<u64>;

    /// See [`crate::Device::advise`].
    fn advise(&self, _address: u64, _bytes: usize, _: Advice) -> Result<()> {
        Ok(())
    }

    /// See [`crate::Memory::export`].
    fn export(&self, _start: u64, _bytes: usize) -> Result<Exported> {
        Err(Error::Unsupported("sharing memory between processes".into()))
    }

    /// Gives the address at which the GPU sees the host's memory.
    fn register(&self, start: u64, bytes: usize) -> Result<u64>;

    /// # Safety
    /// The memory was obtained in this way, and nothing uses it any more.
    unsafe fn release(&self, start: u64, bytes: usize, origin: Origin) -> Result<()>;

    fn new_stream(&'static self) -> Result<&'static dyn NativeStream>;

    /// One that shares no hardware queue with another, as far as the driver allows.
    fn new_stream_apart(&'static self) -> Result<&'static dyn NativeStream> {
        self.new_stream()
    }

    /// Whether kernels' atomics work on host memory, even while the host uses it.
    fn has_host_atomics(&self) -> bool;

    /// Stores 1 while kernels run, ahead of all that is queued.
    ///
    /// # Safety
    /// `flag` is a `u32` in the GPU's memory.
    unsafe fn raise(&'static self, flag: u64) -> Result<()>;
}

impl PartialEq for dyn Gpu {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

impl dyn Gpu {
    /// For a failure that no caller can be told of.
    pub fn mention(&self, outcome: Result<()>) {
        match outcome {
            Ok(()) | Err(Error::Exiting | Error::Lost(_)) => {}
            Err(error) => self.notify(format_args!("{error}")),
        }
    }
}

impl Error {
    /// Names what the memory was for, if memory is what ran out.
    pub(crate) fn or_no_room(self, purpose: &str) -> Self {
        match self {
            Self::OutOfMemory(_) => Self::OutOfMemory(format!("there is no room for {purpose}")),
            other => other,
        }
    }
}

/// What a copy has to cross.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// Both sides are in this GPU's memory or pinned.
    Local,
    /// Between this GPU and another, which reach each other.
    Peer,
    /// For the other GPU to do, in whose memory one side is. None is pageable.
    Abroad(&'static dyn Gpu),
    /// Through a pinned buffer, as between GPUs that cannot reach each other, for which the driver
    /// would make the host wait.
    Relayed { to: &'static dyn Gpu, from: &'static dyn Gpu },
    /// One side is pageable, and the other is this GPU's.
    Pageable,
    /// One side is pageable, and the other is another GPU's.
    PageableAbroad(&'static dyn Gpu),
    /// One side is pageable, and the driver cannot take it as it is.
    Bounced,
    /// One side is pageable, and neither is a GPU's.
    Host,
}

impl Route {
    /// Whether the host must wait for the transfer, and for the commands before it.
    pub fn waits(self) -> bool {
        !matches!(self, Self::Local | Self::Peer | Self::Abroad(_) | Self::Relayed { .. })
    }

    /// The other GPU, if the transfer is for it to do.
    pub fn abroad(self) -> Option<&'static dyn Gpu> {
        match self {
            Self::Abroad(owner) | Self::PageableAbroad(owner) => Some(owner),
            _ => None,
        }
    }
}

/// Rows of bytes to copy.
#[derive(Clone, Copy)]
pub struct Rows {
    pub to: u64,
    pub to_pitch: usize,
    pub from: u64,
    pub from_pitch: usize,
    pub width: usize,
    pub count: usize,
}

impl Rows {
    /// Where each row goes to, and where it comes from.
    pub fn starts(self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.count as u64).map(move |row| {
            (self.to + row * self.to_pitch as u64, self.from + row * self.from_pitch as u64)
        })
    }
}

/// Runs commands in order. Only [`Self::finish`] and copies of pageable memory make the host wait.
pub trait NativeStream: Any + Sync {
    /// Names the stream's next owner, for failures that come after a command was accepted.
    fn report_to(&self, _: &Arc<Monitor>) {}

    /// Its owner has been dropped, though its commands may still run.
    fn disown(&self) {}

    fn has_run(&self) -> Result<bool>;

    fn finish(&self) -> Result<()>;

    fn record(&self) -> Result<Arc<dyn NativeEvent>>;

    /// The event is of the same vendor, and may be dropped before it happens.
    fn wait_for(&self, event: &Arc<dyn NativeEvent>) -> Result<()>;

    /// # Safety
    /// `function` stays where it is until the stream has passed it.
    unsafe fn call(&self, function: &Callback) -> Result<()>;

    /// # Safety
    /// Both sides stay valid until the stream has run the copy.
    unsafe fn copy(&self, rows: Rows, route: Route) -> Result<()>;

    /// Repeats an element of 1, 2 or 4 bytes.
    ///
    /// # Safety
    /// The memory stays valid until the stream has run the fill.
    unsafe fn fill(&self, start: u64, element: &[u8], count: usize) -> Result<()>;

    /// Moves managed memory to the stream's GPU or to the host, if it can move.
    ///
    /// # Safety
    /// The memory stays valid until the stream has passed this.
    unsafe fn prefetch(&self, _address: u64, _bytes: usize, _to_host: bool) -> Result<()> {
        Ok(())
    }

    /// See [`crate::Command::Attach`].
    fn attach(&self, _address: u64, _bytes: usize, _: Scope) -> Result<()> {
        Ok(())
    }

    /// The caller holds `work` until the stream has passed it.
    fn run_outside(&'static self, work: &Arc<Outside>, monitor: &Arc<Monitor>) -> Result<()>;
}

pub trait NativeEvent: Any + Send + Sync {
    fn has_happened(&self) -> Result<bool>;

    /// Both have happened, on one GPU.
    fn milliseconds_until(&self, end: &dyn NativeEvent) -> Result<f32>;
}

/// The vendor's own type of something. A process uses the GPUs of one vendor.
pub fn own<T: Any>(thing: &dyn Any) -> &T {
    thing.downcast_ref().expect("a GPU only gets what its own vendor made")
}
