//! The one table of the devices that tests, benchmarks and applications run on.

use crate::{Skipped, setting};
use anyhow::{Result, bail, ensure};
use std::{env, ffi::OsStr, fmt, path::Path, process::Command};

/// A row is all that the suites, the matrix, the benchmark and xtask need to know of a device.
pub const DEVICES: &[Device] = &[
    Device::CPU,
    Device { name: "cpu-sse2", platform: Platform::CpuIsa("sse2") },
    Device { name: "cpu-avx2", platform: Platform::CpuIsa("avx2") },
    Device { name: "cpu-avx512", platform: Platform::CpuIsa("avx512") },
    Device { name: "cpu-quick", platform: Platform::CpuQuick("avx512+vnni+bf16+vbmi") },
    Device { name: "cpu-quick-sse2", platform: Platform::CpuQuick("sse2") },
    Device { name: "cpu-quick-avx2", platform: Platform::CpuQuick("avx2") },
    Device::AMD,
    Device { name: "intel", platform: Platform::Intel },
    Device::simulated_amd("gfx1100"),
    Device::simulated_amd("gfx1201"),
    Device::simulated_amd("gfx942"),
    Device::simulated_amd("gfx906"),
    Device::simulated_amd("gfx90a"),
    Device::simulated_amd("gfx1010"),
    Device::simulated_amd("gfx1030"),
    Device::INTEL_CPU,
    Device::SYSTEM,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device {
    pub name: &'static str,
    pub platform: Platform,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Cpu,
    /// The CPU device, held to one `ANYWARP_CPU_ISA` and to optimised code.
    CpuIsa(&'static str),
    /// The same with only quickly compiled code.
    CpuQuick(&'static str),
    /// The machine's own AMD GPU.
    Amd,
    /// The machine's own Intel GPU.
    Intel,
    /// See `docs/gpusim.md`.
    SimulatedAmd,
    /// anywarp's Intel device on Intel's CPU runtime. See `docs/intel.md`.
    IntelCpu,
    /// The machine's own NVIDIA driver, without anywarp.
    Nvidia,
}

impl Device {
    pub const CPU: Self = Self { name: "cpu", platform: Platform::Cpu };
    pub const AMD: Self = Self { name: "amd", platform: Platform::Amd };
    pub const INTEL_CPU: Self = Self { name: "intel-cpu", platform: Platform::IntelCpu };
    pub const SYSTEM: Self = Self { name: "system", platform: Platform::Nvidia };

    /// A machine with several GPUs has commas between their names.
    pub const fn simulated_amd(name: &'static str) -> Self {
        Self { name, platform: Platform::SimulatedAmd }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        DEVICES.iter().copied()
    }

    /// One of anywarp's devices in the table, or several simulated AMD GPUs.
    pub fn named(name: &str) -> Result<Self> {
        let ours = || Self::all().filter(|&device| device != Self::SYSTEM);
        let is_simulated_amd =
            |name| ours().any(|it| it.name == name && it.platform == Platform::SimulatedAmd);
        match ours().find(|device| device.name == name) {
            Some(device) => Ok(device),
            None if name.split(',').all(is_simulated_amd) => {
                Ok(Self::simulated_amd(name.to_owned().leak()))
            }
            None => {
                let names = Vec::from_iter(ours().map(|device| device.name)).join(", ");
                bail!("there is no device `{name}`; there are {names}")
            }
        }
    }

    /// Where a test runs unless it names a device: the CPU, or NVIDIA's driver if that is asked for.
    pub fn primary() -> Self {
        let is_system = env::var_os("ANYWARP_TEST_DRIVER").is_some_and(|it| it == "system");
        if is_system { Self::SYSTEM } else { Self::CPU }
    }

    /// The GPUs of this run: the machine's own if it is asked for, or else the simulated ones.
    pub fn gpus() -> impl Iterator<Item = Self> {
        let own = env::var_os("ANYWARP_TEST_DEVICE");
        let is_chosen =
            move |gpu: &Self| own.as_ref().map_or(gpu.is_simulated(), |it| it == gpu.name);
        Self::all().filter(|it| it.is_gpu() && Self::primary() == Self::CPU).filter(is_chosen)
    }

    /// The primary device and the GPUs.
    pub fn each() -> impl Iterator<Item = Self> {
        [Self::primary()].into_iter().chain(Self::gpus())
    }

    /// The same, but with the CPU once for each instruction set and tier.
    pub fn each_target() -> impl Iterator<Item = Self> {
        let is_primary = |device: &Self| match device.platform {
            Platform::CpuIsa(_) | Platform::CpuQuick(_) => Self::primary() == Self::CPU,
            Platform::Nvidia => Self::primary() == Self::SYSTEM,
            _ => false,
        };
        Self::all().filter(is_primary).chain(Self::gpus())
    }

    /// Its `ANYWARP_DEVICE`, which NVIDIA's driver ignores.
    pub fn kind(self) -> &'static str {
        match self.platform {
            Platform::Cpu | Platform::CpuIsa(_) | Platform::CpuQuick(_) | Platform::Nvidia => "cpu",
            Platform::Amd | Platform::SimulatedAmd => "amd",
            Platform::Intel | Platform::IntelCpu => "intel",
        }
    }

    /// Whether anywarp drives it as a GPU.
    pub fn is_gpu(self) -> bool {
        self.kind() != "cpu"
    }

    pub fn is_intel(self) -> bool {
        self.kind() == "intel"
    }

    pub fn is_simulated(self) -> bool {
        self.simulator_setting().is_some()
    }

    /// Whether CI has no time to give it every test.
    pub fn gets_a_share(self) -> bool {
        ["gfx906", "gfx90a", "gfx1010", "gfx1030"].contains(&self.name)
            || self.name.starts_with("cpu-quick-")
    }

    /// False for an instruction set that this machine lacks.
    pub fn suits_this_cpu(self) -> bool {
        match self.platform {
            Platform::CpuIsa("avx2") | Platform::CpuQuick("avx2") => {
                is_x86_feature_detected!("avx2")
            }
            Platform::CpuIsa("avx512") => is_x86_feature_detected!("avx512vl"),
            _ => true,
        }
    }

    /// The variable that names a simulated device's simulator: the script `simulate`, or the prefix
    /// of Intel's CPU runtime.
    pub fn simulator_setting(self) -> Option<&'static str> {
        match self.platform {
            Platform::SimulatedAmd => Some("ANYWARP_TEST_GPUSIM"),
            Platform::IntelCpu => Some("ANYWARP_TEST_INTEL_OPENCL"),
            _ => None,
        }
    }

    /// A command under which anywarp takes this device. Where it cannot, the test is skipped.
    pub fn command(self, program: impl AsRef<OsStr>) -> Result<Command> {
        ensure!(self.suits_this_cpu(), Skipped(format!("this machine cannot run {}", self.name)));
        let simulator = self.simulator_setting().map(setting).transpose()?;
        Ok(self.command_with(&simulator.unwrap_or_default(), program))
    }

    /// The same with a given simulator, which a device that needs none ignores.
    pub fn command_with(self, simulator: &Path, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&program);
        match self.platform {
            Platform::CpuIsa(isa) | Platform::CpuQuick(isa) => {
                let is_quick = matches!(self.platform, Platform::CpuQuick(_));
                command.env("ANYWARP_TIER", if is_quick { "quick" } else { "optimised" });
                command.env("ANYWARP_CPU_ISA", isa);
            }
            Platform::SimulatedAmd => {
                command = Command::new(simulator);
                command.arg(self.name).arg(program);
            }
            Platform::IntelCpu => {
                command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/intel-cpu"));
                command.arg(simulator).arg(program);
            }
            Platform::Cpu | Platform::Amd | Platform::Intel | Platform::Nvidia => {}
        }
        command.env("ANYWARP_DEVICE", self.kind());
        command
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_row_or_a_list_of_simulated_gpus() {
        assert_eq!(Device::named("intel-cpu").unwrap(), Device::INTEL_CPU);
        assert_eq!(Device::named("gfx942,gfx1100").unwrap().platform, Platform::SimulatedAmd);
        for wrong in ["", "gfx9", "gfx942,", "gfx942,cpu", "system"] {
            let error = Device::named(wrong).unwrap_err().to_string();
            assert!(error.contains("there are cpu, ") && error.contains("gfx1100"), "{error}");
        }
    }
}
