//! Replays each family of `tests/instructions`, the recording of what an H100 computes.

use crate::{run, trial};
use anyhow::Result;
use anywarp_harness::suite::Trial;
use anywarp_harness::{Device, store::Store};
use std::fs;
use std::path::Path;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../instructions");

pub fn trials() -> Vec<Trial> {
    let files = fs::read_dir(Path::new(FOLDER).join("h100")).expect("the recording is there");
    let names = files.flatten().filter_map(|file| file.file_name().into_string().ok());
    let mut families = Vec::from_iter(names.map(|name| name.replace(".jsonl.gz", "")));
    families.sort();
    let on = |device: Device| {
        families.clone().into_iter().map(move |family| {
            trial(format!("{device}::recorded::{family}"), move || replay(device, &family))
        })
    };
    Device::each_target().flat_map(on).collect()
}

fn replay(device: Device, family: &str) -> Result<()> {
    let mut command = run::command_on(device, Path::new("python3"))?;
    command.arg(Path::new(FOLDER).join("replay.py")).arg(family);
    command.args(run::on_system_driver().then_some("--all"));
    // With a cache of its own, ocloc is spared these thousands of kernels.
    let cache = Store::shared()?.kernel_cache()?;
    command.env("ANYWARP_CACHE_DIR", cache.path()).env("ANYWARP_CC", "9.0");
    run::succeed(command.env("PYTHONDONTWRITEBYTECODE", "1").env("ANYWARP_LOG", "off")).map(drop)
}
