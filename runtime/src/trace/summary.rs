//! The time that each kernel took to compile and to run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

#[derive(Default)]
pub struct Summary {
    kernels: BTreeMap<String, Times>,
    /// Those that the timeline has named.
    pub queues: BTreeSet<u32>,
}

#[derive(Default)]
pub struct Times {
    pub compiling: Duration,
    pub running: Duration,
    pub launches: u64,
}

impl Summary {
    pub fn of(&mut self, kernel: &str) -> &mut Times {
        self.kernels.entry(kernel.to_owned()).or_default()
    }
}

/// The dearest first.
impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut rows = Vec::from_iter(&self.kernels);
        rows.sort_by_key(|(_, times)| std::cmp::Reverse(times.compiling + times.running));
        writeln!(out, "compile ms     run ms   launches  kernel")?;
        rows.into_iter().try_for_each(|(name, Times { compiling, running, launches })| {
            let [compiling, running] = [compiling, running].map(|time| time.as_secs_f64() * 1e3);
            writeln!(out, "{compiling:10.1} {running:10.3} {launches:10}  {name}")
        })
    }
}
