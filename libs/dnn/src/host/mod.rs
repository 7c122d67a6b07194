//! What the built-in engine's operations share: its provider, and copies to and from scratch space.

pub mod elements;
pub mod images;
pub mod lines;
pub mod pairs;
pub mod room;
pub mod run;
mod transpose;

use anywarp_core::provider::{Absence, Chosen, Provider, Providers};
use anywarp_core::{Native, Result, Stream};
use pulp::Arch;
use room::{Room, with_rooms};
use std::path::Path;

static ENGINES: Providers<Engine> = Providers::new();

pub struct Engine {
    pub workers: usize,
    pub arch: Arch,
    pub has_bf16: bool,
}

/// It shares its setting with the providers, whose place it takes unless that is `ptx`.
impl Provider for Engine {
    const LIBRARY: &str = "DNN";
    const WORK: &str = "(the built-in cuDNN engine)";
    const PORTABLE: &str = "convolution kernels";

    fn open(device: &Native, _: Option<&Path>) -> std::result::Result<Box<Self>, Absence> {
        let Native::Host { workers, processor } = *device else { return Err(Absence::Unwanted) };
        let arch = match processor.vector_bytes {
            16 => Arch::Scalar,
            32 => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
            _ => Arch::new(),
        };
        Ok(Box::new(Self { workers: workers as usize, arch, has_bf16: processor.has_bf16 }))
    }

    fn describe(&self) -> &str {
        "the built-in engine"
    }
}

/// Fewer elements than this are not worth waking another thread for.
const FEW_ELEMENTS: usize = 1 << 14;

/// Queues so many tasks, which have so many elements in all.
///
/// # Safety
/// The memory that the tasks use stays valid until they have run.
pub unsafe fn submit(
    stream: &Stream,
    chosen: &Chosen<Engine>,
    [tasks, elements]: [usize; 2],
    run: impl Fn(usize, &mut [Room; 3]) + Send + Sync + 'static,
) -> Result<()> {
    let share = move |_, tasks: std::ops::Range<u64>| {
        with_rooms(|rooms| tasks.clone().for_each(|task| run(task as usize, rooms)))
    };
    // SAFETY: the caller's promise.
    unsafe {
        chosen.submit(stream, elements < FEW_ELEMENTS, move |site| {
            (site.spread)(tasks as u64, &share);
            Ok(())
        })
    }
}

/// Logs and returns the name of what convolves where no provider does.
pub fn open(stream: &Stream) -> Result<&'static str> {
    ENGINES.open(stream)
}

pub fn engine(stream: &Stream) -> Result<Option<Chosen<Engine>>> {
    ENGINES.check(stream)?;
    Ok(ENGINES.offer(stream, |_| Ok(())).map(|(chosen, ())| chosen))
}

pub fn device(stream: &Stream) -> Result<&'static Native> {
    ENGINES.device(stream)
}
