//! A function is a kernel in one context.

use super::kernel::KERNELS;
use super::staged::StagedLaunch;
use super::{Kernel, Module, Preference, Preferences};
use crate::objects::{self, Kind, Object};
use crate::{Context, Handle, Result, driver, fail};
use parking_lot::Mutex;
use std::sync::Arc;

pub struct Function {
    pub handle: Handle,
    pub kernel: Arc<Kernel>,
    pub module: Arc<Module>,
    /// These take precedence over the kernel's.
    pub(super) own: Mutex<Preferences>,
    pub(super) staged: Mutex<StagedLaunch>,
}

impl Object for Function {
    fn kind() -> Kind {
        Kind::Function
    }
}

/// Takes a function's handle or a kernel's.
pub(super) fn kernel_of(handle: Handle) -> Option<Arc<Kernel>> {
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
        }
    }

    pub fn prefer(&self, preference: Preference) -> Result<()> {
        self.own.lock().set(&self.kernel, preference)
    }

    /// How many such blocks one multiprocessor keeps resident; 0 if one cannot be launched.
    pub fn occupancy(&self, threads: u32, dynamic_shared_bytes: usize) -> Result<u32> {
        let limit = self.preferences().dynamic_shared_limit(&*self.kernel.description()?);
        self.occupancy_under(limit, threads, dynamic_shared_bytes)
    }

    /// `limit` is the most dynamic shared memory that a block may have.
    fn occupancy_under(
        &self,
        limit: u32,
        threads: u32,
        dynamic_shared_bytes: usize,
    ) -> Result<u32> {
        if threads == 0 {
            fail!(InvalidValue, "a block needs at least one thread");
        }
        let description = self.kernel.description()?;
        let device = self.module.context.device.properties();
        if threads > description.max_threads || dynamic_shared_bytes > limit as usize {
            return Ok(0);
        }
        let shared = description.static_shared_bytes + dynamic_shared_bytes as u32;
        Ok(device.occupancy(threads, shared))
    }

    /// The grid and block sizes that keep the most threads resident. A `limit` of 0 is none.
    pub fn best_shape(&self, limit: u32, shared_for: impl Fn(u32) -> usize) -> Result<(u32, u32)> {
        let description = self.kernel.description()?;
        // NVIDIA's search is not bound by a limit of shared memory that the program has lowered.
        let [own, default] = [self.preferences(), Preferences::default()]
            .map(|it| it.dynamic_shared_limit(&description));
        let allowed = description.max_threads;
        let largest = if limit == 0 { allowed } else { allowed.min(limit) };
        let (mut best_blocks, mut best_threads) = (0, 0);
        for warps in (1..=largest.div_ceil(32)).rev() {
            let threads = largest.min(32 * warps);
            let blocks = self.occupancy_under(own.max(default), threads, shared_for(threads))?;
            if blocks * threads > best_blocks * best_threads {
                (best_blocks, best_threads) = (blocks, threads);
            }
        }
        Ok((best_blocks * self.module.context.device.properties().multiprocessors, best_threads))
    }

    /// The most dynamic shared memory for each of `blocks` blocks on one multiprocessor.
    pub fn available_shared(&self, blocks: u32, threads: u32) -> Result<usize> {
        if blocks == 0 || blocks > self.occupancy(threads, 0)? {
            fail!(
                InvalidValue,
                "a multiprocessor cannot hold {blocks} blocks of {threads} threads"
            );
        }
        let description = self.kernel.description()?;
        let share = self.module.context.device.properties().shared_bytes_for_each(blocks);
        let limit = self.preferences().dynamic_shared_limit(&description);
        Ok(limit.min(share.saturating_sub(description.static_shared_bytes)) as usize)
    }
}
