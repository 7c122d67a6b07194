//! Chooses the form in which a kernel starts.

use super::history::History;
use super::{Compiler, Priority, Source};
use crate::cache::HISTORIES;
use crate::{Result, Status, log};
use anywarp_contract::{CompileError, Request, Response, Tier};
use std::time::{Duration, Instant};

/// For a quick form whose history the cache has lost.
const USUAL_QUICK_TIME: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Built {
    pub response: Response,
    pub source: Source,
    /// If it is a quick form that the optimised one may replace.
    pub history: Option<History>,
}

impl Compiler {
    /// What [`Self::build`] would give, if the cache has it.
    pub fn find(&self, request: &Request, is_tiered: bool) -> Result<Option<Built>> {
        let built = |response, history| Built { response, source: Source::Cached, history };
        let found = self.cached(&self.keys(request, request.tier)?);
        if found.is_some() || !is_tiered {
            return Ok(found.map(|response| built(response, None)));
        }
        let keys = self.keys(request, Tier::Quick)?;
        let Some(response) = self.cached(&keys) else { return Ok(None) };
        let stored = self.cache.as_ref().and_then(|it| it.load(HISTORIES, &keys.history));
        let mut history = match stored {
            Some(stored) => History::from_stored(keys.history, stored),
            None => History::after_quick_compilation(keys.history, USUAL_QUICK_TIME),
        };
        history.runs += 1;
        self.keep(&history);
        Ok(Some(built(response, Some(history))))
    }

    /// The code for a request, or if it `is_tiered` its quick form.
    pub fn build(&self, request: &Request, is_tiered: bool, priority: Priority) -> Result<Built> {
        if is_tiered {
            let (began, keys) = (Instant::now(), self.keys(request, Tier::Quick)?);
            let quick = Request { tier: Tier::Quick, ..request.clone() };
            let cause = match self.compile_timed(&quick, &keys, priority) {
                Ok((Err(bug @ CompileError::Bug(_)), _)) => bug.to_string(),
                Ok((response, time)) => {
                    let source = if time.is_some() { Source::Compiled } else { Source::Cached };
                    let history = response.is_ok().then(|| {
                        History::after_quick_compilation(
                            keys.history,
                            time.unwrap_or(USUAL_QUICK_TIME),
                        )
                    });
                    history.iter().for_each(|it| self.keep(it));
                    return Ok(Built { response, source, history });
                }
                Err(it) if it.status != Status::Unknown => return Err(it),
                Err(it) if began.elapsed() >= self.pool.caps.time => return Err(it),
                Err(crash) => crash.to_string(),
            };
            log::info(format_args!("a kernel has no quick form: {cause}"));
        }
        let (response, source) = self.compile_as(request, priority)?;
        Ok(Built { response, source, history: None })
    }

    pub fn keep(&self, history: &History) {
        if let (Some(cache), Some(key)) = (&self.cache, &history.key) {
            cache.overwrite(HISTORIES, key, &history.stored());
        }
    }
}
