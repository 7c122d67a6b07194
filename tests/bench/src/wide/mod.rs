//! `--wide`: each interface that users call, beside that program's own code for the CPU.
//! A part is a file that gives rows, and a line of `PARTS`.

mod environment;
mod libraries;
mod llama;
mod pair;
mod stacks;
mod table;
mod waits;

use crate::Options;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::{ffi::OsStr, path::PathBuf, process::Command};

type Part = (&'static str, fn(&Bench) -> Result<Vec<Row>>);

pub const PARTS: &[Part] = &[
    ("llama", llama::rows),
    ("gemm", libraries::products),
    ("layers", libraries::layers),
    ("pytorch", stacks::pytorch),
    ("cupy", stacks::cupy),
    ("triton", stacks::triton),
    ("numba", stacks::numba),
    ("jax", stacks::jax),
    ("thrust", stacks::thrust),
    ("waits", waits::rows),
];

/// One piece of work whose result has been checked against the peer's.
pub struct Row {
    pub what: String,
    pub size: String,
    /// It shows whether gains carry over, so its code is not to be studied while tuning.
    pub held_out: bool,
    pub seconds: f64,
    pub peer: String,
    pub peer_seconds: f64,
}

/// What a part works with.
pub struct Bench<'a> {
    pub options: &'a Options,
}

impl Bench<'_> {
    /// A row of `cargo xtask install`.
    pub fn installed(&self, name: &str) -> Result<PathBuf> {
        let installer = self.options.installer.as_ref().context("no installer is given")?;
        anywarp_harness::installed(installer, name)
    }

    /// Whether `--rows` lets this row through.
    pub fn is_chosen(&self, what: &str, size: &str) -> bool {
        let (name, filters) = (format!("{what}/{size}"), &self.options.rows);
        filters.is_empty() || filters.iter().any(|it| name.contains(it))
    }

    pub fn under_anywarp(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(self.options.dist.join("bin/anywarp"));
        command.args(["run", "--device", "cpu", "--"]).arg(program);
        command
    }

    /// The best time of each of `N` contenders, which `time` knows by number.
    pub fn in_turns<const N: usize>(
        &self,
        mut time: impl FnMut(usize) -> Result<f64>,
    ) -> Result<[f64; N]> {
        let mut best = [f64::INFINITY; N];
        for _ in 0..self.options.rounds {
            for (contender, best) in best.iter_mut().enumerate() {
                *best = best.min(time(contender)?);
            }
        }
        Ok(best)
    }
}

/// A part that fails does not stop the others.
pub fn measure(names: &[String], options: &Options) -> Result<()> {
    environment::set();
    let (bench, mut parts, mut failed) = (Bench { options }, Vec::new(), Vec::new());
    for &(name, measure) in PARTS {
        if !names.is_empty() && !names.iter().any(|it| it == name) {
            continue;
        }
        match measure(&bench) {
            Ok(mut rows) => {
                rows.retain(|row| bench.is_chosen(&row.what, &row.size));
                parts.extend((!rows.is_empty()).then_some((name, rows)));
            }
            Err(error) => {
                eprintln!("{name}: {error:#}");
                failed.push(name);
            }
        }
    }
    table::print(&parts);
    let mut results = table::to_json(&parts);
    results["failed"] = Value::from(failed.clone());
    crate::save(&results, options)?;
    ensure!(failed.is_empty(), "these parts failed: {}", failed.join(", "));
    ensure!(!parts.is_empty(), "no row has such a name");
    Ok(())
}
