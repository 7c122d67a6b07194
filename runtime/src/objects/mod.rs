//! The objects that a context owns, and how a handle finds one.
//!
//! Most calls get a handle without its context, so the handle says where to look. Each context has
//! a slot with one table for each kind of object, and a handle is a serial number followed by that
//! slot's. `0x1000_0007_0020` is object 7, in slot 2. A look-up takes the one lock of its table.
//! A later context may get the same slot, but no serial number comes twice, so a stale handle is
//! still not found.

use crate::handle::{self, Handle};
use crate::{Result, fail};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// How many contexts can exist at once.
const SLOT_COUNT: usize = 1 << 12;

/// A handle looks like an aligned pointer.
const ALIGNMENT: usize = 16;

/// In the order in which a context closes them: each may still use those after it.
#[derive(Clone, Copy)]
pub enum Kind {
    Capture,
    Stream,
    Event,
    Refusal,
    Function,
    Module,
    Reference,
    Texture,
    Mipmap,
    Array,
    Allocation,
}

const NAMES: [&str; Kind::Allocation as usize + 1] = [
    "capture",
    "stream",
    "event",
    "refusal",
    "function",
    "module",
    "reference",
    "texture or surface",
    "mipmapped array",
    "array",
    "allocation",
];

pub trait Object: Any + Send + Sync {
    fn kind() -> Kind
    where
        Self: Sized;

    /// Runs if its context ends first, when no table is locked. Others may still hold the object.
    fn close(&self) {}
}

type Table = RwLock<FxHashMap<Handle, Arc<dyn Object>>>;
type Tables = [Table; NAMES.len()];

static SLOTS: [OnceLock<Box<Tables>>; SLOT_COUNT] = [const { OnceLock::new() }; SLOT_COUNT];

/// How many slots have ever been used, and which of those are free again.
static VACANCIES: Mutex<(usize, Vec<usize>)> = Mutex::new((0, Vec::new()));

/// One context's objects.
pub struct Objects {
    slot: usize,
    tables: &'static Tables,
}

impl Objects {
    pub fn new() -> Result<Self> {
        let (used, free) = &mut *VACANCIES.lock();
        let slot = free.pop().unwrap_or(*used);
        let Some(tables) = SLOTS.get(slot) else {
            fail!(OutOfMemory, "a process cannot have more than {SLOT_COUNT} contexts at once");
        };
        *used = (*used).max(slot + 1);
        Ok(Self { slot, tables: tables.get_or_init(Box::default) })
    }

    /// A handle that nothing has had. What is [`insert`]ed under it belongs to this context.
    #[inline]
    pub fn fresh(&self) -> Handle {
        // Far above the handles of [`handle::fresh`].
        static NEXT: AtomicUsize = AtomicUsize::new(0x1000_0000_0000);
        NEXT.fetch_add(SLOT_COUNT * ALIGNMENT, Relaxed) + self.slot * ALIGNMENT
    }

    /// Where to list an object of a kind that has numbers of its own.
    pub fn numbered(&self, number: u32) -> Handle {
        (number as usize * SLOT_COUNT + self.slot) * ALIGNMENT
    }

    /// For an object that need not know its handle.
    pub fn add<T: Object>(&self, object: T) -> Handle {
        let handle = self.fresh();
        insert(handle, Arc::new(object));
        handle
    }

    /// Ends every handle, and lets the objects go.
    pub fn close(&self) {
        for table in self.tables {
            let objects = std::mem::take(&mut *table.write());
            objects.into_values().for_each(|object| object.close());
        }
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        // Another thread may have added one while the context was closing.
        self.close();
        VACANCIES.lock().1.push(self.slot);
    }
}

#[inline]
fn table<T: Object>(handle: Handle) -> Option<&'static Table> {
    Some(&SLOTS[handle / ALIGNMENT % SLOT_COUNT].get()?[T::kind() as usize])
}

#[inline]
fn typed<T: Object>(handle: Handle, found: Option<Arc<dyn Object>>) -> Result<Arc<T>> {
    let object = found.and_then(|it| (it as Arc<dyn Any + Send + Sync>).downcast().ok());
    object.ok_or_else(|| unknown::<T>(handle))
}

#[cold]
fn unknown<T: Object>(handle: Handle) -> crate::Error {
    handle::unknown(NAMES[T::kind() as usize], handle)
}

/// The handle is from [`Objects::fresh`], of a context that the caller holds.
#[inline]
pub fn insert<T: Object>(handle: Handle, object: Arc<T>) {
    table::<T>(handle).expect("its context has a slot").write().insert(handle, object);
}

#[inline]
pub fn get<T: Object>(handle: Handle) -> Result<Arc<T>> {
    typed(handle, table::<T>(handle).and_then(|table| table.read().get(&handle).cloned()))
}

/// For an object that is passed by value.
#[inline]
pub fn copy<T: Object + Clone>(handle: Handle) -> Result<T> {
    let copy = |table: &Table| (&**table.read().get(&handle)? as &dyn Any).downcast_ref().cloned();
    table::<T>(handle).and_then(copy).ok_or_else(|| unknown::<T>(handle))
}

/// Takes it from its context, without [`Object::close`].
#[inline]
pub fn remove<T: Object>(handle: Handle) -> Result<Arc<T>> {
    typed(handle, take::<T>(handle))
}

/// The same for an object that may be gone already.
pub fn discard<T: Object>(handle: Handle) {
    take::<T>(handle);
}

#[inline]
fn take<T: Object>(handle: Handle) -> Option<Arc<dyn Object>> {
    table::<T>(handle)?.write().remove(&handle)
}

#[cfg(test)]
mod tests;
