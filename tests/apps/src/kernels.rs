//! All the kernels of a library, whether a run launches them or not.

use crate::Options;
use anyhow::{Context, Result, ensure};
use anywarp_augment::BUILT_IN;
use anywarp_ptx::{Module, image};
use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    process::Command,
    sync::Mutex,
    thread::{self, available_parallelism},
};

const CAPABILITY: u32 = 86;

/// Each run of `anywarp compile` reads the whole library, and some kernels take far longer than others.
const BATCH: usize = 20;

fn modules(library: &Path) -> Result<Vec<Module>> {
    let texts = image::find_ptx(&fs::read(library)?, CAPABILITY)?;
    Ok(texts
        .into_iter()
        .map(|text| Module::parse_with(vec![text], BUILT_IN))
        .collect::<Result<_, _>>()?)
}

pub fn parse(library: &Path) -> Result<String> {
    let (mut count, mut errors) = (0, Vec::new());
    for module in modules(library)? {
        for name in module.kernel_names() {
            count += 1;
            errors.extend(module.kernel(name).err());
        }
    }
    ensure!(count > 0, "it has no kernels");
    ensure!(errors.is_empty(), "{} of {count} kernels fail, such as: {}", errors.len(), errors[0]);
    Ok(format!("{count} kernels parsed and verified"))
}

/// A smaller sample is the start of a larger one with the same seed.
fn sample(library: &Path, seed: u64, size: usize) -> Result<Vec<String>> {
    let modules = modules(library)?;
    let names: BTreeSet<&str> = modules.iter().flat_map(Module::kernel_names).collect();
    let mut names: Vec<String> = names.into_iter().map(Into::into).collect();
    names.sort_by_cached_key(|name| *blake3::hash(format!("{seed} {name}").as_bytes()).as_bytes());
    ensure!((1..=names.len()).contains(&size), "a sample has 1 to {} kernels", names.len());
    names.truncate(size);
    Ok(names)
}

pub fn compile_sample(options: &Options, library: &Path, target: &str) -> Result<String> {
    let names = sample(library, options.seed, options.sample)?;
    let batches = Mutex::new(names.chunks(BATCH));
    let next = || batches.lock().expect("nothing panics under the lock").next();
    let work = || -> Result<String> {
        let complaints = std::iter::from_fn(next).map(|it| compile(options, library, target, it));
        complaints.collect()
    };
    let complaints = thread::scope(|scope| -> Result<String> {
        let workers = available_parallelism()?.get();
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|it| it.join().ok().context("a worker panicked")?).collect()
    })?;
    ensure!(complaints.is_empty(), "\n{}", complaints.trim_end());
    Ok(format!("{} kernels of seed {} compiled", names.len(), options.seed))
}

/// What went wrong, if anything.
fn compile(options: &Options, library: &Path, target: &str, names: &[String]) -> Result<String> {
    let done = Command::new(&options.anywarp)
        .arg("compile")
        .arg(library)
        .args(["--target", target])
        .args(names.iter().flat_map(|name| ["--kernel", name]))
        .output()?;
    if !done.status.success() {
        return Ok(format!("{}{}\n", String::from_utf8_lossy(&done.stderr), done.status));
    }
    let listing = String::from_utf8(done.stdout)?;
    let has_code = |name: &&String| {
        let size = |line| str::strip_prefix(line, &format!("{name}: "))?.strip_suffix(" bytes");
        listing.lines().filter_map(size).any(|size| size != "0")
    };
    Ok(names
        .iter()
        .filter(|name| !has_code(name))
        .map(|name| format!("{name}: no code\n"))
        .collect())
}
