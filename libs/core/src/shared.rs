//! State that exists once in a process, however many of our libraries it has loaded.
//!
//! Only `std`'s locks work here, since they keep all their state in themselves.

use crate::{Site, driver};
use rustc_hash::FxHashMap;
use std::any::type_name;
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// A static that libcuda keeps, under the name of its type.
pub struct Shared<T: 'static>(OnceLock<&'static T>);

impl<T> Shared<T> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }
}

impl<T: Default + Sync> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_or_init(|| {
            let make = || Box::into_raw(Box::<T>::default()) as usize;
            let share = |link: &driver::Link| link.services.share(type_name::<T>(), make);
            // SAFETY: it is never freed, and a library of the same release made it as a `T`.
            unsafe { &*(driver::find().map_or_else(make, share) as *const T) }
        })
    }
}

/// A panic while it was held has been reported, and must not fail every later call.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The address of a vendor's handle for each native stream. Like those, it is never destroyed.
#[derive(Default)]
pub struct PerStream(Mutex<FxHashMap<usize, usize>>);

impl PerStream {
    pub fn get_or_make<T, E>(
        &self,
        site: Site,
        make: impl FnOnce() -> Result<*mut T, E>,
    ) -> Result<*mut T, E> {
        if let Some(&handle) = lock(&self.0).get(&site.stream) {
            return Ok(handle as *mut T);
        }
        // Not under the lock, as it may be slow. If two threads race, one handle is never used again.
        make().inspect(|&handle| _ = lock(&self.0).insert(site.stream, handle as usize))
    }
}
