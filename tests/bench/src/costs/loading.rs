//! Reading PTX, loading cached kernels, and the memory that a small program needs.

use super::{Figure, Job, best, outcome, seconds, worker};
use crate::{
    Options,
    cuda::Cuda,
    drivers,
    offline::chosen,
    problem::{Problem, Size},
    worker::Runtime,
    workloads,
};
use anyhow::{Context, Result, ensure};
use anywarp_augment::BUILT_IN;
use anywarp_ptx::{Module, image};
use std::fs;

pub fn figures(options: &Options) -> Result<Vec<Figure>> {
    let texts = image::find_ptx(&fs::read(&options.fatbin)?, 86)?;
    let megabytes = texts.iter().map(String::len).sum::<usize>() as f64 / 1e6;
    let module = Module::parse_with(texts.clone(), BUILT_IN)?;
    let [indexing, parsing] = best(50, || {
        let texts = texts.clone();
        let parse_all = || module.kernel_names().try_for_each(|name| module.kernel(name).map(drop));
        Ok([
            seconds(|| Ok(Module::parse_with(texts, BUILT_IN).map(drop)?))?,
            seconds(|| Ok(parse_all()?))?,
        ])
    })?;

    let cache = tempfile::tempdir()?;
    let run = |job| {
        let mut command = worker(job, &[], options)?;
        outcome(command.env("ANYWARP_CACHE_DIR", cache.path()).env("ANYWARP_LOG", "info"))
    };
    let (memory, _) = run(Job::SmallProgram)?;
    run(Job::LoadAll)?;
    let [median, longest] = best(3, || {
        let (_, log) = run(Job::LoadAll)?;
        let time = |line: &str| line.split_once(" cached ")?.1.strip_suffix(" ms")?.parse().ok();
        let mut times: Vec<f64> = log.lines().filter_map(time).collect();
        ensure!(times.len() >= workloads::ALL.len(), "some kernels were not cached:\n{log}");
        times.sort_by(f64::total_cmp);
        Ok([times[times.len() / 2], times[times.len() - 1]])
    })?;
    Ok(vec![
        Figure::new("Indexing PTX", "MB/s", megabytes / indexing),
        Figure::new("Parsing and verifying PTX", "MB/s", megabytes / parsing),
        Figure::new("Loading a cached kernel, median", "ms", median),
        Figure::new("Loading a cached kernel, longest", "ms", longest),
        Figure::new("A small program's peak memory, beyond its own", "MB", memory[0]),
    ])
}

fn run_once(problem: &Problem, options: &Options) -> Result<()> {
    let mut cuda = Cuda::new(drivers::anywarp(options)?, &options.fatbin, problem)?;
    for variant in chosen(problem.cuda.clone()) {
        cuda.write_output(&problem.output)?;
        cuda.run(&cuda.build(&variant)?, &variant)?;
        problem.expected.check(&cuda.read_output()?)?;
    }
    Ok(())
}

pub fn launch_all(options: &Options) -> Result<Vec<f64>> {
    workloads::ALL.iter().try_for_each(|it| run_once(&(it.problem)(Size::Small), options))?;
    Ok(Vec::new())
}

/// The megabytes by which the process grows at most, with its few device buffers counted in.
pub fn small_program(options: &Options) -> Result<Vec<f64>> {
    let megabytes = |field: &str| -> Result<f64> {
        let status = fs::read_to_string("/proc/self/status")?;
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(line.context("no memory figure")?.trim().parse::<f64>()? * 1024.0 / 1e6)
    };
    let problem = (workloads::ALL[0].problem)(Size::Small);
    let before = megabytes("VmRSS:")?;
    run_once(&problem, options)?;
    Ok(vec![megabytes("VmHWM:")? - before])
}
