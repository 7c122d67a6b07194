//! Makes a trial of each run-test and each seed, on `ptxas`, the interpreter and every device.

use anyhow::{Context, Result, anyhow, bail, ensure};
use anywarp_harness::suite::{self, Arguments, Sample, Trial};
use anywarp_harness::{Device, Skipped, setting};
use anywarp_ptx_tests::case::{Case, Check};
use anywarp_ptx_tests::format::{RunTest, nvidia};
use anywarp_ptx_tests::job::{Job, Outcome};
use anywarp_ptx_tests::random::program::{self, Kind};
use anywarp_ptx_tests::random::{matrices, operands, sized, unrollable};
use anywarp_ptx_tests::runner::{assemble, device, interpreter};
use anywarp_ptx_tests::scalar::Type;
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

/// How many programs of matrix products there are for each seed.
const MATRIX_PROGRAMS: u64 = 15;

/// And how many that the CPU device unrolls.
const UNROLLABLE_PROGRAMS: u64 = 12;

/// And how many that it compiles for their sizes.
const SIZED_PROGRAMS: u64 = 12;

/// The tables on which every run compares the CPU's two forms.
const IN_BOTH_TIERS: [&str; 3] =
    ["random/float/approximate/0", "random/float/nans/0", "random/convert/float/0"];

/// One file of most families, and a random program of each kind.
const QUICK: Sample = Sample {
    names: &[
        "control/branches",
        "control/calls",
        "convert/to_integer",
        "float/flush",
        "host/printf",
        "integer/carry",
        "matrix/float",
        "memory/atomic",
        "memory/spaces",
        "sync/barrier",
        "sync/spin",
        "warp/shuffle",
        "random/program/0",
        "random/pointers/0",
    ],
    simulated_groups: &[],
};

/// Where a case comes from.
#[derive(Clone)]
enum Source {
    File(String),
    /// The file's tables, with operands from this seed.
    Operands(String, u64),
    Program(Kind, u64),
    Matrices(u64),
    Unrollable(u64),
    Accumulators(u64),
    Sized(u64),
}

impl Source {
    fn generate(&self) -> Result<Case> {
        match self {
            Self::File(text) => Ok(RunTest::parse(text)?.case),
            Self::Operands(text, seed) => operands::case(text, *seed),
            Self::Program(kind, seed) => Ok(program::case(*seed, *kind)),
            Self::Matrices(seed) => Ok(matrices::case(*seed, false)),
            Self::Accumulators(seed) => Ok(matrices::case(*seed, true)),
            Self::Unrollable(seed) => Ok(unrollable::case(*seed)),
            Self::Sized(seed) => Ok(sized::case(*seed)),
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
        let taken = sources.iter().filter(|(name, source)| runner.takes(name, source)).cloned();
        trials.extend(taken.map(|(name, source)| trial(runner, name, source)));
    }
    let arguments = Arguments::from_args();
    trials.push(QUICK.is_current(&trials));
    Ok(suite::run(&arguments, QUICK.select(trials, &arguments)).exit_code())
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
    let range = seeds.start * MATRIX_PROGRAMS..seeds.end * MATRIX_PROGRAMS;
    for seed in range {
        sources.push((format!("random/matrices/{seed}"), Source::Matrices(seed)));
        sources.push((format!("random/accumulators/{seed}"), Source::Accumulators(seed)));
    }
    let range = seeds.start * UNROLLABLE_PROGRAMS..seeds.end * UNROLLABLE_PROGRAMS;
    sources.extend(range.map(|it| (format!("random/unrollable/{it}"), Source::Unrollable(it))));
    let range = seeds.start * SIZED_PROGRAMS..seeds.end * SIZED_PROGRAMS;
    sources.extend(range.map(|it| (format!("random/sized/{it}"), Source::Sized(it))));
    Ok(sources)
}

/// What a case is put to.
#[derive(Clone, Copy, PartialEq)]
enum Runner {
    Ptxas,
    Interpreter,
    Device(Device),
    /// Intel's CPU runtime, with a model of the matrix unit that has so many columns.
    Dpas(u32),
    /// The CPU's quick form, with each instruction set in turn.
    Quick,
    /// The same beside the optimised form, whose every bit it must give.
    Tiers,
}

impl Runner {
    fn all() -> impl Iterator<Item = Self> {
        let has_model = Device::gpus().any(|gpu| gpu == Device::INTEL_CPU);
        let models = [8, 16].map(Self::Dpas).into_iter().filter(move |_| has_model);
        let host = Some(Device::primary()).filter(|&it| it == Device::CPU);
        let devices = optimising_devices().chain(host).map(Self::Device).chain(models);
        let forms = [Self::Quick, Self::Tiers].into_iter();
        let devices = devices.chain(forms.filter(|_| Device::primary() == Device::CPU));
        [Self::Ptxas, Self::Interpreter].into_iter().chain(devices)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Ptxas => "ptxas",
            Self::Interpreter => "interpreter",
            Self::Device(device) => device.name,
            Self::Dpas(8) => "dpas8",
            Self::Dpas(_) => "dpas16",
            Self::Quick => "cpu-quick",
            Self::Tiers => "cpu-tiers",
        }
    }

