//! Replays each group of `tests/api`, the recording of what NVIDIA's libraries answer.

use crate::build::CUDA_13;
use crate::{host_only, run, trial};
use anyhow::Result;
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;
use std::collections::BTreeSet;
use std::path::Path;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../api");
const RECORDING: &str = include_str!("../../api/h100.tsv");

/// These have no rows to replay below the H100's compute capability.
const HOPPER_GROUPS: [&str; 2] = ["lt_fp8", "tensor_maps"];

pub fn trials() -> Vec<Trial> {
    let unmarked = RECORDING.lines().filter(|line| line.split('\t').count() == 2);
    let groups: BTreeSet<_> = unmarked.filter_map(|line| Some(line.split_once(':')?.0)).collect();
    let devices = Device::each();
    let on = |device: Device| {
        let prefix = run::prefix(device);
        let make =
            move |&group| trial(format!("{prefix}probe::{group}"), move || replay(device, group));
        groups.iter().filter(move |group| host_only::runs_on(device, "probe", group)).map(make)
    };
    devices.flat_map(on).collect()
}

fn replay(device: Device, group: &str) -> Result<()> {
    let mut command = run::command_on(device, Path::new("python3"))?;
    command.arg(Path::new(FOLDER).join("probe.py")).args(["replay", group]);
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    crate::placement::choose_release(&mut command, device, group)?;
    if run::on_system_driver() {
        command.env("LD_LIBRARY_PATH", CUDA_13.libraries()?);
    } else {
        command.args(["--device", device.name]);
    }
    if HOPPER_GROUPS.contains(&group) {
        command.env("ANYWARP_CC", "9.0");
    }
    run::succeed(&mut command)?;
    if host_only::lists("probe", group) { host_only::verify(&mut command) } else { Ok(()) }
}
