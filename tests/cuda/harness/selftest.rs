//! Runs `anywarp selftest`: each family of what an H100 has computed, and each other part.

use crate::{run, trial};
use anyhow::Result;
use anywarp_harness::suite::Trial;
use anywarp_harness::{Device, setting, store::Store};
use std::fs;

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../selftest/h100");

pub fn trials() -> Vec<Trial> {
    let files = fs::read_dir(RECORDING).expect("the recording is there");
    let names = files.flatten().filter_map(|file| file.file_name().into_string().ok());
    let mut families = Vec::from_iter(names.map(|name| name.replace(".jsonl.gz", "")));
    families.sort();
    let recorded = |device: Device| {
        families.clone().into_iter().map(move |family| {
            let checks = format!("instructions/{family}/");
            trial(format!("{device}::recorded::{family}"), move || selftest(device, &checks))
        })
    };
    let others = |device: Device| {
        ["ordering", "atomics", "libraries", "speed"].map(|part| {
            trial(format!("{device}::selftest::{part}"), move || selftest(device, part))
        })
    };
    Device::each_target().flat_map(recorded).chain(Device::each().flat_map(others)).collect()
}

fn selftest(device: Device, checks: &str) -> Result<()> {
    let mut command = device.command(setting("ANYWARP_TEST_DIST")?.join("bin/anywarp"))?;
    // With a cache of its own, ocloc is spared these thousands of kernels.
    let cache = Store::shared()?.kernel_cache()?;
    command.args(["selftest", checks, "--jobs=1", "--cache"]).arg(cache.path());
    // Under ROCm 7.2 the providers are the real rocBLAS and rocFFT, which read past their LDS.
    command.envs((checks == "libraries").then_some(("ANYWARP_GPUSIM_WHOLE_LDS", "1")));
    run::succeed(command.args(run::on_system_driver().then_some("--nvidia"))).map(drop)
}
