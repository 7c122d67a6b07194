//! Which copy of NVIDIA's library stands behind a wrapper.
//!
//! A process may hold several copies of each, and a C function pointer carries no state. So every
//! wrapper exists once for each slot, and a slot remembers its copy. A program that links
//! `libnvrtc.so.12` calls the wrappers of slot 0. If it also opens the copy in a Python wheel,
//! `dlsym` claims slot 4 for that one, and returns the wrappers of slot 4.

use crate::system::{self, Library};
use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// A symbol of the library that each of the first slots stands for, and its version.
const LINKED: [(&CStr, &CStr); 4] = [
    (c"nvrtcVersion", c"libnvrtc.so.12"),
    (c"nvrtcVersion", c"libnvrtc.so.13"),
    (c"__nvJitLinkCreate_12_0", c"libnvJitLink.so.12"),
    (c"nvJitLinkVersion", c"libnvJitLink.so.13"),
];

static SLOTS: [AtomicPtr<c_void>; 12] = [const { AtomicPtr::new(null_mut()) }; 12];

/// NVIDIA's library behind the wrappers of a slot.
pub fn library(slot: usize) -> Option<Library> {
    if SLOTS[slot].load(Relaxed).is_null() {
        let (name, version) = LINKED.get(slot)?;
        SLOTS[slot].store(system::definer(name, version)?.0.as_ptr(), Relaxed);
    }
    NonNull::new(SLOTS[slot].load(Relaxed)).map(Library)
}

/// How many slots follow those of [`LINKED`].
pub const CLAIMABLE: usize = SLOTS.len() - LINKED.len();

/// Which of those is the library's, unless all are taken.
pub fn claim(library: Library) -> Option<usize> {
    let library = library.0.as_ptr();
    SLOTS[LINKED.len()..].iter().position(|slot| {
        let outcome = slot.compare_exchange(null_mut(), library, Relaxed, Relaxed);
        outcome.is_ok() || outcome == Err(library)
    })
}
