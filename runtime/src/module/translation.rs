//! Has one variant of a kernel compiled and loaded, and tells the log, the trace and the record.

use super::variants::Key;
use super::{Kernel, record};
use crate::compile::Source;
use crate::observer::{self, Topic};
use crate::{DeviceSlot, Error, Result, Status, driver, log, trace};
use anywarp_contract::{CompileError, Request};
use anywarp_device::Code;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

impl Kernel {
    /// The inner result is final; an outer error, like a crash, is tried again at the next launch.
    pub(super) fn compile(&self, device: &DeviceSlot, key: Key) -> Result<Result<Arc<dyn Code>>> {
        let Key { block: block @ [x, y, z], selection, variant, stack_bytes, .. } = key;
        let (start, name, driver) = (Instant::now(), &self.name, driver::get()?);
        let target = device.properties().target.clone();
        let description = self.description()?;
        let (program, selectors) = match key.cluster {
            None => (description.program.clone(), selection.values()),
            Some(layout) => {
                let mut program = description.parsed();
                description.selectors.build_in(&selection, &mut program);
                anywarp_augment::clusters::lower(&mut program, layout);
                (program.to_bytes(), Default::default())
            }
        };
        let (fit, tier) = (Default::default(), crate::settings::single_tier(&target)?);
        let request =
            Request { target, program, selectors, block, fit, tier, variant, stack_bytes };
        let about =
            |status, cause: &dyn Display| Error::new(status, format!("kernel {name}: {cause}"));
        let on_matrix_unit = || driver.compiler.load_for_matrix_unit(&*device.backend, &request);
        let (code, source) = match description.multiplies_matrices.then(on_matrix_unit).flatten() {
            Some(loaded) => loaded,
            None => match driver.compiler.compile(&request).map_err(|it| about(it.status, &it))? {
                (Ok(kernel), source) => {
                    let loaded = device.backend.load(&kernel).map_err(Error::from);
                    let code = loaded.map_err(|error| about(error.status, &error))?;
                    super::unrolling::offer(name, &request, &kernel, &*code);
                    (code, source)
                }
                (Err(bug @ CompileError::Bug(_)), _) => {
                    return Ok(Err(about(Status::Unknown, &bug)));
                }
                (Err(refusal), _) => return Ok(Err(about(Status::NotSupported, &refusal))),
            },
        };
        let how = if source == Source::Cached { "cached" } else { "compiled" };
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        log::info(format_args!("kernel {name} block {x}x{y}x{z} {how} {milliseconds:.1} ms"));
        trace::compiled(name, start);
        observer::of(Topic::Compiling).inspect(|observer| observer.compiled(start));
        // A record has no place for a cluster.
        if key.cluster.is_none() {
            record::note(name, self.library.file.as_deref(), driver.capability, request);
        }
        Ok(Ok(code))
    }
}
