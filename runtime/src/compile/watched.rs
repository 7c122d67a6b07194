//! A value behind a lock, whose changes threads can wait for.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(Default)]
pub struct Watched<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self { value: value.into(), changed: Condvar::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn notify(&self) {
        self.changed.notify_all();
    }

    pub fn wait<'a>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.changed.wait(guard).unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wait_while<'a>(
        &self,
        guard: MutexGuard<'a, T>,
        patience: Duration,
        holds: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.changed
            .wait_timeout_while(guard, patience, holds)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }
}

/// What a job leaves for those who wait for it.
pub struct Outcome<T>(Watched<Option<T>>);

impl<T> Default for Outcome<T> {
    fn default() -> Self {
        Self(Watched::new(None))
    }
}

impl<T: Clone> Outcome<T> {
    pub fn set(&self, value: T) {
        *self.0.lock() = Some(value);
        self.0.notify();
    }

    pub fn is_set(&self) -> bool {
        self.0.lock().is_some()
    }

    pub fn within(&self, patience: Duration) -> Option<T> {
        self.0.wait_while(self.0.lock(), patience, |it| it.is_none()).clone()
    }

    pub fn wait(&self) -> T {
        let mut value = self.0.lock();
        loop {
            match &*value {
                Some(value) => return value.clone(),
                None => value = self.0.wait(value),
            }
        }
    }
}
