//! What depends on the release of ROCm: a sample of the programs under 7.2, halting, and faults.

use crate::build::{CUDA_12, CUDA_13, Recipe};
use crate::programs::{driver_api, kernels, passes, trials_of};
use crate::{Skipped, run, trial};
use anyhow::{Result, ensure};
use anywarp_harness::rocm::{self, ROCM_6, ROCM_7};
use anywarp_harness::{Device, suite::Trial};
use std::process::Command;

/// ROCm 7.2's rocBLAS has kernels for these.
pub const MAIN_GPUS: [Device; 3] = [
    Device::simulated_amd("gfx1100"),
    Device::simulated_amd("gfx1201"),
    Device::simulated_amd("gfx942"),
];

/// Those of them that this run uses.
pub fn main_gpus() -> impl Iterator<Item = Device> {
    MAIN_GPUS.into_iter().filter(|&gpu| Device::gpus().any(|it| it == gpu))
}

/// The simulator's line for each kernel but ROCm's own, while `action` runs a command that may use one
/// of ROCm's libraries.
pub fn traced(
    command: &mut Command,
    action: impl FnOnce(&mut Command) -> Result<()>,
) -> Result<String> {
    let scratch = run::scratch_folder()?;
    let trace = scratch.path().join("trace");
    // Tensile's kernels clear their sums by reading past the LDS.
    action(command.env("ANYWARP_GPUSIM_WHOLE_LDS", "1").env("ANYWARP_GPUSIM_TRACE", &trace))?;
    let lines = std::fs::read_to_string(trace)?;
    Ok(lines.split_inclusive('\n').filter(|line| !line.starts_with("__")).collect())
}

/// Memory, copies, events, reports, scratch, graphs, halting and exit.
fn sample() -> [(Recipe, &'static [&'static str]); 7] {
    [
        (
            driver_api(CUDA_12, "memory.cpp"),
            &["registered_memory", "managed_memory", "linear_sets", "copies_in_two_dimensions"],
        ),
        (kernels(CUDA_12, "streams.cu"), &["events_order_streams", "elapsed_time"]),
        (kernels(CUDA_13, "diagnostics.cu"), &["failed_assertion"]),
        (
            limits(),
            &[
                "a_fault_ends_another_streams_waiting_kernel",
                "a_destructor_may_call_the_runtime_at_exit",
            ],
        ),
        (
            kernels(CUDA_12, "replays.cu"),
            &[
                "updates_take_effect_with_the_next_launch",
                "printed_text_keeps_its_order_and_a_trap_is_reported",
            ],
        ),
        (
            kernels(CUDA_13, "graph_flow.cu").link(&["-lcuda"]),
            &["exit_does_not_wait_for_a_loop", "branches_that_wait_for_each_other_all_run"],
        ),
        (kernels(CUDA_13, "language.cu"), &["recursion"]),
    ]
}

fn limits() -> Recipe {
    kernels(CUDA_12, "limits.cu")
}

pub fn trials() -> Vec<Trial> {
    let faults = kernels(CUDA_12, "gpu_faults.cu").link(&["-lcublas"]);
    if Device::gpus().any(|gpu| gpu == Device::AMD) {
        return trials_of("amd::gpu_faults", &faults, |program, case| {
            survives(run::command_on(Device::AMD, &program.build()?)?, case)
        });
    }
    if !Device::gpus().any(Device::is_simulated) {
        return Vec::new();
    }
    let mut trials = Vec::new();
    for (gpu, (program, cases)) in MAIN_GPUS.iter().flat_map(|&gpu| sample().map(|it| (gpu, it))) {
        trials.extend(cases.iter().map(|case| {
            let program = program.clone();
            trial(format!("{gpu}::rocm7::{case}"), move || {
                passes(&mut command(gpu, ROCM_7, &program)?, case)
            })
        }));
    }
    trials.push(trial("gfx942::rocm7::two_gpus", || {
        let (pair, program) = (Device::named("gfx1100,gfx942")?, kernels(CUDA_13, "two_gpus.cu"));
        passes(&mut command(pair, ROCM_7, &program)?, "a_peer_copy_is_ordered_with_both")
    }));
    let gpu = MAIN_GPUS[0];
    for (group, release) in [("rocm6", ROCM_6), ("rocm7", ROCM_7)] {
        trials.push(trial(format!("{gpu}::{group}::halts_with_one_hardware_queue"), move || {
            let mut command = command(gpu, release, &limits())?;
            passes(command.env("GPU_MAX_HW_QUEUES", "1"), "exit_does_not_wait_for_a_waiting_kernel")
        }));
        let group = format!("{gpu}::{group}::gpu_faults");
        trials.extend(trials_of(&group, &faults, move |program, case| {
            let aborts = (release, case) == (ROCM_6, "an_address_beyond_the_page_tables");
            ensure!(!aborts, Skipped("HIP 6 aborts at a queue's exception".into()));
            survives(command(gpu, release, program)?, case)
        }));
    }
    trials
}

/// A command for the program on a simulated GPU, under this release.
pub fn command(gpu: Device, release: &str, program: &Recipe) -> Result<Command> {
    rocm::folder(release)?;
    let mut command = run::command_on(gpu, &program.build()?)?;
    command.env(rocm::SETTING, release);
    Ok(command)
}

/// The simulator and HIP also say what has happened.
fn survives(mut command: Command, case: &str) -> Result<()> {
    let stdout = run::succeed(command.arg(case).env_remove("ANYWARP_AMD_BLAS"))?.stdout;
    ensure!(stdout.contains(&format!("passed: {case}")), "the program ended early:\n{stdout}");
    Ok(())
}
