//! One snapshot for each pass: `NAME.ptx` is compiled, and `NAME.txt` has the IR before and after
//! the first run of that pass which changes it. `UPDATE_EXPECT=1` rewrites the `.txt` files.

use anyhow::{Context, Result, ensure};
use anywarp_contract::intel::Dpas;
use anywarp_contract::{CpuFeatures, DEFAULT_STACK_BYTES, Request, Target};
use anywarp_harness::suite::{self, Arguments};
use anywarp_translate::gpu::plan::{Barrier, Form, Limits, Plan};
use anywarp_translate::instrument::trace::{self, Step};
use anywarp_translate::passes::{self, Pass};
use std::path::Path;
use std::sync::mpsc;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots");
const HEADER: &str = ".version 8.3\n.target sm_86\n.address_size 64\n";
/// Names no parameter, and so only asks for the passes of a sized form.
const UNUSED_SIZE: (usize, u32) = (usize::MAX, 0);

fn main() {
    let trial =
        |&pass: &Pass| suite::trial(format!("snapshots::{}", pass.name()), move || check(pass));
    let mut trials = Vec::from_iter(Pass::ALL.iter().map(trial));
    trials.push(suite::trial("snapshots::each_file_has_a_pass", each_file_has_a_pass));
    // The compiler forks, which it may only do while no other thread is inside LLVM.
    suite::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit()
}

fn check(pass: Pass) -> Result<()> {
    let input = Path::new(FOLDER).join(pass.name()).with_extension("ptx");
    let text = std::fs::read_to_string(&input)
        .with_context(|| format!("every pass needs a snapshot: {}", input.display()))?;
    let (sender, steps) = mpsc::channel();
    trace::observe(move |step| _ = sender.send(step), || compile(&text))?;
    let Step { before, after, .. } =
        steps.iter().find(|step| step.pass == pass).context("the pass changes nothing here")?;
    expect_test::expect_file![input.with_extension("txt")]
        .assert_eq(&format!("// before\n{before}\n// after\n{after}"));
    Ok(())
}

/// Compiles the kernel `k` as the line `//: TARGET THREADS` says, and with `//: sized` in that form.
fn compile(text: &str) -> Result<()> {
    let settings = text.lines().find_map(|line| line.strip_prefix("//: ")?.split_once(' '));
    let (target, threads) = settings.context("no line gives the target and the threads")?;
    let block = [threads.parse()?, 1, 1];
    let program = anywarp_ptx::Module::parse(vec![HEADER.to_owned() + text])?.kernel("k")?.program;
    let target = match target {
        // A real GPU spills only in kernels that are too long for a snapshot.
        "spilling" => {
            let mut kernel = passes::prepare(&program, block, Default::default())?;
            let limits = Limits { barrier: Barrier::Threads, wave_lanes: 32, spill_threshold: 0 };
            Plan::make(&mut kernel, block[0], limits, |_| Form::LockStep);
            return Ok(());
        }
        "spirv" => Target::Spirv,
        name if let Some(it) = Dpas::ALL.into_iter().find(|it| it.target_name() == name) => {
            Target::Dpas(it)
        }
        name => CpuFeatures::from_name(name).map_or_else(|| Target::Amd(name.into()), Target::Cpu),
    };
    anywarp_translate::compile(&Request {
        target,
        program: program.to_bytes(),
        selectors: text.contains("\n//: sized\n").then_some(UNUSED_SIZE).into_iter().collect(),
        block,
        fit: Default::default(),
        tier: Default::default(),
        variant: Default::default(),
        stack_bytes: DEFAULT_STACK_BYTES,
    })?;
    Ok(())
}

fn each_file_has_a_pass() -> Result<()> {
    for entry in std::fs::read_dir(FOLDER)? {
        let path = entry?.path();
        let mut stems = Pass::ALL.iter().map(|pass| pass.name()).chain(["main"]);
        let is_known = stems.any(|stem| path.file_stem() == Some(stem.as_ref()));
        ensure!(is_known, "{} belongs to no pass", path.display());
    }
    Ok(())
}
