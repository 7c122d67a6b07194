//! `anywarp devices`.

use anyhow::Result;
use anywarp_runtime::{back_end, settings};
use std::io::{self, Write};

pub fn run() -> Result<()> {
    let (devices, capability) = (anywarp_runtime::list_devices()?, settings::capability()?);
    for (ordinal, device) in devices.iter().enumerate() {
        let (&back_end::BackEnd { name: kind, .. }, code) = back_end::of_target(&device.target);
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
