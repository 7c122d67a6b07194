//! `anywarp cache`: shows or empties the kernel cache.

use crate::quirks;
use anyhow::{Context, Result};
use anywarp_runtime::{cache, settings};
use indicatif::HumanBytes;
use serde_json::json;
use std::{fs, io::Write, path::Path};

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
    /// Remove every compiled kernel. Programs may be running meanwhile
    Clear,
}

pub fn run(options: &Options) -> Result<()> {
    let root =
        settings::cache_folder().context("there is no cache: set ANYWARP_CACHE_DIR or HOME")?;
    let frameworks =
        || quirks::cache_folders().map(|name| root.join(name)).filter(|it| it.is_dir());
    if options.action == Action::Clear {
        // A running program does not create its folder again.
        let files = frameworks().flat_map(fs::read_dir).flatten().flatten();
        let cleared = cache::clear(&root).and(files.map(|file| file.path()).try_for_each(|path| {
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
        }));
        cleared.with_context(|| format!("cannot clear {}", root.display()))?;
    }
    let (usage, limit) = (cache::usage(&root), settings::cache_bytes()?);
    let framework_bytes: u64 = frameworks().map(|folder| bytes_in(&folder)).sum();
    let checks = [root.clone(), root.join(cache::KERNELS)].map(|it| cache::check_private(&it));
    let problem = checks.into_iter().find_map(Result::err).map(|error| error.to_string());
    let mut out = std::io::stdout();
    if options.json {
        let description = json!({
            "folder": root.to_string_lossy(),
            "entries": usage.entries,
            "bytes": usage.bytes,
            "limit_bytes": limit,
            "framework_bytes": framework_bytes,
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
    writeln!(out, "Frameworks: {}", HumanBytes(framework_bytes))?;
    Ok(problem.iter().try_for_each(|problem| writeln!(out, "Not used:   {problem}"))?)
}

fn bytes_in(folder: &Path) -> u64 {
    let size = |file: fs::DirEntry| {
        let metadata = file.metadata().ok()?;
        Some(if metadata.is_dir() { bytes_in(&file.path()) } else { metadata.len() })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(size).sum()
}
