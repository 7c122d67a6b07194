//! `anywarp precompile`. With the compiler disabled, a program runs only from what that cached.

use crate::build::{CUDA_12, Recipe};
use crate::cache::Installation;
use crate::{portability, programs, run, trial};
use anyhow::{Result, ensure};
use anywarp_harness::suite::Trial;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn trials() -> Vec<Trial> {
    vec![
        trial("precompile::recorded_kernels", recorded_kernels),
        trial("precompile::recorded_kernels_of_a_linked_program", || {
            recorded_case(&programs::linked(), "across_objects")
        }),
        trial("precompile::ptx_that_is_in_no_file", || {
            recorded_case(
                &programs::driver_api(CUDA_12, "lifetime.cpp"),
                "a_program_that_ignores_its_children",
            )
        }),
        trial("precompile::our_own_kernels", || {
            recorded_case(&programs::cublas(CUDA_12, "products.cpp"), "one_product")
        }),
        trial("precompile::moved_program", moved_program),
    ]
}

fn record_of(anywarp: &Installation) -> PathBuf {
    anywarp.0.path().join("used.jsonl")
}

/// The program under `anywarp run --record`, with a cache that is thrown away.
fn recording(anywarp: &Installation, program: &Path) -> Command {
    let mut command = Command::new(anywarp.0.path().join("dist/bin/anywarp"));
    command.args(["run", "--record"]).arg(record_of(anywarp)).arg("--").arg(program);
    command
}

fn precompile(anywarp: &Installation) -> Command {
    let mut command = Command::new(anywarp.0.path().join("dist/bin/anywarp"));
    command.args(["precompile", "--used"]).arg(record_of(anywarp));
    command.env("ANYWARP_CACHE_DIR", anywarp.0.path().join("cache"));
    command
}

fn recorded_kernels() -> Result<()> {
    let (anywarp, program) = (Installation::new()?, portability::recipe(CUDA_12).build()?);
    for _ in 0..2 {
        portability::check(&mut recording(&anywarp, &program))?;
    }
    for expected in ["2 compiled, 0 already in the cache\n", "0 compiled, 2 already in the cache\n"]
    {
        let summary = run::succeed_quietly(&mut precompile(&anywarp))?;
        ensure!(summary == expected, "it printed {summary}");
    }
    anywarp.disable_compiler()?;
    anywarp.run_portable()
}

fn recorded_case(recipe: &Recipe, case: &str) -> Result<()> {
    let (anywarp, program) = (Installation::new()?, recipe.build()?);
    programs::passes(recording(&anywarp, &program).env("ANYWARP_CPU_BLAS", "ptx"), case)?;
    let summary = run::succeed_quietly(&mut precompile(&anywarp))?;
    ensure!(!summary.starts_with("0 ") && !summary.contains("left out"), "it printed {summary}");
    anywarp.disable_compiler()?;
    // A run that may start quick takes the optimised code too.
    programs::passes(
        anywarp.command(&program)?.env("ANYWARP_CPU_BLAS", "ptx").env("ANYWARP_TIER", ""),
        case,
    )
}

fn moved_program() -> Result<()> {
    let (anywarp, program) = (Installation::new()?, portability::recipe(CUDA_12).build()?);
    let copy = anywarp.0.path().join(program.file_name().unwrap_or_default());
    fs::copy(&program, &copy)?;
    portability::check(&mut recording(&anywarp, &copy))?;
    fs::remove_file(&copy)?;
    let lost = run::output(&mut precompile(&anywarp))?;
    let names_it = lost.stderr.contains(&copy.display().to_string());
    ensure!(lost.code == Some(1) && names_it, "it printed {}{}", lost.stdout, lost.stderr);
    run::succeed_quietly(precompile(&anywarp).arg(&program))?;
    anywarp.disable_compiler()?;
    anywarp.run_portable()
}