    /// The interpreter is the judge of seeded cases, and `ptxas` sees each table with its file.
    fn takes(self, name: &str, source: &Source) -> bool {
        let is_long_run = env::var_os("ANYWARP_TEST_SEEDS").is_some();
        match (self, source) {
            (Self::Quick, Source::Program(_, seed) | Source::Matrices(seed)) => {
                is_long_run || seed.is_multiple_of(7)
            }
            (Self::Quick, Source::File(_)) => true,
            (Self::Tiers, Source::Operands(..)) => is_long_run || IN_BOTH_TIERS.contains(&name),
            (Self::Tiers, Source::Matrices(seed)) => is_long_run || *seed == 0,
            (Self::Quick | Self::Tiers, _) => false,
            (Self::Dpas(_), Source::File(text)) => {
                let takes = |line: &str| {
                    [".f16.f16.", ".bf16.", ".s8.", ".u8."].iter().any(|it| line.contains(it))
                };
                let is_product =
                    |line: &&str| line.contains("mma.sync") && !line.contains(".m8n8k4.");
                text.lines().filter(is_product).any(takes)
            }
            (Self::Dpas(columns), Source::Matrices(seed)) => {
                is_long_run || seed % 8 == u64::from(columns / 8)
            }
            (Self::Dpas(_), _) => false,
            // The named instruction sets lack the extensions that products use.
            (Self::Device(Device::CPU), Source::File(text)) => text.contains("mma.sync"),
            (Self::Device(Device::CPU), _) => matches!(source, Source::Accumulators(_)),
            (Self::Device(device), Source::Accumulators(seed)) => {
                device.name == "cpu-avx2" && seed.is_multiple_of(3)
            }
            // CUDA 12.9's knows no later version than 8.8.
            (Self::Ptxas, Source::File(text)) => !text.contains("\n.version 9."),
            (_, Source::Program(Kind::Sliceable, _) | Source::Unrollable(_) | Source::Sized(_)) => {
                matches!(self, Self::Device(device) if !device.is_gpu())
            }
            // A simulated GPU is slow, so the default run gives GPUs every third program.
            (Self::Device(device), Source::Program(_, seed)) if device.is_gpu() => {
                is_long_run || seed.is_multiple_of(3)
            }
            // These aim at AMD's matrix units, so other devices get one of each five.
            (Self::Device(device), Source::Matrices(seed)) if !device.name.starts_with("gfx") => {
                seed.is_multiple_of(5)
            }
            (Self::Device(_), _) | (_, Source::File(_)) => true,
            (Self::Ptxas, Source::Program(..) | Source::Matrices(_)) => true,
            _ => false,
        }
    }

