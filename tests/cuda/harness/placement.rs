//! What only the AMD device does: managed memory that moves, peer access, mappings, occupancy
//! from the compiled code, and what atomics and polling cost.

use crate::build::{CUDA_13, Recipe};
use crate::programs::{driver_api, kernels, passes, trials_of};
use crate::rocm::{MAIN_GPUS, command};
use crate::{run, trial};
use anyhow::Result;
use anywarp_harness::rocm::{self, ROCM_6, ROCM_7};
use anywarp_harness::{Device, Platform, suite::Trial};
use std::process::Command;

/// A name, the GPUs, and the numbers of those that reach the other. Only gfx1100 has a small BAR.
const PAIRS: [(&str, &str, &str); 3] = [
    ("both_ways", "gfx942,gfx1201", "01"),
    ("one_way", "gfx1100,gfx942", "0"),
    ("no_path", "gfx1100,gfx1100", ""),
];

/// The cases and the probe's groups that need virtual memory management.
const MAPPING: [&str; 6] = [
    "virtual_memory",
    "mappings_of_different_sizes",
    "products_span_adjacent_mappings",
    "graphs_share_memory_that_is_not_in_use",
    "without_a_context",
    "ipc_descriptors",
];

/// Gives a simulated GPU the release of ROCm that a test needs.
pub fn choose_release(command: &mut Command, device: Device, test: &str) -> Result<()> {
    if device.platform == Platform::SimulatedAmd && MAPPING.contains(&test) {
        rocm::folder(ROCM_7)?;
        command.env(rocm::SETTING, ROCM_7);
    }
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let occupancy = kernels(CUDA_13, "occupancy.cu");
    let peers = kernels(CUDA_13, "peers.cu").link(&["-lcuda"]);
    let mut trials = Vec::new();
    for gpu in Device::gpus().filter(|gpu| gpu.kind() == "amd") {
        let on_it = move |program: &Recipe, case: &str| {
            passes(&mut run::command_on(gpu, &program.build()?)?, case)
        };
        trials.extend(trials_of(&format!("{gpu}::occupancy"), &occupancy, on_it));
        if gpu == Device::AMD {
            trials.extend(trials_of("amd::peers", &peers, on_it));
        }
    }
    if !Device::gpus().any(Device::is_simulated) {
        return trials;
    }
    let contention = kernels(CUDA_13, "contention.cu").link(&["-lcuda"]);
    for gpu in MAIN_GPUS {
        trials.extend(trials_of(
            &format!("{gpu}::contention"),
            &contention,
            move |program, case| passes(&mut run::command_on(gpu, &program.build()?)?, case),
        ));
    }
    let managed = kernels(CUDA_13, "placement.cu").link(&["-lcublas", "-lcuda"]);
    for (gpu, group, release) in [(MAIN_GPUS[0], "rocm6", ROCM_6), (MAIN_GPUS[2], "rocm7", ROCM_7)]
    {
        let group = format!("{gpu}::{group}");
        trials.extend(trials_of(&format!("{group}::placement"), &managed, move |program, case| {
            placement(gpu, release, program, case)
        }));
        for (name, pair, paths) in PAIRS.into_iter().take(2) {
            trials.push(trial(format!("{group}::ipc::{name}"), move || {
                let program = driver_api(CUDA_13, "ipc.cpp");
                let mut command = command(Device::simulated_amd(pair), release, &program)?;
                passes(command.env("PEER_PATHS", paths), "another_gpu_opens_it_if_it_has_a_path")
            }));
        }
        for (name, pair, paths) in PAIRS {
            let group = format!("{group}::peers::{name}");
            trials.extend(trials_of(&group, &peers, move |program, case| {
                let mut command = command(Device::simulated_amd(pair), release, program)?;
                passes(command.env("PEER_PATHS", paths), case)
            }));
        }
    }
    trials.push(trial(format!("{}::rocm6::refuses_virtual_memory", MAIN_GPUS[0]), || {
        let program = driver_api(CUDA_13, "pools.cpp");
        passes(&mut command(MAIN_GPUS[0], ROCM_6, &program)?, "virtual_memory")
    }));
    trials
}

fn placement(gpu: Device, release: &str, program: &Recipe, case: &str) -> Result<()> {
    let has_two = case.starts_with("beside_an_idle_gpu");
    let machine = if has_two { Device::named(&format!("{gpu},gfx1201"))? } else { gpu };
    let mut command = command(machine, release, program)?;
    if case.starts_with("without_hmm") {
        command.env("ANYWARP_GPUSIM_NO_HMM", "1");
    }
    passes(&mut command, case)
}
