//! Values that cudart and other libraries keep in a context.

use super::Context;
use crate::Handle;

/// Gets the context's handle, the key and the value.
pub type StorageDestructor = extern "C" fn(Handle, usize, usize);

pub(super) struct Stored {
    key: usize,
    value: usize,
    destructor: Option<StorageDestructor>,
}

impl Context {
    /// Keeps a library's value until the context ends.
    pub fn store(&self, key: usize, value: usize, destructor: Option<StorageDestructor>) {
        self.unstore(key);
        self.storage.lock().push(Stored { key, value, destructor });
    }

    pub fn unstore(&self, key: usize) {
        self.storage.lock().retain(|stored| stored.key != key);
    }

    pub fn stored(&self, key: usize) -> Option<usize> {
        self.storage.lock().iter().find(|stored| stored.key == key).map(|stored| stored.value)
    }

    pub(crate) fn run_destructors(&self) {
        loop {
            let Some(stored) = self.storage.lock().pop() else { return };
            if let Some(destructor) = stored.destructor {
                destructor(self.handle, stored.key, stored.value);
            }
        }
    }
}
