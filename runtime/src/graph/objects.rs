//! User objects: counted references to something of the program's, which graphs can hold.

use super::{Graph, HostFunction, checked};
use crate::handle::{self, Handle, Table};
use crate::{Result, driver, fail};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock, Weak};

static OBJECTS: Table<Weak<UserObject>> = Table::new("user object");

/// Its destructor runs once the program, all graphs and all launches have let go of it.
pub struct UserObject {
    handle: Handle,
    destructor: HostFunction,
    /// The program's references. While there are any, the object holds itself.
    own: Mutex<References>,
}

#[derive(Clone, Default)]
pub struct References(BTreeMap<Handle, (Arc<UserObject>, u64)>);

impl References {
    fn add(&mut self, object: &Arc<UserObject>, count: u32) {
        self.0.entry(object.handle).or_insert_with(|| (object.clone(), 0)).1 += u64::from(count);
    }

    fn remove(&mut self, object: &UserObject, count: u32, holder: &str) -> Result<()> {
        match self.0.get_mut(&object.handle).map(|(_, held)| held) {
            Some(held) if *held > count.into() => *held -= u64::from(count),
            Some(held) if *held == u64::from(count) => _ = self.0.remove(&object.handle),
            other => {
                let held = other.map_or(0, |held| *held);
                fail!(InvalidValue, "the {holder} has {held} references, not {count}")
            }
        }
        Ok(())
    }

    pub fn objects(&self) -> impl Iterator<Item = Arc<UserObject>> {
        self.0.values().map(|(object, _)| object.clone())
    }
}

fn check_count(count: u32) -> Result<()> {
    if !(1..=i32::MAX as u32).contains(&count) {
        fail!(InvalidValue, "{count} is not a valid count of references");
    }
    Ok(())
}

impl UserObject {
    pub fn create(destructor: HostFunction, count: u32) -> Result<Handle> {
        driver::get().and_then(|_| check_count(count))?;
        let object = Arc::new(Self { handle: handle::fresh(), destructor, own: Mutex::default() });
        OBJECTS.insert(object.handle, Arc::downgrade(&object));
        object.retain(count).map(|()| object.handle)
    }

    /// Keeps something of anywarp's own until the last graph, executable and launch has let go. The
    /// caller has one reference.
    pub(crate) fn holding<T: Send + Sync>(it: Arc<T>) -> Result<Arc<Self>> {
        unsafe extern "C" fn release<T>(it: *mut std::ffi::c_void) {
            // SAFETY: this is the pointer from below, and an object is destroyed once.
            drop(unsafe { Arc::from_raw(it.cast::<T>()) });
        }
        let destructor = HostFunction { function: release::<T>, data: Arc::into_raw(it) as usize };
        Self::get(Self::create(destructor, 1)?)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        let live = OBJECTS.find(handle).and_then(|object| object.upgrade());
        checked(live.ok_or_else(|| OBJECTS.unknown(handle)))
    }

    pub fn retain(self: &Arc<Self>, count: u32) -> Result<()> {
        check_count(count).map(|()| self.own.lock().add(self, count))
    }

    pub fn release(self: &Arc<Self>, count: u32) -> Result<()> {
        check_count(count).and_then(|()| self.own.lock().remove(self, count, "program"))
    }
}

impl Drop for UserObject {
    /// On a thread of its own, since the caller may hold a lock that the destructor needs.
    fn drop(&mut self) {
        static DESTROYER: OnceLock<Sender<HostFunction>> = OnceLock::new();
        let destroyer = DESTROYER.get_or_init(|| {
            let (sender, receiver) = mpsc::channel();
            let thread = std::thread::Builder::new().name("anywarp-objects".into());
            let _ = thread.spawn(move || receiver.into_iter().for_each(HostFunction::call));
            sender
        });
        let _ = OBJECTS.remove(self.handle);
        if destroyer.send(self.destructor).is_err() {
            self.destructor.call();
        }
    }
}

impl Graph {
    /// With `moved`, the references are taken from the program's.
    pub fn retain(&self, object: &Arc<UserObject>, count: u32, moved: bool) -> Result<()> {
        if moved { object.release(count) } else { check_count(count) }?;
        self.state.lock().objects.add(object, count);
        Ok(())
    }

    pub fn release(&self, object: &Arc<UserObject>, count: u32) -> Result<()> {
        check_count(count).and_then(|()| self.state.lock().objects.remove(object, count, "graph"))
    }
}
