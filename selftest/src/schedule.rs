//! Shares the checks among workers, one part after another, and sums up their outcomes.

use crate::check::{self, Check, Outcome, PARTS};
use crate::report::{Failure, Findings, LISTED_FAILURES, Part};
use crate::worker::{Hang, Setup, Worker};
use anyhow::{Result, ensure};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{process::Command, thread, time::Instant};

/// After so many the device is taken to be lost.
const MOST_HANGS: u32 = 3;

pub struct Plan<'a> {
    pub setup: Setup,
    /// Makes a command that calls [`crate::serve`], with the portable kernels if it is told to.
    pub command: &'a (dyn Fn(bool) -> Command + Sync),
    /// How many workers share the instructions, which spend their time in the compiler.
    pub jobs: usize,
}

pub trait Progress: Sync {
    fn begin(&self, part: &str, checks: usize);
    fn advance(&self);
    /// `log` is for the user's eyes only, as it may hold paths.
    fn fail(&self, failure: &Failure, log: &[String]);
    fn end(&self, part: &Part);
}

struct Run<'a> {
    plan: &'a Plan<'a>,
    progress: &'a dyn Progress,
    checks: Vec<Check>,
    hangs: AtomicU32,
    findings: Mutex<Findings>,
}

impl Plan<'_> {
    pub fn run(&self, progress: &dyn Progress) -> Result<Findings> {
        let checks = check::chosen(&self.setup.prefixes);
        for prefix in &self.setup.prefixes {
            let is_used = checks.iter().any(|check| check.name.starts_with(prefix));
            ensure!(
                is_used,
                "no check's name starts with `{prefix}`; the parts are {}",
                PARTS.join(", ")
            );
        }
        let (hangs, findings) = Default::default();
        let run = Run { plan: self, progress, checks, hangs, findings };
        PARTS.into_iter().try_for_each(|part| run.part(part))?;
        Ok(run.findings.into_inner()?)
    }
}

impl Run<'_> {
    fn part(&self, name: &str) -> Result<()> {
        let own = || (0..).zip(&self.checks).filter(|(_, check)| check.part() == name);
        if own().next().is_none() {
            return Ok(());
        }
        self.progress.begin(name, own().count());
        let (start, part) =
            (Instant::now(), Mutex::new(Part { name: name.into(), ..Part::default() }));
        for is_portable in [false, true] {
            let queue = Mutex::new(own().filter(|(_, check)| check.is_portable == is_portable));
            let next = || queue.lock().unwrap().next();
            let jobs = if name == PARTS[0] { self.plan.jobs } else { 1 };
            thread::scope(|scope| {
                let work = || self.work(std::iter::from_fn(next), &part);
                let workers = Vec::from_iter((0..jobs).map(|_| scope.spawn(work)));
                workers.into_iter().try_for_each(|worker| worker.join().unwrap())
            })?;
        }
        let part = Part { seconds: start.elapsed().as_secs(), ..part.into_inner()? };
        self.progress.end(&part);
        self.findings.lock().unwrap().parts.push(part);
        Ok(())
    }

    fn work<'a>(
        &self,
        checks: impl Iterator<Item = (usize, &'a Check)>,
        part: &Mutex<Part>,
    ) -> Result<()> {
        let mut kept = None;
        for (index, check) in checks {
            if self.hangs.load(Relaxed) >= MOST_HANGS {
                let outcome = Outcome::Failed(format!("it was not tried after {MOST_HANGS} hangs"));
                self.record(part, check, outcome, None);
                continue;
            }
            let start = || Worker::start((self.plan.command)(check.is_portable), &self.plan.setup);
            let mut worker = kept.take().map_or_else(start, Ok)?;
            let (outcome, is_usable) = match worker.ask(index) {
                Ok(answer) => (answer.outcome, answer.is_usable),
                Err(error) => {
                    self.hangs.fetch_add(error.is::<Hang>().into(), Relaxed);
                    (Outcome::Failed(error.to_string()), false)
                }
            };
            self.record(part, check, outcome, Some(&worker));
            kept = is_usable.then_some(worker);
        }
        Ok(())
    }

    fn record(&self, part: &Mutex<Part>, check: &Check, outcome: Outcome, worker: Option<&Worker>) {
        let (mut part, mut findings) = (part.lock().unwrap(), self.findings.lock().unwrap());
        self.progress.advance();
        part.passed += u32::from(!matches!(outcome, Outcome::Skipped(_) | Outcome::Failed(_)));
        match outcome {
            Outcome::Passed => {}
            Outcome::Provided { library, provider } => {
                _ = findings.providers.insert(library, provider)
            }
            Outcome::Timed(timing) => findings.timings.push(timing),
            Outcome::Skipped(reason) => *part.skipped.entry(reason).or_default() += 1,
            Outcome::Failed(detail) => {
                part.failed += 1;
                if part.failures.len() < LISTED_FAILURES {
                    let failure = Failure { check: check.name.clone(), detail };
                    self.progress.fail(&failure, &worker.map(Worker::logged).unwrap_or_default());
                    part.failures.push(failure);
                }
            }
        }
    }
}
