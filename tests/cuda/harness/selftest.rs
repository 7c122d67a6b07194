//! Runs `anywarp selftest`: each family of what an H100 has computed, and each other part.

use crate::{run, trial};
use anyhow::Result;
use anywarp_harness::suite::Trial;
use anywarp_harness::{Device, setting, store::Store};
use std::fs;

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../selftest/h100");

/// These families have hundreds of kernels, which share one source.
const TEXTURE_SAMPLE: &[&str] = &[
    "tex.1d.v4.f32.s32 linear s8x4",
    "tex.2d.v4.f32.f32 array f32x1 12x12 linear",
    "tex.2d.v4.f32.f32 array u8x4 7x5 linear border srgb",
    "tex.3d.v4.f32.f32 array f16x1 5x4x3 linear",
    "tex.acube.v4.f32.f32 array f32x1 4x4x12 linear clamp normalized seamless ordinary",
    "tex.level.2d.v4.f32.f32 mipmapped u8x4 16x12 linear",
    "tld4.g.2d.v4.s32",
];
const SURFACE_SAMPLE: &[&str] = &["suld.b.3d.v4.b8.zero", "sust.b.a2d.v2.b64.clamp", "sured.b.max"];
const SPARSE_SAMPLE: &[&str] = &[
    "mma.sp.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32, e, 0 exact",
    "mma.sp.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32, e, 0 exact",
    "mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32, e, 1 exact",
];
const CLUSTER_SAMPLE: &[&str] = &[
    "registers in 2x2x2",
    "generic mapa in 3x1x1",
    "split barrier in 2x1x1",
    "remote mbarrier.arrive in 2x2x2",
    "red.async in 2x1x1",
    "cp.async.bulk between blocks in 3x1x1",
    "misuse",
];

pub fn trials() -> Vec<Trial> {
    let files = fs::read_dir(RECORDING).expect("the recording is there");
    let names = files.flatten().filter_map(|file| file.file_name().into_string().ok());
    let mut families = Vec::from_iter(names.map(|name| name.replace(".jsonl.gz", "")));
    families.sort();
    let recorded = |device: Device| {
        families.clone().into_iter().map(move |family| {
            let checks = cases(device, &family);
            trial(format!("{device}::recorded::{family}"), move || selftest(device, &checks))
        })
    };
    let others = |device: Device| {
        ["ordering", "atomics", "libraries", "speed"].map(|part| {
            trial(format!("{device}::selftest::{part}"), move || selftest(device, &[part.into()]))
        })
    };
    Device::each_target().flat_map(recorded).chain(Device::each().flat_map(others)).collect()
}

/// The starts of the names of the cases to run.
fn cases(device: Device, family: &str) -> Vec<String> {
    let runs_all = device.to_string() == "cpu-avx2"
        || run::on_system_driver()
        || std::env::var_os("ANYWARP_TEST_LONG").is_some();
    let starts = match family {
        "texture" if !runs_all => TEXTURE_SAMPLE,
        "surface" if !runs_all => SURFACE_SAMPLE,
        "sparse" if !runs_all => SPARSE_SAMPLE,
        "cluster" if !runs_all => CLUSTER_SAMPLE,
        _ => &[""],
    };
    starts.iter().map(|start| format!("instructions/{family}/{start}")).collect()
}

fn selftest(device: Device, checks: &[String]) -> Result<()> {
    let mut command = device.command(setting("ANYWARP_TEST_DIST")?.join("bin/anywarp"))?;
    // With a cache of its own, ocloc is spared these thousands of kernels.
    let cache = Store::shared()?.kernel_cache()?;
    command.arg("selftest").args(checks).args(["--jobs=1", "--cache"]).arg(cache.path());
    // Under ROCm 7.2 the providers are the real rocBLAS and rocFFT, which read past their LDS.
    command.envs((checks == ["libraries"]).then_some(("ANYWARP_GPUSIM_WHOLE_LDS", "1")));
    run::succeed(command.args(run::on_system_driver().then_some("--nvidia"))).map(drop)
}
