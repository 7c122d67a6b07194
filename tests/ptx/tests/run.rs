//! Makes a trial of each run-test and each seed, on `ptxas`, the interpreter and every device.

use anyhow::{Context, Result, bail, ensure};
use anywarp_ptx_tests::case::Case;
use anywarp_ptx_tests::format::{RunTest, nvidia};
use anywarp_ptx_tests::random::operands;
use anywarp_ptx_tests::random::program::{self, Kind};
use anywarp_ptx_tests::runner::device::{self, Device};
use anywarp_ptx_tests::runner::{assemble, interpreter};
use libtest_mimic::{Arguments, Completion, Trial};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

const DEFAULT_SEEDS: Range<u64> = 0..1;

/// Programs that every run includes. LLVM's grouping of loads for gfx942 spoils this one.
const KEPT: [(&str, u64); 1] = [("pointers", 60)];

/// Each kind of random program, its name, and how many there are for each seed.
const PROGRAMS: [(Kind, &str, u64); 3] = [
    (Kind::Plain, "program", 60),
    (Kind::Sliceable, "sliceable", 30),
    (Kind::Pointers, "pointers", 36),
];

/// Where a case comes from.
#[derive(Clone)]
enum Source {
    File(String),
    /// The file's tables, with operands from this seed.
    Operands(String, u64),
    Program(Kind, u64),
}

impl Source {
    fn generate(&self) -> Result<Case> {
        match self {
            Self::File(text) => Ok(RunTest::parse(text)?.case),
            Self::Operands(text, seed) => operands::case(text, *seed),
            Self::Program(kind, seed) => Ok(program::case(*seed, *kind)),
        }
    }

    /// What NVIDIA's driver gets of it, or why it gets nothing.
    fn for_nvidia(&self) -> Result<Self, String> {
        Ok(match self {
            Self::File(text) => Self::File(nvidia::adapt(text)?),
            Self::Operands(text, seed) => Self::Operands(nvidia::adapt(text)?, *seed),
            program => program.clone(),
        })
    }
}

