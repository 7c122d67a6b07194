//! `anywarp precompile`. With the compiler disabled, a program runs only from what that cached.

use crate::build::CUDA_12;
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
        trial("precompile::recorded_kernels_of_a_linked_program", linked_program),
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

fn linked_program() -> Result<()> {
    let (anywarp, program) = (Installation::new()?, programs::linked().build()?);
    programs::passes(&mut recording(&anywarp, &program), "across_objects")?;
    run::succeed_quietly(&mut precompile(&anywarp))?;
    anywarp.disable_compiler()?;
    programs::passes(&mut anywarp.command(&program)?, "across_objects")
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
