//! A function is a kernel in one context.

use super::kernel::KERNELS;
use super::staged::StagedLaunch;
use super::{Kernel, Module, Preference, Preferences};
use crate::objects::{self, Kind, Object};
use crate::{Context, Handle, Result, driver};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

pub struct Function {
    pub handle: Handle,
    pub kernel: Arc<Kernel>,
    pub module: Arc<Module>,
    /// These take precedence over the kernel's.
    pub(super) own: Mutex<Preferences>,
    pub(super) staged: Mutex<StagedLaunch>,
    /// The block size of the latest query for occupancy.
    pub(super) last_asked: AtomicU32,
}

impl Object for Function {
    fn kind() -> Kind {
        Kind::Function
    }
}

/// Takes a function's handle or a kernel's.
pub fn kernel_of(handle: Handle) -> Option<Arc<Kernel>> {
    KERNELS.find(handle).or_else(|| Some(objects::get::<Function>(handle).ok()?.kernel.clone()))
}

impl Function {
    /// Takes a function's handle, or a kernel's, which means its function in `context`.
    pub fn resolve(
        handle: Handle,
        context: impl FnOnce() -> Result<Arc<Context>>,
    ) -> Result<Arc<Self>> {
        driver::get()?;
        match KERNELS.find(handle) {
            Some(kernel) => Ok(kernel.library.module(&context()?)?.function(&kernel)),
            None => objects::get(handle),
        }
    }

    /// Takes a function's handle, or a kernel's, which means its function in the current context.
    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Self::resolve(handle, Context::current)
    }

    pub fn preferences(&self) -> Preferences {
        let (own, inherited) =
            (*self.own.lock(), self.kernel.preferences(self.module.context.device));
        Preferences {
            dynamic_shared_bytes: own.dynamic_shared_bytes.or(inherited.dynamic_shared_bytes),
            carveout: own.carveout.or(inherited.carveout),
            cluster: [0, 1, 2].map(|axis| own.cluster[axis].or(inherited.cluster[axis])),
            allows_large_clusters: own.allows_large_clusters.or(inherited.allows_large_clusters),
            cluster_policy: own.cluster_policy.or(inherited.cluster_policy),
        }
    }

    pub fn prefer(&self, preference: Preference) -> Result<()> {
        self.own.lock().set(&self.kernel, preference)
    }
}