    fn check(self, source: &Source, case: &mut Case) -> Result<()> {
        match self {
            Self::Ptxas => {
                let toolkit = setting("ANYWARP_TEST_CUDA12")?;
                if let Source::File(text) = source {
                    assemble(&toolkit, text)?;
                }
                assemble(&toolkit, &case.job.ptx)
            }
            Self::Interpreter => case.verify(&interpreter::run(&case.job)?),
            Self::Device(device)
                if let Source::Unrollable(seed) = source
                    && device != Device::SYSTEM =>
            {
                judge(source, case, |job| device::run(device, job))?;
                judge(source, case, |job| device::run_unrolled(device, seed % 2 == 1, job))
            }
            Self::Device(device)
                if matches!(source, Source::Sized(_)) && device != Device::SYSTEM =>
            {
                judge(source, case, |job| device::run_sized(device, job))
            }
            Self::Device(device) => judge(source, case, |job| device::run(device, job)),
            Self::Dpas(columns) => {
                let is_random = !matches!(source, Source::File(_));
                judge(source, case, |job| device::run_on_dpas(columns, is_random, job))
            }
            Self::Quick => {
                judge(source, case, |job| device::run_in_tier(some_cpu(job), "quick", job))
            }
            Self::Tiers => compare_tiers(case),
        }
    }
}

/// The quick form has runners of its own here.
fn optimising_devices() -> impl Iterator<Item = Device> {
    Device::each_target()
        .filter(|it| !matches!(it.platform, anywarp_harness::Platform::CpuQuick(_)))
}

/// One of this machine's instruction sets, and always the same for a job.
fn some_cpu(job: &Job) -> Device {
    let cpus = optimising_devices().filter(|it| !it.is_gpu() && it.suits_this_cpu());
    let cpus = Vec::from_iter(cpus);
    cpus[job.ptx.len() % cpus.len()]
}

/// Where two NaNs of f64 meet, the payload may be either's.
fn differ(check: &Check, x: &[u8], y: &[u8]) -> bool {
    let is_quiet_nan = |word: &[u8]| matches!(word, [_, _, _, _, _, _, 0xf8..=0xff, 0x7f]);
    let is_f64 = matches!(check, Check::Holds(it) if matches!(it.ty, Type::Float { bits: 64, .. }));
    x != y && !(is_f64 && is_quiet_nan(x) && is_quiet_nan(y))
}

fn compare_tiers(Case { job, checks, .. }: &Case) -> Result<()> {
    let run = |tier| device::run_in_tier(some_cpu(job), tier, job).map(|it| it.results);
    for (step, pair) in run("quick")?.into_iter().zip(run("optimised")?).enumerate() {
        let (Ok(quick), Ok(optimised)) = pair else { bail!("step {step} failed: {pair:x?}") };
        let words = quick.chunks(8).zip(optimised.chunks(8)).enumerate();
        if let Some((index, (quick, optimised))) =
            { words }.find(|(_, (x, y))| differ(&checks[step], x, y))
        {
            bail!(
                "step {step}, byte {}: quick {quick:02x?}, optimised {optimised:02x?}",
                8 * index
            );
        }
    }
    Ok(())
}

fn judge(source: &Source, case: &mut Case, run: impl Fn(&Job) -> Result<Outcome>) -> Result<()> {
    if !matches!(source, Source::File(_)) {
        case.adopt(&interpreter::run(&case.job)?)?;
    }
    case.verify(&run(&case.job)?)
}

fn trial(runner: Runner, name: String, mut source: Source) -> Trial {
    suite::trial(format!("{}::{name}", runner.name()), move || {
        if runner == Runner::Device(Device::SYSTEM) {
            source = source.for_nvidia().map_err(|reason| anyhow!(Skipped(reason)))?;
        }
        let mut case = source.generate()?;
        let error = match runner.check(&source, &mut case) {
            Err(error) if !error.is::<Skipped>() => format!("{error:#}"),
            outcome => return outcome,
        };
        let file_name = format!("{}-{}.ptx", runner.name(), name.replace('/', "-"));
        let saved = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file_name);
        fs::write(&saved, &case.job.ptx)?;
        bail!("{}\nThe PTX is in {}", error.trim_end(), saved.display())
    })
}
