//! Turns a request into code: from the disk cache, or else from the compiler process.

mod binaries;
pub(crate) mod locate;
mod matrix_unit;
mod process;

pub(crate) use binaries::DriverBinaries;

use crate::cache::{Cache, KERNELS};
use crate::settings::{self, Caps};
use crate::{Result, fail};
use anywarp_contract::{CompileError, Request, Response, protocol};
use anywarp_ptx::ir::Program;
use parking_lot::Mutex;
use process::{Process, Role};
use std::path::PathBuf;

pub struct Compiler {
    executable: PathBuf,
    cache: Option<Cache>,
    caps: Caps,
    /// The process, and the identity that its executable had when it started.
    running: Mutex<Option<(Process, Vec<u8>)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Cached,
    Compiled,
}

/// A template's kernel may stand in several modules, of which cudart takes now one and now another.
/// They share their code, but not a refusal, which names a line.
struct Keys {
    code: blake3::Hash,
    refusal: blake3::Hash,
}

impl Compiler {
    pub fn beside_library() -> Result<Self> {
        Self::as_set_up(locate::executable())
    }

    pub(crate) fn as_set_up(executable: PathBuf) -> Result<Self> {
        settings::check_limits()?;
        Ok(Self::new(executable, Cache::of_user(), settings::compiler_caps()?))
    }

    fn new(executable: PathBuf, cache: Option<Cache>, caps: Caps) -> Self {
        Self { executable, cache, caps, running: Mutex::default() }
    }

    fn cached(&self, keys: &Keys) -> Option<Response> {
        [keys.code, keys.refusal].iter().find_map(|key| self.cache.as_ref()?.load(KERNELS, key))
    }

    /// A request's names in the cache, and the identity of the executable.
    fn keys(&self, request: &Request) -> Result<(Keys, Vec<u8>)> {
        let identity = match locate::identity(&self.executable) {
            Ok(identity) => identity,
            Err(error) => {
                let path = self.executable.display();
                fail!(JitCompilerNotFound, "cannot read the compiler {path}: {error}")
            }
        };
        let Request { target, program, selectors, block, fit, tier, variant, stack_bytes } =
            request;
        let code = Program::without_positions(program);
        let form = (target, selectors, block, fit, tier, variant, stack_bytes);
        let rest = (protocol::BUILD_ID, &identity, form);
        let mut hasher = blake3::Hasher::new();
        let keys = Keys {
            code: hasher.update(&protocol::encode(&rest)).update(code).finalize(),
            refusal: hasher.update(&program[..program.len() - code.len()]).finalize(),
        };
        Ok((keys, identity))
    }

    pub(crate) fn has_cached(&self, request: &Request) -> Result<bool> {
        Ok(self.cached(&self.keys(request)?.0).is_some())
    }

    pub fn compile(&self, request: &Request) -> Result<(Response, Source)> {
        let (keys, identity) = self.keys(request)?;
        if let Some(response) = self.cached(&keys) {
            return Ok((response, Source::Cached));
        }

        let mut running = self.running.lock();
        // Another thread may have compiled the same kernel meanwhile, from its own copy of the module.
        if let Some(response) = self.cached(&keys) {
            return Ok((response, Source::Cached));
        }
        running.take_if(|(process, started_as)| *started_as != identity || !process.is_running());
        let process = match running.take() {
            Some((process, _)) => process,
            None => Process::start(&self.executable, Role::Translator, self.caps)?,
        };
        let response: Response = process.ask(&protocol::encode(request))?;
        // A compiler that met a bug may be in any state, and another try might succeed.
        if !matches!(response, Err(CompileError::Bug(_))) {
            *running = Some((process, identity));
            let key = if response.is_ok() { keys.code } else { keys.refusal };
            self.cache.iter().for_each(|cache| cache.store(KERNELS, &key, &response));
        }
        Ok((response, Source::Compiled))
    }
}

#[cfg(test)]
mod tests;
