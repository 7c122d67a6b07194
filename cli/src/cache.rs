//! `anywarp cache`: shows or empties the kernel cache.

use anyhow::{Context, Result};
use anywarp_runtime::{cache, settings};
use indicatif::HumanBytes;
use serde_json::json;
use std::io::Write;

#[derive(clap::Args)]
pub struct Options {
    /// What to do
    #[arg(value_enum, default_value = "show")]
    action: Action,
    /// Describe the cache as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    Show,
    /// Remove every compiled kernel, and nothing else. Programs may be running meanwhile
    Clear,
}

pub fn run(options: &Options) -> Result<()> {
    let root =
        settings::cache_folder().context("there is no cache: set ANYWARP_CACHE_DIR or HOME")?;
    if options.action == Action::Clear {
        cache::clear(&root).with_context(|| format!("cannot clear {}", root.display()))?;
    }
    let (usage, limit) = (cache::usage(&root), settings::cache_bytes()?);
    let checks = [root.clone(), root.join(cache::KERNELS)].map(|it| cache::check_private(&it));
    let problem = checks.into_iter().find_map(Result::err).map(|error| error.to_string());
    let mut out = std::io::stdout();
    if options.json {
        let description = json!({
            "folder": root.to_string_lossy(),
            "entries": usage.entries,
            "bytes": usage.bytes,
            "limit_bytes": limit,
            "framework_bytes": usage.framework_bytes,
            "problem": problem,
        });
        return Ok(writeln!(out, "{description:#}")?);
    }
    writeln!(out, "Folder:     {}", root.display())?;
    writeln!(
        out,
        "Kernels:    {} entries, {} of {}",
        usage.entries,
        HumanBytes(usage.bytes),
        HumanBytes(limit)
    )?;
    writeln!(out, "Frameworks: {}", HumanBytes(usage.framework_bytes))?;
    Ok(problem.iter().try_for_each(|problem| writeln!(out, "Not used:   {problem}"))?)
}
