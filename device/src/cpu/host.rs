//! What Linux says about this machine.

use anywarp_contract::{CpuFeatures, CpuLevel};
use anywarp_interop::Processor;

/// The value after `name:` in a file of `/proc`.
fn field(path: &str, name: &str) -> Option<String> {
    use std::io::BufRead;
    let file = std::io::BufReader::new(std::fs::File::open(path).ok()?);
    file.lines().map_while(Result::ok).find_map(|line| {
        let (key, value) = line.split_once(':')?;
        (key.trim() == name).then(|| value.trim().to_owned())
    })
}

pub fn processor_name() -> String {
    field("/proc/cpuinfo", "model name").unwrap_or_else(|| "x86-64 processor".into())
}

pub fn clock_khz() -> u32 {
    let megahertz = field("/proc/cpuinfo", "cpu MHz").and_then(|text| text.parse::<f64>().ok());
    (megahertz.unwrap_or(1000.0) * 1000.0) as u32
}

fn system_value(name: libc::c_int) -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(name) }.max(0) as u64
}

pub fn cache_bytes() -> u32 {
    system_value(libc::_SC_LEVEL2_CACHE_SIZE).max(256 << 10) as u32
}

pub fn processor(features: CpuFeatures) -> Processor {
    let vector_bytes = match features.level {
        CpuLevel::Sse2 => 16,
        CpuLevel::Avx2 => 32,
        CpuLevel::Avx512 => 64,
    };
    let cache_bytes = cache_bytes() as usize;
    Processor { vector_bytes, has_vnni: features.vnni, has_bf16: features.bf16, cache_bytes }
}

pub fn memory_bytes() -> u64 {
    system_value(libc::_SC_PHYS_PAGES) * system_value(libc::_SC_PAGESIZE)
}
