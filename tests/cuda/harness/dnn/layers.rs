//! Normalisation, pooling, soft-max, reductions and grid sampling.

use super::recipe;
use crate::programs::{passes, trials_on};
use crate::{run, trial};
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;

const PROGRAMS: [(&str, &str); 4] = [
    ("dnn::layers::batch_norm", "batch_norm.cpp"),
    ("dnn::layers::reductions", "reductions.cpp"),
    ("dnn::layers::sampling", "sampling.cpp"),
    ("dnn::layers::windows", "windows.cpp"),
];

/// The CPU's built-in engine takes most of these, so they also run on the kernels and on other vectors.
const OF_THE_ENGINE: [(&str, &str); 5] = [
    ("reductions", "softmax"),
    ("sampling", "types_and_layouts"),
    ("sampling", "points_on_the_edge_and_far_away"),
    ("windows", "pooling"),
    ("windows", "ties_infinities_and_nans"),
];
const SETTINGS: [(&str, &str); 3] =
    [("ANYWARP_CPU_DNN", "ptx"), ("ANYWARP_CPU_ISA", "sse2"), ("ANYWARP_CPU_ISA", "avx2")];

pub fn trials() -> Vec<Trial> {
    let mut all = Vec::new();
    for device in Device::each() {
        for (group, source) in PROGRAMS {
            let mut trials = trials_on(device, group, &recipe(source));
            trials.retain(|it| device == Device::primary() || it.name().ends_with("::one_of_each"));
            all.extend(trials);
        }
    }
    for (program, case) in OF_THE_ENGINE {
        all.extend(SETTINGS.map(|(variable, value)| {
            let recipe = recipe(&format!("{program}.cpp"));
            trial(format!("dnn::layers::{program}_{value}::{case}"), move || {
                passes(run::command_on(Device::CPU, &recipe.build()?)?.env(variable, value), case)
            })
        }));
    }
    all
}
