//! Programs that rely on what NVIDIA's GPUs do, on every device and instruction set.

use crate::build::{CUDA_12, CUDA_13, Recipe};
use crate::programs::{kernels, passes, trials_of};
use crate::run;
use anywarp_harness::suite::Trial;
use anywarp_harness::{Device, Platform};

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for device in Device::each_target() {
        let mut programs = vec![
            ("idioms", kernels(CUDA_13, "idioms.cu").link(&["-lcuda"])),
            ("waiting", kernels(CUDA_12, "waiting.cu")),
        ];
        // What is left to the device's threads does not depend on the instruction set.
        if device.platform == Platform::CpuIsa("sse2") {
            programs.push(("scheduling", kernels(CUDA_12, "scheduling.cu").link(&["-ldl"])));
        }
        for (group, recipe) in programs {
            let run = move |recipe: &Recipe, case: &str| {
                passes(&mut run::command_on(device, &recipe.build()?)?, case)
            };
            trials.extend(trials_of(&format!("{device}::{group}"), &recipe, run));
        }
    }
    trials
}
