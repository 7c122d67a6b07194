//! The GPUs on which the suites run, and what stands in for them. See `docs/gpusim.md` and
//! `docs/intel.md`.

use std::{env, ffi::OsStr, process::Command};

#[derive(Clone, Copy, PartialEq)]
pub enum Gpu {
    /// The machine's own AMD GPU.
    Real,
    Simulated(&'static str),
    /// The machine's own Intel GPU.
    Intel,
    /// Intel's CPU runtime.
    IntelCpu,
}

impl Gpu {
    pub const STAND_INS: [Self; 4] = [
        Self::Simulated("gfx1100"),
        Self::Simulated("gfx1201"),
        Self::Simulated("gfx942"),
        Self::IntelCpu,
    ];

    /// Those that the environment asks for.
    pub fn selected() -> Vec<Self> {
        let is = |name, wanted: &str| env::var_os(name).is_some_and(|value| value == wanted);
        if is("ANYWARP_TEST_DRIVER", "system") {
            Vec::new()
        } else if is("ANYWARP_TEST_DEVICE", "amd") {
            vec![Self::Real]
        } else if is("ANYWARP_TEST_DEVICE", "intel") {
            vec![Self::Intel]
        } else {
            Self::STAND_INS.into()
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Real => "amd",
            Self::Simulated(name) => name,
            Self::Intel => "intel",
            Self::IntelCpu => "intel-cpu",
        }
    }

    pub fn is_intels(self) -> bool {
        matches!(self, Self::Intel | Self::IntelCpu)
    }

    /// A command under which anywarp takes this GPU. The error says why a test must be skipped.
    pub fn command(self, program: impl AsRef<OsStr>) -> Result<Command, &'static str> {
        let mut command;
        if let Self::Simulated(name) = self {
            let launcher = env::var_os("ANYWARP_TEST_GPUSIM");
            command = Command::new(launcher.ok_or("ANYWARP_TEST_GPUSIM is not set")?);
            command.arg(name).arg(program);
        } else if self == Self::IntelCpu {
            env::var_os("ANYWARP_TEST_INTEL_OPENCL")
                .ok_or("ANYWARP_TEST_INTEL_OPENCL is not set")?;
            command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/intel-cpu"));
            command.arg(program);
        } else {
            command = Command::new(program);
        }
        command.env("ANYWARP_DEVICE", if self.is_intels() { "intel" } else { "amd" });
        Ok(command)
    }
}
