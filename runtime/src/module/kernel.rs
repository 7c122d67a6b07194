//! A kernel apart from any context: parsed at its first use, compiled at its first launch.

use super::key::Key;
use super::sized::Sets;
use super::variants::Variants;
use super::{Description, Library, Preference, Preferences};
use crate::handle::{self, Handle, Table};
use crate::{DeviceSlot, Error, Result, driver, refusal, trace};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::ffi::CString;
use std::sync::Arc;

pub(super) static KERNELS: Table<Arc<Kernel>> = Table::new("kernel");

pub struct Kernel {
    pub handle: Handle,
    pub name: Arc<str>,
    pub c_name: CString,
    pub library: Arc<Library>,
    description: Mutex<Option<Result<Arc<Description>>>>,
    pub(super) variants: Mutex<Variants>,
    /// By the device's ordinal.
    pub(super) sets: Mutex<FxHashMap<Key, Option<Sets>>>,
    preferences: Mutex<FxHashMap<usize, Preferences>>,
}

impl Kernel {
    pub(super) fn new(library: Arc<Library>, name: &str) -> Arc<Self> {
        let kernel = Arc::new(Self {
            handle: handle::fresh(),
            name: name.into(),
            c_name: CString::new(name).unwrap_or_default(),
            library,
            description: Mutex::default(),
            variants: Mutex::default(),
            sets: Mutex::default(),
            preferences: Mutex::default(),
        });
        KERNELS.insert(kernel.handle, kernel.clone());
        kernel
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get().and_then(|_| KERNELS.get(handle))
    }

    fn parsed(&self) -> MappedMutexGuard<'_, Result<Arc<Description>>> {
        let parse = || Description::parse(&self.library, &self.name).inspect_err(|_| self.save());
        MutexGuard::map(self.description.lock(), |it| it.get_or_insert_with(parse))
    }

    /// For a kernel that the program has not asked for, so that a failure does not count as reported.
    pub(super) fn try_description(&self) -> Result<Arc<Description>> {
        self.parsed().clone()
    }

    pub fn description(&self) -> Result<Arc<Description>> {
        self.parsed()
            .as_mut()
            .map_err(Error::report)
            .inspect_err(|error| {
                if self.library.is_registered {
                    refusal::note_query(self.handle, &self.name, error);
                }
            })
            .cloned()
    }

    /// Gives the trace the PTX of a kernel that has failed.
    pub(super) fn save(&self) {
        if let Some(module) = trace::is_on().then(|| self.library.ptx().ok()).flatten() {
            trace::failed(&format!("kernel {}", self.name), module.units());
        }
    }

    pub fn is_parsed(&self) -> bool {
        matches!(*self.description.lock(), Some(Ok(_)))
    }

    pub fn preferences(&self, device: &DeviceSlot) -> Preferences {
        self.preferences.lock().get(&device.ordinal).copied().unwrap_or_default()
    }

    pub fn prefer(&self, device: &DeviceSlot, preference: Preference) -> Result<()> {
        let mut preferences = self.preferences.lock();
        preferences.entry(device.ordinal).or_default().set(self, preference)
    }
}
