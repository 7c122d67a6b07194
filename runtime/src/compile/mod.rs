//! Turns a request into code: from the disk cache, or else from one of the compiler's processes.

mod binaries;
mod history;
mod jobs;
pub(crate) mod locate;
mod matrix_unit;
mod pool;
mod process;
mod tiers;
mod watched;

pub(crate) use binaries::DriverBinaries;
pub(crate) use history::History;
pub(crate) use jobs::Job;
pub(crate) use pool::Priority;
pub(crate) use tiers::Built;
pub(crate) use watched::Outcome;

use crate::cache::{Cache, KERNELS};
use crate::settings::{self, Caps, Timing};
use crate::{Result, fail};
use anywarp_contract::{CompileError, Request, Response, Tier, protocol};
use anywarp_ptx::ir::Program;
use jobs::Jobs;
use pool::Pool;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub struct Compiler {
    cache: Option<Cache>,
    pool: Pool,
    ahead: Jobs,
    background: Jobs,
    /// `ANYWARP_TIER`.
    pub(crate) only_tier: Option<Tier>,
    pub(crate) unrolling: Timing,
    /// Whether the last kernel that it was given has compiled.
    works: AtomicBool,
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
    history: blake3::Hash,
    /// Of the executable.
    identity: Vec<u8>,
}

impl Compiler {
    pub fn beside_library() -> Result<Self> {
        Self::as_set_up(locate::executable())
    }

    pub(crate) fn as_set_up(executable: PathBuf) -> Result<Self> {
        settings::check_limits()?;
        let compiler = Self::new(executable, Cache::of_user(), settings::compiler_caps()?);
        Ok(Self { only_tier: settings::tier()?, unrolling: settings::unrolling(), ..compiler })
    }

    fn new(executable: PathBuf, cache: Option<Cache>, caps: Caps) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        let (ahead, background) = (Jobs::new(cores), Jobs::new(cores.div_ceil(2)));
        Self {
            cache,
            pool: Pool::new(executable, caps, cores),
            ahead,
            background,
            only_tier: None,
            unrolling: Timing::Never,
            works: false.into(),
        }
    }

    /// Whether an ordinary kernel is sure to compile, and the user has left it to us how.
    pub(crate) fn is_dependable(&self) -> bool {
        let Caps { time, memory_bytes } = self.pool.caps;
        let has_room = time >= Duration::from_secs(300) && memory_bytes >= 4 << 30;
        self.works.load(Relaxed) && has_room && self.only_tier.is_none()
    }

    fn cached(&self, keys: &Keys) -> Option<Response> {
        [keys.code, keys.refusal].iter().find_map(|key| self.cache.as_ref()?.load(KERNELS, key))
    }

    fn identity(&self) -> Result<Vec<u8>> {
        locate::identity(&self.pool.executable).or_else(|error| {
            let path = self.pool.executable.display();
            fail!(JitCompilerNotFound, "cannot read the compiler {path}: {error}")
        })
    }

    /// The names in the cache of a request in this tier.
    fn keys(&self, request: &Request, tier: Tier) -> Result<Keys> {
        let Request { target, program, selectors, block, fit, tier: _, variant, stack_bytes } =
            request;
        let (identity, instructions) = (self.identity()?, Program::without_positions(program));
        let form = (target, selectors, block, fit, tier, variant, stack_bytes);
        let rest = protocol::encode(&(protocol::BUILD_ID, &identity, form));
        let mut hasher = blake3::Hasher::new();
        let code = hasher.update(&rest).update(instructions).finalize();
        let refusal = hasher.update(&program[..program.len() - instructions.len()]).finalize();
        Ok(Keys { code, refusal, history: blake3::hash(code.as_bytes()), identity })
    }

    pub(crate) fn has_cached(&self, request: &Request) -> Result<bool> {
        Ok(self.cached(&self.keys(request, request.tier)?).is_some())
    }

    pub fn compile(&self, request: &Request) -> Result<(Response, Source)> {
        self.compile_as(request, Priority::Awaited)
    }

    pub(crate) fn compile_as(
        &self,
        request: &Request,
        priority: Priority,
    ) -> Result<(Response, Source)> {
        let keys = self.keys(request, request.tier)?;
        let (response, time) = self.compile_timed(request, &keys, priority)?;
        Ok((response, if time.is_some() { Source::Compiled } else { Source::Cached }))
    }

    /// With the compiler's time, unless it came from the cache.
    fn compile_timed(
        &self,
        request: &Request,
        keys: &Keys,
        priority: Priority,
    ) -> Result<(Response, Option<Duration>)> {
        if let Some(response) = self.cached(keys) {
            return Ok((response, None));
        }
        let mut needs_large = false;
        loop {
            let lease = self.pool.lease(priority, keys.code, needs_large);
            // Another thread may have compiled the same kernel meanwhile, from its own copy of the module.
            if let Some(response) = self.cached(keys) {
                return Ok((response, None));
            }
            let (process, began) = (lease.process(&keys.identity), Instant::now());
            let answer = process.and_then(|it| it.ask::<Response>(&protocol::encode(request)));
            let time = began.elapsed();
            match &answer {
                // A compiler that met a bug may be in any state, and another try might succeed.
                Err(_) | Ok(Err(CompileError::Bug(_))) => lease.discard_process(),
                Ok(response) => {
                    let key = if response.is_ok() { keys.code } else { keys.refusal };
                    self.cache.iter().for_each(|cache| cache.store(KERNELS, &key, response));
                }
            }
            match answer {
                Err(_) if lease.is_preempted() => {}
                Err(_) if !lease.is_large() && time < self.pool.caps.time => needs_large = true,
                answer => {
                    self.works.store(matches!(answer, Ok(Ok(_))), Relaxed);
                    return Ok((answer?, Some(time)));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
