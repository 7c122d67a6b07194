//! Has one variant of a kernel compiled and loaded, and tells the log, the trace and the record.

use super::variants::Key;
use super::{Kernel, record};
use crate::compile::Source;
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
        let (program, selectors) =
            (description.program.clone(), description.selectors.values(selection));
        let request = Request { target, program, selectors, block, variant, stack_bytes };
        let about =
            |status, cause: &dyn Display| Error::new(status, format!("kernel {name}: {cause}"));
        let compiled = driver.compiler.compile(&request);
        let (response, source) = compiled.map_err(|error| about(error.status, &error))?;
        let code = match response {
            Ok(kernel) => {
                let loaded = device.backend.load(&kernel).map_err(Error::from);
                loaded.map_err(|error| about(error.status, &error))?
            }
            Err(error @ CompileError::Bug(_)) => return Ok(Err(about(Status::Unknown, &error))),
            Err(refusal) => return Ok(Err(about(Status::NotSupported, &refusal))),
        };
        let how = if source == Source::Cached { "cached" } else { "compiled" };
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        log::info(format_args!("kernel {name} block {x}x{y}x{z} {how} {milliseconds:.1} ms"));
        trace::compiled(name, start);
        record::note(name, self.library.file.as_deref(), driver.capability, request);
        Ok(Ok(code))
    }
}
