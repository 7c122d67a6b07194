//! `anywarp devices`.

use anyhow::{Result, ensure};
use anywarp_contract::Target;
use anywarp_runtime::settings;
use std::io::{self, Write};

pub fn run() -> Result<()> {
    let (devices, capability) = (anywarp_runtime::list_devices()?, settings::capability()?);
    ensure!(!devices.is_empty(), "CUDA_VISIBLE_DEVICES hides every device");
    for (ordinal, device) in devices.iter().enumerate() {
        let (kind, code) = kind_and_code(&device.target);
        writeln!(
            io::stdout(),
            "{ordinal}: {} ({kind}, {code}), {} multiprocessors, {:.1} GiB, compute capability {}.{}",
            device.name,
            device.multiprocessors,
            device.memory_bytes as f64 / f64::from(1 << 30),
            capability / 10,
            capability % 10,
        )?;
    }
    Ok(())
}

pub fn kind_and_code(target: &Target) -> (&'static str, &str) {
    match target {
        Target::Cpu(level) => ("cpu", level.name()),
        Target::Amd(name) => ("amd", name),
        Target::Spirv => ("intel", "spirv"),
    }
}
