//! What spares a program the wait for the compiler: quick forms, general forms, and launches whose
//! code is late. Every other test has a fixed tier, which rules out all three.

use crate::build::{CUDA_12, Recipe};
use crate::cache::Installation;
use crate::programs::{kernels, passes, trials_of};
use crate::{run, trial};
use anyhow::{Result, bail, ensure};
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;
use std::process::Command;

fn recipe() -> Recipe {
    kernels(CUDA_12, "tiers.cu")
}

pub fn trials() -> Vec<Trial> {
    let mut trials = trials_of("tiers", &recipe(), |recipe, case| {
        passes(run::launched(&run::dist()?, &recipe.build()?).env("ANYWARP_TIER", ""), case)
    });
    for device in Device::each() {
        // Intel's driver compiles each kernel again, so its launches always wait, as the CPU's do.
        let is_late = !device.is_intel() && Device::gpus().next() == Some(device);
        for program in ["general"].into_iter().chain(is_late.then_some("late")) {
            let (group, recipe) =
                (run::prefix(device) + program, kernels(CUDA_12, &format!("{program}.cu")));
            trials.extend(trials_of(&group, &recipe, move |recipe, case| {
                passes(run::command_on(device, &recipe.build()?)?.env("ANYWARP_TIER", ""), case)
            }));
        }
    }
    trials.push(trial("tiers::a_short_program_ends_up_optimised", short_program));
    trials.push(trial("tiers::a_failure_in_the_background_is_harmless", no_compiler));
    trials
}

fn tiered(anywarp: &Installation) -> Result<Command> {
    let mut command = anywarp.command(&recipe().build()?)?;
    command.env("ANYWARP_TIER", "");
    Ok(command)
}

fn short_program() -> Result<()> {
    let anywarp = Installation::new()?;
    for run in 1..=8 {
        let mut command = tiered(&anywarp)?;
        let log = run::succeed(command.arg("one_brief_launch").env("ANYWARP_LOG", "info"))?.stderr;
        ensure!(run > 3 || log.contains(" quick "), "run {run} did not start quick:\n{log}");
        if log.contains("x1 cached ") {
            return Ok(());
        }
    }
    bail!("it is still quick")
}

fn no_compiler() -> Result<()> {
    let anywarp = Installation::new()?;
    passes(&mut tiered(&anywarp)?, "one_brief_launch")?;
    anywarp.disable_compiler()?;
    let case = "a_graph_goes_on_when_its_kernel_is_optimised_or_cannot_be";
    passes(tiered(&anywarp)?.env("HAS_NO_COMPILER", "1"), case)
}
