//! `anywarp precompile`: fills the kernel cache on all cores.

mod plan;
mod record;

use crate::compile::{block_for, parse_block};
use anyhow::{Result, ensure};
use anywarp_augment::Selectors;
use anywarp_contract::{Request, Target, stack_bytes};
use anywarp_runtime::back_end::parse_target;
use anywarp_runtime::{Destination, Precompiler, Source};
use indicatif::{ProgressBar, ProgressStyle};
use plan::{Job, Plan};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;

#[derive(clap::Args)]
pub struct Options {
    /// Programs, libraries, fatbins or PTX files. The libraries that they link are read too
    #[arg(value_name = "PROGRAM", required_unless_present = "used")]
    files: Vec<PathBuf>,
    /// Only the kernels in this file from `anywarp run --record`, as they were launched
    #[arg(long, value_name = "FILE")]
    used: Option<PathBuf>,
    /// A target of `anywarp compile`, such as `cpu`, `spirv` or `gfx1100`. May be repeated [default:
    /// the devices that a program would see]
    #[arg(long = "target", value_name = "T", value_parser = parse_target)]
    targets: Vec<Target>,
    /// The block shape to compile for [default: .reqntid, else 256 or .maxntid if that is less]
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_block, conflicts_with = "used")]
    block: Option<[u32; 3]>,
    /// How many kernels to compile at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(options: &Options) -> Result<()> {
    let destinations = match &options.targets[..] {
        [] => Destination::present()?,
        targets => targets.iter().cloned().map(Destination::absent).collect(),
    };
    ensure!(!destinations.is_empty(), "CUDA_VISIBLE_DEVICES hides every device");
    let plan = match &options.used {
        Some(path) => Plan::of_record(record::read(path)?, &options.files)?,
        None => Plan::of_files(&options.files)?,
    };
    let jobs = plan.jobs();
    let work =
        Vec::from_iter(jobs.iter().flat_map(|job| destinations.iter().map(move |it| (job, it))));
    let outcomes = compile_all(&work, options)?;

    let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
    let (compiled, cached) = (count(Some(Source::Compiled)), count(Some(Source::Cached)));
    writeln!(io::stdout(), "{compiled} compiled, {cached} already in the cache")?;
    if plan.fileless > 0 {
        writeln!(io::stdout(), "{} left out, whose PTX is made at run time", plan.fileless)?;
    }
    for problem in &plan.problems {
        eprintln!("{problem}");
    }
    ensure!(count(None) == 0, "{} of {} kernels failed", count(None), work.len());
    ensure!(plan.problems.is_empty(), "some kernels could not be read");
    Ok(())
}

/// The outcomes, in no order; `None` for a failure, which has been reported.
fn compile_all(work: &[(&Job, &Destination)], options: &Options) -> Result<Vec<Option<Source>>> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} kernels, {eta} left")?;
    let bar = ProgressBar::new(work.len() as u64).with_style(style);
    let threads = options.jobs.map_or_else(thread::available_parallelism, Ok)?.get();
    // This name stays good, and the same build, even if the file is replaced meanwhile.
    let compilers = (0..threads.min(work.len())).map(|_| Precompiler::new("/proc/self/exe".into()));
    let compilers = compilers.collect::<Result<Vec<_>, _>>()?;
    let (queue, outcomes) = (Mutex::new(work.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("no worker panics").next();
    let serve = |compiler: &Precompiler| {
        while let Some(&(job, destination)) = next() {
            let outcome = request(job, &destination.target, options.block)
                .and_then(|request| Ok(compiler.compile(&request, destination)?))
                .map_err(|error| bar.suspend(|| eprintln!("{}: {error:#}", job.kernel.name)));
            outcomes.lock().expect("no worker panics").push(outcome.ok());
            bar.inc(1);
        }
    };
    thread::scope(|scope| compilers.iter().for_each(|it| drop(scope.spawn(|| serve(it)))));
    bar.finish_and_clear();
    Ok(outcomes.into_inner()?)
}

fn request(job: &Job, target: &Target, block: Option<[u32; 3]>) -> Result<Request> {
    let mut program = job.input.program(&job.kernel)?;
    anywarp_augment::children::keep_last_error(&mut program);
    let block = block_for(&program, job.launched.map(|it| it.block).or(block))?;
    // A value that a damaged record gives is dropped here, as it would be in a run.
    let known = Selectors::find(&program);
    let selectors = job.launched.map(|it| known.select(&it.parameters).values());
    // The CPU has no limits that a variant would work around.
    let variant = job.launched.filter(|_| !matches!(target, Target::Cpu(_))).map(|it| it.variant);
    Ok(Request {
        target: target.clone(),
        program: program.to_bytes(),
        selectors: selectors.unwrap_or_default(),
        block,
        fit: Default::default(),
        tier: anywarp_runtime::settings::single_tier(target)?,
        variant: variant.unwrap_or_default(),
        stack_bytes: stack_bytes(job.launched.and_then(|it| it.stack).unwrap_or(0) as usize),
    })
}
