//! Lets a test see where memory was when a kernel used it. It finds these functions with `dlsym`.

use crate::svm;
use parking_lot::Mutex;
use rangemap::RangeMap;
use std::{ops::Range, sync::atomic::Ordering::Relaxed};

/// `None` until a test asks.
static LATEST: Mutex<Option<RangeMap<u64, Visit>>> = Mutex::new(None);

/// Addresses that lie in one place.
pub struct Backing {
    pub range: Range<u64>,
    /// The index of the GPU whose memory it is.
    pub owner: Option<u32>,
    /// Whether it is fine-grained, so that atomics on it cross the bus.
    pub is_coherent: bool,
}

/// `tests/cuda/programs/gpusim.h` has the same.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
struct Visit {
    /// Dispatches count from 1.
    dispatch: u64,
    gpu: i32,
    /// -1 for the host.
    owner: i32,
    is_coherent: bool,
}

pub fn note(dispatch: u64, gpu: u32, backing: &Backing) {
    if let Some(latest) = &mut *LATEST.lock() {
        let (owner, is_coherent) =
            (backing.owner.map_or(-1, u32::cast_signed), backing.is_coherent);
        let visit = Visit { dispatch, gpu: gpu.cast_signed(), owner, is_coherent };
        latest.insert(backing.range.clone(), visit);
    }
}

/// Forgets all visits so far, and notes the later ones.
#[unsafe(no_mangle)]
extern "C" fn gpusim_watch() {
    *LATEST.lock() = Some(RangeMap::new());
}

/// The latest visit to the memory around an address, or zeros.
#[unsafe(no_mangle)]
extern "C" fn gpusim_visit(address: u64) -> Visit {
    LATEST.lock().as_ref().and_then(|latest| latest.get(&address).copied()).unwrap_or_default()
}

/// How often the driver has been asked to move managed memory.
#[unsafe(no_mangle)]
extern "C" fn gpusim_prefetches() -> u64 {
    svm::PREFETCHES.load(Relaxed)
}
