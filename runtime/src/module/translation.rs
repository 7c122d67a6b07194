//! Has one variant of a kernel compiled and loaded, and tells the log, the trace and the record.

use super::key::Key;
use super::{Kernel, promotion, record, unrolling};
use crate::compile::{Built, Priority, Source};
use crate::observer::{self, Topic};
use crate::{DeviceSlot, Error, Result, Status, driver, log, trace};
use anywarp_contract::{CompileError, CompiledKernel, Fit, Request, Target};
use anywarp_device::Code;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

/// The inner result is final; an outer error, like a crash, is tried again at the next launch.
pub(super) type Loaded = Result<Result<Arc<dyn Code>>>;

impl Kernel {
    /// With whether it may start in its quick form.
    pub(super) fn request(&self, device: &DeviceSlot, key: &Key) -> Result<(Request, bool)> {
        let Key { block, fit, ref selection, variant, stack_bytes, .. } = *key;
        let (target, description) = (device.properties().target.clone(), self.try_description()?);
        let (program, selectors) = match key.cluster {
            None => (description.program.clone(), selection.values()),
            Some(layout) => {
                let mut program = description.parsed();
                description.selectors.build_in(selection, &mut program);
                anywarp_augment::clusters::lower(&mut program, layout);
                (program.to_bytes(), Default::default())
            }
        };
        let (has_tiers, only) =
            (matches!(target, Target::Cpu(_)), driver::get()?.compiler.only_tier);
        let tier = only.filter(|_| has_tiers).unwrap_or_default();
        let is_tiered = has_tiers && only.is_none() && !description.is_small;
        Ok((
            Request { target, program, selectors, block, fit, tier, variant, stack_bytes },
            is_tiered,
        ))
    }

    fn about(&self, status: Status, cause: &dyn Display) -> Error {
        Error::new(status, format!("kernel {}: {cause}", self.name))
    }

    pub(super) fn find(&self, device: &DeviceSlot, key: &Key) -> Result<Option<Built>> {
        let (request, is_tiered) = self.request(device, key)?;
        driver::get()?.compiler.find(&request, is_tiered).map_err(|it| self.about(it.status, &it))
    }

    /// For a key that [`Self::find`] has not found. It does not use the device.
    pub(super) fn build(
        &self,
        device: &DeviceSlot,
        key: &Key,
        priority: Priority,
    ) -> Result<Built> {
        let (request, is_tiered) = self.request(device, key)?;
        let built = driver::get()?.compiler.build(&request, is_tiered, priority);
        built.map_err(|it| self.about(it.status, &it))
    }

    pub(super) fn compile(self: &Arc<Self>, device: &'static DeviceSlot, key: &Key) -> Loaded {
        let start = Instant::now();
        if self.description()?.multiplies_matrices {
            let (request, compiler) = (self.request(device, key)?.0, &driver::get()?.compiler);
            if let Some((code, source)) = compiler.load_for_matrix_unit(&*device.backend, &request)
            {
                self.announce(key, source, "", start);
                return Ok(Ok(code));
            }
        }
        let found = self.find(device, key)?;
        let built = found.map_or_else(|| self.build(device, key, Priority::Awaited), Ok)?;
        self.load(device, key, built, start)
    }

    /// The program has waited for this since `start`.
    pub(super) fn load(
        self: &Arc<Self>,
        device: &'static DeviceSlot,
        key: &Key,
        built: Built,
        start: Instant,
    ) -> Loaded {
        let kernel = match built.response {
            Ok(kernel) => kernel,
            Err(bug @ CompileError::Bug(_)) => return Ok(Err(self.about(Status::Unknown, &bug))),
            Err(refusal) => return Ok(Err(self.about(Status::NotSupported, &refusal))),
        };
        let loaded = device.backend.load(&kernel).map_err(Error::from);
        let mut code = loaded.map_err(|error| self.about(error.status, &error))?;
        let tier = if built.history.is_some() { " quick" } else { "" };
        if let Some(history) = built.history {
            code = promotion::of_quick(self, device, key, code, history);
        } else if matches!(&kernel, CompiledKernel::Cpu(it) if it.sizes.is_some()) {
            unrolling::offer(&self.name, &self.request(device, key)?.0, &kernel, &*code);
        }
        self.announce(key, built.source, tier, start);
        Ok(Ok(code))
    }

    fn announce(&self, key: &Key, source: Source, tier: &str, start: Instant) {
        let how = if source == Source::Cached { "cached" } else { "compiled" };
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        log::info(format_args!("kernel {} {key}{tier} {how} {milliseconds:.1} ms", self.name));
        trace::compiled(&self.name, start);
        observer::of(Topic::Compiling).inspect(|observer| observer.compiled(start));
    }

    /// A record has the launch as the program made it, and no place for a cluster.
    pub(super) fn record(&self, key: &Key) {
        if key.cluster.is_none() && key.fit == Fit::Exact {
            record::note(self, key);
        }
    }
}
