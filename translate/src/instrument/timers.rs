//! Times the passes, the analyses and LLVM's stages. While nobody measures, no clock is read.

use indexmap::IndexMap;
use std::cell::RefCell;
use std::fmt;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default)]
pub struct Stage {
    pub runs: u32,
    /// Without the stages that ran inside it.
    pub time: Duration,
}

/// The stages by name, in the order in which they first ended.
#[derive(Default)]
pub struct Times(pub IndexMap<&'static str, Stage>);

impl Times {
    pub fn total(&self) -> Duration {
        self.0.values().map(|stage| stage.time).sum()
    }
}

thread_local! {
    static TIMES: RefCell<Option<Times>> = const { RefCell::new(None) };
}

/// Runs `work`. The time that belongs to none of its stages is called "other".
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Times) {
    TIMES.set(Some(Times::default()));
    let result = time("other", work);
    (result, TIMES.take().unwrap_or_default())
}

pub(crate) fn time<T>(name: &'static str, work: impl FnOnce() -> T) -> T {
    let Some(counted) = TIMES.with_borrow(|times| times.as_ref().map(Times::total)) else {
        return work();
    };
    let start = Instant::now();
    let result = work();
    let elapsed = start.elapsed();
    TIMES.with_borrow_mut(|times| {
        let times = times.get_or_insert_default();
        let inner = times.total() - counted;
        let stage = times.0.entry(name).or_default();
        stage.runs += 1;
        stage.time += elapsed.saturating_sub(inner);
    });
    result
}

impl fmt::Display for Times {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.total().as_secs_f64();
        writeln!(out, "{:>10} {:>6} {:>5}  stage", "ms", "share", "runs")?;
        for (name, Stage { runs, time }) in &self.0 {
            let seconds = time.as_secs_f64();
            let (milliseconds, share) = (1e3 * seconds, 100.0 * seconds / total);
            writeln!(out, "{milliseconds:>10.3} {share:>5.1}% {runs:>5}  {name}")?;
        }
        writeln!(out, "{:>10.3} {:>12}  total", 1e3 * total, "")
    }
}
