//! The PTX of the kernels in use, so that a fault, which only has a kernel's name, can save it.

use anywarp_ptx::Module;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// By the address of the name. A launch's name is its kernel's own, which tells namesakes apart.
static SOURCES: Mutex<BTreeMap<usize, Arc<Module>>> = Mutex::new(BTreeMap::new());

/// Keeps one kernel's PTX known.
pub struct Source(Arc<str>);

impl Source {
    /// `None` unless there is a trace.
    pub fn note(kernel: &Arc<str>, module: &Arc<Module>) -> Option<Self> {
        super::is_on().then(|| {
            SOURCES.lock().insert(kernel.as_ptr().addr(), module.clone());
            Self(kernel.clone())
        })
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        SOURCES.lock().remove(&self.0.as_ptr().addr());
    }
}

pub fn faulted(kernel: &Arc<str>) {
    let module = SOURCES.lock().get(&kernel.as_ptr().addr()).cloned();
    module.inspect(|module| super::failed(&format!("kernel {kernel}"), module.units()));
}
