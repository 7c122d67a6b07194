//! `cargo xtask apps`: real applications, untouched, against their own CPU code.

mod amd;
mod gromacs;
mod hashcat;
mod intel;
mod kernels;
mod launch;
mod llama;
mod python;
mod server;

use anyhow::Result;
use anywarp_harness::{Device, Platform};
use clap::Parser;
use llama::{LONG_COUNT, Llama, SHORT_COUNT};
use std::{path::PathBuf, process::ExitCode, time::Instant};

#[derive(Clone, Parser)]
struct Options {
    /// The `anywarp` command
    #[arg(long)]
    anywarp: PathBuf,
    /// The xtask program, which installs the applications
    #[arg(long)]
    installer: PathBuf,
    /// Where logs and code objects go
    #[arg(long)]
    output: PathBuf,
    /// cpu, amd, intel, intel-cpu or a simulated GPU
    #[arg(long, value_parser = Device::named)]
    device: Device,
    /// How many of llama.cpp's kernels are compiled for each target
    #[arg(long, default_value_t = 300)]
    sample: usize,
    /// Picks that sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Name the checks and run none
    #[arg(long)]
    list: bool,
    /// Take the checks' names whole
    #[arg(long)]
    exact: bool,
    /// Only the checks whose names contain one of these
    checks: Vec<String>,
}

/// How a check ended, if not with an error.
enum Outcome {
    /// With what it verified.
    Pass(String),
    /// These two have the reason why the check is expected to fail.
    ExpectedFailure(String),
    UnexpectedPass(String),
}

type Check<'a> = (String, Box<dyn Fn() -> Result<Outcome> + 'a>);

fn check<'a>(group: &str, name: &str, run: impl Fn() -> Result<String> + 'a) -> Check<'a> {
    (format!("{group}/{name}"), Box::new(move || run().map(Outcome::Pass)))
}

fn checks(options: &Options) -> Result<Vec<Check<'_>>> {
    let mut checks = llama_checks(options);
    for hash in hashcat::HASHES {
        checks.push(check("hashcat", hash.name, move || hash.recovers(options)));
    }
    checks.push(check("gromacs", "mdrun", move || gromacs::matches_its_cpu(options)));
    for script in python::scripts()?.into_iter().filter(|it| it.suits(options.device)) {
        let name = format!("{}/{}", script.stack, script.name);
        checks.push((name, Box::new(move || script.run(options))));
    }
    Ok(checks)
}

fn llama_checks(options: &Options) -> Vec<Check<'_>> {
    const MODELS: [&str; 3] = ["Q8_0", "Q4_K_M", "f16"];
    let first = Llama::new(options, "cuda12", "llama", MODELS[0]);
    let plain =
        Llama { build: "plain", flags: &["-fa", "off", "-ub", "1", "--no-warmup"], ..first };
    // A simulated device is too slow for the long checks.
    if options.device.is_simulated() {
        let counts = |it: Llama<'_>| match options.device.platform {
            Platform::IntelCpu => intel::counts_and_compiles(it),
            _ => it.counts(SHORT_COUNT),
        };
        return [plain, first].map(|it| check(&it.name(), "counts", move || counts(it))).into();
    }
    let mut runs = vec![plain];
    for (build, package) in [("cuda12", "llama"), ("cuda13", "llama-13")] {
        runs.extend(MODELS.map(|model| Llama::new(options, build, package, model)));
    }
    let mut checks = Vec::new();
    for it in runs {
        checks.push(check(&it.name(), "counts", move || it.counts(LONG_COUNT)));
        if it.build != plain.build {
            checks.push(check(&it.name(), "preloaded", move || it.counts_preloaded(LONG_COUNT)));
        }
        checks.push(check(&it.name(), "perplexity", move || it.perplexity()));
    }
    checks.push(check(&first.name(), "server", move || server::answers(first, LONG_COUNT)));
    let library = || options.installed("llama").map(|prefix| prefix.join("lib/libggml-cuda.so"));
    let for_amd = move || amd::compiles(options, &library()?, &plain.kernels()?);
    checks.push(check(&plain.name(), "gfx1100", for_amd));
    checks.push(check("kernels", "parse", move || kernels::parse(&library()?)));
    for target in ["cpu", "gfx1100", "gfx942", "spirv"] {
        let compile = move || kernels::compile_sample(options, &library()?, target);
        checks.push(check("kernels", target, compile));
    }
    checks
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let mut checks = checks(&options)?;
    let matches = |name: &str, part: &str| name == part || (!options.exact && name.contains(part));
    for part in &options.checks {
        if !checks.iter().any(|(name, _)| matches(name, part)) {
            eprintln!("no check on {} has `{part}` in its name; see --list", options.device);
            return Ok(ExitCode::FAILURE);
        }
    }
    let wanted = |name: &str| options.checks.iter().any(|part| matches(name, part));
    checks.retain(|(name, _)| options.checks.is_empty() || wanted(name));
    let place = if options.device.platform == Platform::SimulatedAmd { "a simulated " } else { "" };
    println!("{} checks on {place}{}", checks.len(), options.device);
    let mut status = ExitCode::SUCCESS;
    for (name, run) in checks {
        let start = Instant::now();
        match (!options.list).then(run) {
            None => println!("{name}"),
            Some(Ok(outcome)) => {
                let (word, detail) = match outcome {
                    Outcome::Pass(detail) => ("ok", detail),
                    Outcome::ExpectedFailure(reason) => ("xfail", reason),
                    Outcome::UnexpectedPass(reason) => ("XPASS", reason),
                };
                println!("{word:7} {name}: {detail} ({:.1} s)", start.elapsed().as_secs_f64());
            }
            Some(Err(error)) => {
                println!("FAILED  {name}: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
