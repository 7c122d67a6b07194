//! A job together with what it must give.

use crate::job::{Argument, Buffer, FailureKind, Job, Launch, Outcome, Step, StepResult};
use crate::scalar::{Bound, Type};
use anyhow::{Result, bail, ensure};

/// How many wrong elements of one buffer are shown.
const SHOWN: usize = 4;

#[derive(Default)]
pub struct Case {
    pub job: Job,
    /// One for each step.
    pub checks: Vec<Check>,
    pub printed: Vec<String>,
    pub printed_in_any_order: bool,
}

pub enum Check {
    Succeeds,
    /// The error, or the driver's log, must contain the text.
    Fails(FailureKind, String),
    Holds(Contents),
}

pub struct Contents {
    pub label: String,
    pub ty: Type,
    pub bound: Bound,
    /// `None` where anything will do.
    pub expected: Vec<Option<u64>>,
    /// Says where an element came from.
    pub describe: Box<dyn Fn(usize) -> String>,
}

impl Case {
    pub fn new(ptx: &str) -> Self {
        Self { job: Job { ptx: ptx.to_owned(), ..Job::default() }, ..Self::default() }
    }

    /// Returns the buffer's index.
    pub fn add_buffer(&mut self, buffer: Buffer) -> usize {
        self.job.buffers.push(buffer);
        self.job.buffers.len() - 1
    }

    pub fn launch(&mut self, launch: Launch) {
        self.job.steps.push(Step::Launch(launch));
        self.checks.push(Check::Succeeds);
    }

    /// Launches a kernel whose arguments are all buffers.
    pub fn launch_on(&mut self, kernel: &str, grid: [u32; 3], block: [u32; 3], buffers: &[usize]) {
        let arguments = buffers.iter().copied().map(Argument::Buffer).collect();
        self.launch(Launch {
            kernel: kernel.into(),
            grid,
            block,
            dynamic_shared_bytes: 0,
            arguments,
        });
    }

    pub fn expect(&mut self, buffer: usize, contents: Contents) {
        self.job.steps.push(Step::Read(buffer));
        self.checks.push(Check::Holds(contents));
    }

    /// Makes what `reference` read the expected values.
    pub fn adopt(&mut self, reference: &Outcome) -> Result<()> {
        for (check, result) in self.checks.iter_mut().zip(&reference.results) {
            match (check, result) {
                (_, Err(failure)) => bail!("the reference failed: {}", failure.message),
                (Check::Holds(contents), Ok(bytes)) => {
                    contents.expected = contents.ty.decode(bytes).into_iter().map(Some).collect();
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn verify(&self, outcome: &Outcome) -> Result<()> {
        ensure!(outcome.results.len() == self.checks.len(), "not every step ran");
        let mut complaints = Vec::new();
        let mut launch_failed = false;
        for (check, result) in self.checks.iter().zip(&outcome.results) {
            let found = check.complaints(result, &outcome.log);
            match check {
                // They would only repeat the launch's complaint.
                Check::Holds(_) if launch_failed => continue,
                Check::Holds(_) => {}
                _ => launch_failed = !found.is_empty(),
            }
            complaints.extend(found);
        }
        let mut printed: Vec<&str> = outcome.printed.lines().collect();
        let mut expected: Vec<&str> = self.printed.iter().map(String::as_str).collect();
        if self.printed_in_any_order {
            printed.sort_unstable();
            expected.sort_unstable();
        }
        let differs = |&line: &usize| printed.get(line) != expected.get(line);
        for line in (0..printed.len().max(expected.len())).filter(differs).take(SHOWN) {
            let (got, wanted) = (printed.get(line), expected.get(line));
            complaints.push(format!("printed {got:?}, expected {wanted:?}"));
        }
        ensure!(complaints.is_empty(), "{}\n{}", complaints.join("\n"), outcome.log);
        Ok(())
    }
}

impl Check {
    fn complaints(&self, result: &StepResult, log: &str) -> Vec<String> {
        match (self, result) {
            (Self::Succeeds, Ok(_)) => vec![],
            (Self::Holds(contents), Ok(bytes)) => contents.complaints(bytes),
            (Self::Fails(kind, text), Err(failure))
                if failure.kind == *kind
                    && (failure.message.contains(text) || log.contains(text)) =>
            {
                vec![]
            }
            (Self::Fails(kind, text), _) => {
                vec![format!("expected {kind:?} {text}, got {result:?}")]
            }
            (_, Err(failure)) => vec![failure.message.clone()],
        }
    }
}

impl Contents {
    pub fn new(label: String, ty: Type, expected: Vec<Option<u64>>) -> Self {
        let describe = Box::new(|index| format!("element {index}"));
        Self { label, ty, bound: Bound::default(), expected, describe }
    }

    fn complaints(&self, bytes: &[u8]) -> Vec<String> {
        let Self { label, ty, bound, expected, describe } = self;
        let actual = ty.decode(bytes);
        if actual.len() != expected.len() {
            return vec![format!("{label}: {} values, expected {}", actual.len(), expected.len())];
        }
        let mut wrong = (0..actual.len()).filter_map(|n| {
            let wanted = expected[n].filter(|&wanted| !ty.agrees(wanted, actual[n], *bound))?;
            let (got, wanted) = (ty.show(actual[n]), ty.show(wanted));
            Some(format!("{label}: {}: got {got}, expected {wanted}", describe(n)))
        });
        let mut shown: Vec<_> = wrong.by_ref().take(SHOWN).collect();
        let more = wrong.count();
        shown.extend((more > 0).then(|| format!("{label}: and {more} more")));
        shown
    }
}
