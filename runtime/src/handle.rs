//! Handles are numbers that are never reused, so a null, stale or foreign one is simply not found.

use crate::{Error, Result, Status};
use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::atomic::{AtomicUsize, Ordering};

pub type Handle = usize;

/// A handle that nothing of any kind has had. It looks like an aligned pointer, which keeps it
/// apart from the small numbers that name default streams.
pub fn fresh() -> Handle {
    static NEXT: AtomicUsize = AtomicUsize::new(0xa0_0000_0000);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

/// For what belongs to the process. What belongs to a context is in [`crate::objects`].
pub struct Table<T> {
    kind: &'static str,
    entries: RwLock<FxHashMap<Handle, T>>,
}

impl<T: Clone> Table<T> {
    pub const fn new(kind: &'static str) -> Self {
        Self { kind, entries: RwLock::new(FxHashMap::with_hasher(FxBuildHasher)) }
    }

    pub fn insert(&self, handle: Handle, value: T) {
        self.entries.write().insert(handle, value);
    }

    pub fn add(&self, value: T) -> Handle {
        let handle = fresh();
        self.insert(handle, value);
        handle
    }

    pub fn find(&self, handle: Handle) -> Option<T> {
        self.entries.read().get(&handle).cloned()
    }

    pub fn get(&self, handle: Handle) -> Result<T> {
        self.find(handle).ok_or_else(|| self.unknown(handle))
    }

    pub fn filter(&self, test: impl Fn(&T) -> bool) -> Vec<T> {
        self.entries.read().values().filter(|value| test(value)).cloned().collect()
    }

    pub fn remove(&self, handle: Handle) -> Result<T> {
        self.entries.write().remove(&handle).ok_or_else(|| self.unknown(handle))
    }

    pub fn unknown(&self, handle: Handle) -> Error {
        unknown(self.kind, handle)
    }
}

pub fn unknown(kind: &str, handle: Handle) -> Error {
    let message = match handle {
        0 => format!("the {kind} handle is null"),
        _ => format!("{handle:#x} is not a live {kind} handle: it was destroyed, or never made"),
    };
    Error::new(Status::InvalidHandle, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_stale_and_foreign_handles_are_refused() {
        let (streams, events) = (Table::new("stream"), Table::new("event"));
        let stale = streams.add('a');
        assert_eq!(streams.remove(stale), Ok('a'));
        let live = streams.add('b');
        for handle in [0, stale, events.add('c'), live + 1] {
            assert_eq!(streams.get(handle).unwrap_err().status, Status::InvalidHandle);
        }
        assert_eq!(streams.get(live), Ok('b'));
    }
}