fn main() -> Result<ExitCode> {
    if let [_, flag, library, folder] = &env::args().collect::<Vec<_>>()[..]
        && flag == device::SERVE_FLAG
    {
        return device::serve(library.as_ref(), folder.as_ref()).map(|()| ExitCode::SUCCESS);
    }
    let (sources, mut trials) = (sources()?, Vec::new());
    for runner in Runner::all() {
        let taken = sources.iter().filter(|(_, source)| runner.takes(source)).cloned();
        trials.extend(taken.map(|(name, source)| trial(runner.clone(), name, source)));
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn seeds() -> Result<Range<u64>> {
    let Ok(text) = env::var("ANYWARP_TEST_SEEDS") else { return Ok(DEFAULT_SEEDS) };
    let (start, end) = text.split_once("..").context("ANYWARP_TEST_SEEDS is not like 0..20")?;
    Ok(start.parse()?..end.parse()?)
}

fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn sources() -> Result<Vec<(String, Source)>> {
    let (root, seeds) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("cases"), seeds()?);
    let mut sources = Vec::new();
    for family in sorted_entries(&root)? {
        for path in sorted_entries(&family)? {
            let name = path.strip_prefix(&root)?.with_extension("").display().to_string();
            let text = fs::read_to_string(&path)?;
            sources.push((name.clone(), Source::File(text.clone())));
            if RunTest::parse(&text).is_ok_and(|test| !test.tables.is_empty()) {
                sources.extend(seeds.clone().map(|seed| {
                    (format!("random/{name}/{seed}"), Source::Operands(text.clone(), seed))
                }));
            }
        }
    }
    ensure!(!sources.is_empty(), "no run-tests in {}", root.display());
    for (kind, name, count) in PROGRAMS {
        let source = |seed| (format!("random/{name}/{seed}"), Source::Program(kind, seed));
        let range = seeds.start * count..seeds.end * count;
        let kept = KEPT.iter().filter(|(of, seed)| *of == name && !range.contains(seed));
        sources.extend(range.clone().chain(kept.map(|(_, seed)| *seed)).map(source));
    }
    Ok(sources)
}

/// What a case is put to.
#[derive(Clone)]
enum Runner {
    Ptxas { toolkit: Option<PathBuf> },
    Interpreter,
    Device { device: Device, library: Option<PathBuf> },
}

impl Runner {
    fn all() -> Vec<Self> {
        let toolkit = env::var_os("ANYWARP_TEST_CUDA12").map(PathBuf::from);
        let (devices, library) = device::selected();
        let devices =
            devices.into_iter().map(|device| Self::Device { device, library: library.clone() });
        [Self::Ptxas { toolkit }, Self::Interpreter].into_iter().chain(devices).collect()
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Ptxas { .. } => "ptxas",
            Self::Interpreter => "interpreter",
            Self::Device { device, .. } => device.name,
        }
    }

    fn reason_to_skip(&self) -> Option<&'static str> {
        match self {
            Self::Ptxas { toolkit: None } => Some("ANYWARP_TEST_CUDA12 is not set"),
            Self::Device { library: None, .. } => Some("ANYWARP_TEST_DIST is not set"),
            Self::Device { device, .. } if !(device.is_present)() => Some("this machine lacks it"),
            Self::Device { device, library: Some(library) } => device.command(library).err(),
            _ => None,
        }
    }

    /// The interpreter is the judge of seeded cases, and `ptxas` sees each table with its file.
    fn takes(&self, source: &Source) -> bool {
        if let (Self::Ptxas { .. }, Source::File(text)) = (self, source) {
            // CUDA 12.9's knows no later version than 8.8.
            return !text.contains("\n.version 9.");
        }
        if let Source::Program(Kind::Sliceable, _) = source {
            return matches!(self, Self::Device { device, .. } if device.gpu.is_none());
        }
        if let (Self::Device { device, .. }, Source::Program(_, seed)) = (self, source) {
            // A stand-in for a GPU is slow, so the default run gives it every third program.
            let is_search = env::var_os("ANYWARP_TEST_SEEDS").is_some();
            return device.gpu.is_none() || is_search || seed.is_multiple_of(3);
        }
        matches!(
            (self, source),
            (Self::Device { .. }, _)
                | (_, Source::File(_))
                | (Self::Ptxas { .. }, Source::Program(..))
        )
    }

    fn check(&self, name: &str, source: &Source, case: &mut Case) -> Result<()> {
        match self {
            Self::Ptxas { toolkit: Some(toolkit) } => match source {
                Source::File(text) if *text != case.job.ptx => {
                    assemble(toolkit, text).and_then(|()| assemble(toolkit, &case.job.ptx))
                }
                _ => assemble(toolkit, &case.job.ptx),
            },
            Self::Interpreter => case.verify(&interpreter::run(&case.job)?),
            Self::Device { device, library: Some(library) } => {
                if !matches!(source, Source::File(_)) {
                    case.adopt(&interpreter::run(&case.job)?)?;
                }
                let outcome = device.run(library, &case.job)?;
                match device.lacks.iter().find(|lack| lack.0 == name) {
                    Some((_, reason)) => case.verify_refusal(&outcome, reason),
                    None => case.verify(&outcome),
                }
            }
            _ => bail!("{}", self.reason_to_skip().unwrap_or_default()),
        }
    }
}

fn trial(runner: Runner, name: String, source: Source) -> Trial {
    Trial::ignorable_test(format!("{}::{name}", runner.name()), move || {
        let source = if runner.name() == "system" { source.for_nvidia() } else { Ok(source) };
        let source = match runner.reason_to_skip().map_or(source, |why| Err(why.into())) {
            Ok(source) => source,
            Err(reason) => return Ok(Completion::ignored_with(reason)),
        };
        let mut case = source.generate().map_err(|error| format!("{error:#}"))?;
        let Err(error) = runner.check(&name, &source, &mut case) else {
            return Ok(Completion::Completed);
        };
        let file_name = format!("{}-{}.ptx", runner.name(), name.replace('/', "-"));
        let saved = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file_name);
        fs::write(&saved, &case.job.ptx)?;
        Err(format!("{}\nThe PTX is in {}", format!("{error:#}").trim_end(), saved.display())
            .into())
    })
}
