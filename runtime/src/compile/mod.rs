//! Turns a request into code: from the disk cache, or else from the compiler process.

mod ahead;
mod binaries;
pub(crate) mod locate;
mod process;

pub use ahead::{Destination, Precompiler};
pub(crate) use binaries::DriverBinaries;
pub(crate) use process::Caps;

use crate::cache::{Cache, KERNELS};
use crate::{Result, fail, settings};
use anywarp_contract::{CompileError, Request, Response, protocol};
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

impl Compiler {
    pub fn beside_library() -> Result<Self> {
        Self::as_set_up(locate::executable())
    }

    fn as_set_up(executable: PathBuf) -> Result<Self> {
        settings::check_limits()?;
        Ok(Self::new(executable, Cache::of_user(), settings::compiler_caps()?))
    }

    fn new(executable: PathBuf, cache: Option<Cache>, caps: Caps) -> Self {
        Self { executable, cache, caps, running: Mutex::default() }
    }

    fn cached(&self, key: &blake3::Hash) -> Option<Response> {
        self.cache.as_ref()?.load(KERNELS, key)
    }

    /// An encoded request's name in the cache, and the identity of the executable.
    fn key(&self, request: &[u8]) -> Result<(blake3::Hash, Vec<u8>)> {
        let identity = match locate::identity(&self.executable) {
            Ok(identity) => identity,
            Err(error) => {
                let path = self.executable.display();
                fail!(JitCompilerNotFound, "cannot read the compiler {path}: {error}")
            }
        };
        let mut hasher = blake3::Hasher::new();
        let key = hasher.update(request).update(protocol::BUILD_ID.as_bytes()).update(&identity);
        Ok((key.finalize(), identity))
    }

    fn has_cached(&self, request: &Request) -> Result<bool> {
        let (key, _) = self.key(&protocol::encode(request))?;
        Ok(self.cached(&key).is_some())
    }

    pub fn compile(&self, request: &Request) -> Result<(Response, Source)> {
        let request = protocol::encode(request);
        let (key, identity) = self.key(&request)?;
        if let Some(response) = self.cached(&key) {
            return Ok((response, Source::Cached));
        }

        let mut running = self.running.lock();
        // Another thread may have compiled the same kernel meanwhile, from its own copy of the module.
        if let Some(response) = self.cached(&key) {
            return Ok((response, Source::Cached));
        }
        running.take_if(|(process, started_as)| *started_as != identity || !process.is_running());
        let process = match running.take() {
            Some((process, _)) => process,
            None => Process::start(&self.executable, Role::Translator, self.caps)?,
        };
        let response: Response = process.ask(&request)?;
        // A compiler that met a bug may be in any state, and another try might succeed.
        if !matches!(response, Err(CompileError::Bug(_))) {
            *running = Some((process, identity));
            self.cache.iter().for_each(|cache| cache.store(KERNELS, &key, &response));
        }
        Ok((response, Source::Compiled))
    }
}

#[cfg(test)]
mod tests;
