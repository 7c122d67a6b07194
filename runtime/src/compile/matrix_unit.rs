//! Compiles a kernel with matrix products for the target that a device keeps for those.

use super::{Compiler, Source};
use crate::{Result, fail, log};
use anywarp_contract::{CompileError, CompiledKernel, DEFAULT_STACK_BYTES, Request, Target};
use anywarp_device::{Code, Device, Error};
use anywarp_ptx::Module;
use std::sync::Arc;

const ONE_WARP: [u32; 3] = [32, 1, 1];

impl Compiler {
    /// `None` if the device has no such target, or the kernel does not compile for it. It is then
    /// left to the request's own.
    pub fn load_for_matrix_unit(
        &self,
        device: &dyn Device,
        request: &Request,
    ) -> Option<(Arc<dyn Code>, Source)> {
        let translate = |ptx: &str, target| {
            self.translate(ptx, target).map_err(|it| Error::Failed(it.to_string()))
        };
        let request = Request { target: device.matrix_target(&translate)?, ..request.clone() };
        let failure = match self.compile(&request) {
            // The other target refuses it too, and says why.
            Ok((Err(CompileError::Unsupported { .. }), _)) => return None,
            Ok((Ok(kernel), source)) => match device.load(&kernel) {
                Ok(code) => return Some((code, source)),
                Err(error) => error.to_string(),
            },
            Ok((Err(error), _)) => error.to_string(),
            Err(error) => error.to_string(),
        };
        let cause = failure.lines().next().unwrap_or_default();
        log::error(format_args!(
            "a kernel's matrix instructions run as slower arithmetic, since {cause}"
        ));
        None
    }

    fn translate(&self, ptx: &str, target: Target) -> Result<CompiledKernel> {
        let module = Module::parse(vec![ptx.to_owned()])?;
        let name = module.kernel_names().next().expect("the device's text has a kernel");
        let request = Request {
            target,
            program: module.kernel(name)?.program.to_bytes(),
            selectors: Default::default(),
            block: ONE_WARP,
            fit: Default::default(),
            tier: Default::default(),
            variant: Default::default(),
            stack_bytes: DEFAULT_STACK_BYTES,
        };
        match self.compile(&request)?.0 {
            Ok(kernel) => Ok(kernel),
            Err(error) => fail!(Unknown, "{error}"),
        }
    }
}
