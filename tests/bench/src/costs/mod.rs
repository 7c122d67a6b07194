//! `--costs`: what anywarp adds to a program, apart from its kernels' own time.

mod fetches;
mod launches;
mod loading;
mod products;
mod scaling;

use crate::Options;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};
use std::{env, process::Command, time::Instant};

/// What needs a process of its own. Each prints numbers.
#[derive(Clone, Copy, ValueEnum)]
pub enum Job {
    CpuLaunches,
    PoclLaunches,
    AmdLaunches,
    Products,
    Fetches,
    LoadAll,
    SmallProgram,
}

pub struct Figure {
    name: String,
    unit: &'static str,
    value: f64,
    /// What it is set against, in the same unit.
    beside: Option<(&'static str, f64)>,
}

impl Figure {
    fn new(name: impl Into<String>, unit: &'static str, value: f64) -> Self {
        Self { name: name.into(), unit, value, beside: None }
    }

    fn beside(self, what: &'static str, value: f64) -> Self {
        Self { beside: Some((what, value)), ..self }
    }
}

pub fn work(job: Job, options: &Options) -> Result<()> {
    let numbers = match job {
        Job::CpuLaunches => launches::on_cpu(options),
        Job::PoclLaunches => launches::on_pocl(),
        Job::AmdLaunches => launches::on_amd(options),
        Job::Products => products::time(options),
        Job::Fetches => fetches::time(options),
        Job::LoadAll => loading::launch_all(options),
        Job::SmallProgram => loading::small_program(options),
    };
    println!("{}", json!(numbers?));
    Ok(())
}

pub fn measure(options: &Options) -> Result<Value> {
    println!(
        "{}.\n\n| What | anywarp | Beside | Ratio |\n|---|---:|---|---:|",
        crate::report::machine()
    );
    let mut results = Vec::new();
    for part in
        [launches::figures, products::figures, fetches::figures, loading::figures, scaling::figures]
    {
        for Figure { name, unit, value, beside } in part(options)? {
            let rest = beside.map_or(" |".into(), |(what, other)| {
                format!("{what}: {other:.2} | {:.2}", value / other)
            });
            println!("| {name} | {value:.2} {unit} | {rest} |");
            let beside = beside.map(|(name, value)| json!({ "name": name, "value": value }));
            results.push(json!({ "name": name, "unit": unit, "value": value, "beside": beside }));
        }
    }
    Ok(json!({ "costs": results }))
}

/// `wrapper` is a program and its arguments, to start the worker under.
fn worker(job: Job, wrapper: &[&std::ffi::OsStr], options: &Options) -> Result<Command> {
    let own = env::current_exe()?;
    let words = [wrapper, &[own.as_os_str()]].concat();
    let mut command = Command::new(words[0]);
    let name = job.to_possible_value().expect("no value is skipped");
    command.args(&words[1..]).args(["--cost-worker", name.get_name()]).env("ANYWARP_DEVICE", "cpu");
    command.arg("--dist").arg(&options.dist).arg("--fatbin").arg(&options.fatbin);
    Ok(command)
}

/// A worker's numbers, and its log.
fn outcome(command: &mut Command) -> Result<(Vec<f64>, String)> {
    let output = command.output()?;
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "{command:?} failed: {log}");
    Ok((serde_json::from_slice(&output.stdout).context("a worker's answer is garbled")?, log))
}

fn seconds(action: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    action().map(|()| start.elapsed().as_secs_f64())
}

/// The least of each number over `rounds`, since other load only adds to a time.
fn best<const N: usize>(
    rounds: u32,
    mut round: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    (0..rounds).try_fold([f64::INFINITY; N], |best, _| {
        let times = round()?;
        Ok(std::array::from_fn(|index| best[index].min(times[index])))
    })
}
