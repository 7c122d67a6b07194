//! Runs the contenders' workers in turn, round by round, so that all meet the same machine.

use crate::{Options, report::Row, workloads::Workload};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::{
    env,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::Duration,
};

/// Lets the last contender's threads stop spinning.
const PAUSE: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Contender {
    Anywarp,
    AnywarpOneCore,
    /// Its Intel device, on Intel's CPU runtime.
    AnywarpOnIntel,
    Pocl,
    Intel,
}

impl Contender {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no value is skipped").get_name().to_owned()
    }
}

pub struct Timing {
    pub contender: Contender,
    pub seconds: f64,
    pub variant: String,
}

/// A row for each workload, and the number of runs that failed.
pub fn all(
    workloads: &[&'static Workload],
    contenders: &[Contender],
    options: &Options,
) -> (Vec<Row>, u32) {
    let (mut rows, mut failures) = (Vec::new(), 0);
    for &workload in workloads {
        let mut timings = Vec::new();
        let results = run(workload.name, contenders, options);
        for (contender, result) in contenders.iter().zip(results) {
            eprint!("{:<16} {:<17}", workload.name, contender.name());
            match result {
                Ok(timing) => {
                    eprintln!("{:8.3} ms  {}", 1e3 * timing.seconds, timing.variant);
                    timings.push(timing);
                }
                Err(error) => {
                    eprintln!("FAILED: {error:#}");
                    failures += 1;
                }
            }
        }
        rows.push(Row { workload, timings });
    }
    (rows, failures)
}

/// One result for each contender.
fn run(kernel: &str, contenders: &[Contender], options: &Options) -> Vec<Result<Timing>> {
    let mut workers: Vec<Result<Worker>> =
        contenders.iter().map(|&contender| Worker::start(kernel, contender, options)).collect();
    for _ in 0..options.rounds {
        workers = workers.into_iter().map(|worker| worker?.round()).collect();
    }
    workers.into_iter().map(|worker| worker?.finish()).collect()
}

pub fn use_opencl_in(prefix: &Path, command: &mut Command, options: &Options) {
    command.env("OPENCL_DYLIB_PATH", prefix.join("lib/libOpenCL.so.1"));
    command.env("OCL_ICD_VENDORS", prefix.join("etc/OpenCL/vendors"));
    command.env("POCL_CACHE_DIR", options.fatbin.with_file_name("pocl-cache"));
}

struct Worker {
    child: Child,
    answers: BufReader<ChildStdout>,
    best: Timing,
}

impl Worker {
    fn start(kernel: &str, contender: Contender, options: &Options) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--worker", &contender.name(), kernel]);
        command.arg("--dist").arg(&options.dist).arg("--fatbin").arg(&options.fatbin);
        let peer = match contender {
            Contender::Pocl => options.pocl.as_ref(),
            Contender::Intel | Contender::AnywarpOnIntel => options.intel.as_ref(),
            Contender::Anywarp | Contender::AnywarpOneCore => None,
        };
        if let Some(prefix) = peer {
            use_opencl_in(prefix, &mut command, options);
        }
        if contender == Contender::AnywarpOneCore {
            command.env("ANYWARP_CPU_THREADS", "1");
        }
        let device = if contender == Contender::AnywarpOnIntel { "intel" } else { "cpu" };
        command.env("ANYWARP_DEVICE", device).env("ANYWARP_INTEL_TYPE", "cpu");
        // Variants are chosen and timed in the forms that a long run ends up with.
        command.env("ANYWARP_TIER", "sized");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        let best = Timing { contender, seconds: f64::INFINITY, variant: String::new() };
        Self { child, answers, best }.listen()
    }

    fn round(mut self) -> Result<Self> {
        thread::sleep(PAUSE);
        writeln!(self.child.stdin.as_mut().expect("it is piped"))?;
        self.listen()
    }

    fn listen(mut self) -> Result<Self> {
        let mut line = String::new();
        ensure!(self.answers.read_line(&mut line)? > 0, "it stopped ({})", self.child.wait()?);
        let (seconds, variant) = line.trim().split_once(' ').context("its answer is garbled")?;
        (self.best.seconds, self.best.variant) = (seconds.parse()?, variant.to_owned());
        Ok(self)
    }

    /// Closing its input makes the worker check its result once more.
    fn finish(mut self) -> Result<Timing> {
        let status = self.child.wait()?;
        ensure!(status.success(), "its last check failed ({status})");
        Ok(self.best)
    }
}
