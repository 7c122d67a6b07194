//! The simulated machine, as `ANYWARP_GPUSIM` describes it.

use crate::{Errno, fail, store};
use anywarp_gpusim_emulator::{self as emulator, Arch};
use std::{env, ffi::CString, sync::LazyLock};

const SETTING: &str = "ANYWARP_GPUSIM";
const FIRST_GPU_ID: u32 = 1000;
const FIRST_RENDER_MINOR: u32 = 128;

pub const VRAM_BYTES: u64 = 8 << 30;

pub static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    emulator::keep_listings_in(store::folder("listings"));
    let setting = env::var(SETTING).unwrap_or_default();
    Machine::parse(&setting).unwrap_or_else(|| {
        fail(format!(
            "{SETTING} is `{setting}`: give names such as gfx1100, with commas between them, \
             or `no-driver` or `no-permission`"
        ))
    })
});

pub struct Machine {
    /// What opening a device node fails with.
    pub refusal: Option<Errno>,
    pub gpus: Vec<Gpu>,
}

pub struct Gpu {
    pub index: u32,
    pub name: String,
    pub marketing_name: CString,
    /// Major, minor and stepping.
    pub version: [u32; 3],
    /// A GPU without one is listed, but runs nothing.
    pub emulator: Option<emulator::Gpu>,
}

impl Machine {
    fn parse(setting: &str) -> Option<Self> {
        let (refusal, names) = match setting {
            "no-driver" => return Some(Self { refusal: Some(libc::ENOENT), gpus: Vec::new() }),
            "no-permission" => (Some(libc::EACCES), Arch::Gfx1100.name()),
            names => (None, names),
        };
        let gpus = names.split(',').zip(0..).map(|(name, index)| Gpu::parse(name, index));
        Some(Self { refusal, gpus: gpus.collect::<Option<_>>()? })
    }

    pub fn gpu(&self, id: u32) -> Result<&Gpu, Errno> {
        self.gpus.iter().find(|gpu| gpu.id() == id).ok_or(libc::EINVAL)
    }

    pub fn render_node(&self, minor: u32) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.render_minor() == minor)
    }
}

impl Gpu {
    fn parse(name: &str, index: u32) -> Option<Self> {
        let digits = name.strip_prefix("gfx")?;
        let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
        let rest = u32::from_str_radix(rest, 16).ok()?;
        // Before gfx9 the driver's queues work in another way.
        let major = major.parse::<u8>().ok().filter(|&major| major >= 9)?;
        let arch = Arch::ALL.into_iter().find(|arch| arch.name() == name);
        Some(Self {
            index,
            name: name.to_owned(),
            marketing_name: CString::new(format!("Simulated {name}")).ok()?,
            version: [major.into(), rest >> 4, rest & 15],
            emulator: arch.map(emulator::Gpu::new),
        })
    }

    pub fn id(&self) -> u32 {
        FIRST_GPU_ID + self.index
    }

    /// Its place in the topology, where the CPU comes first.
    pub fn node(&self) -> u32 {
        self.index + 1
    }

    pub fn render_minor(&self) -> u32 {
        FIRST_RENDER_MINOR + self.index
    }

    pub fn is_rdna(&self) -> bool {
        self.version[0] >= 10
    }

    /// Whether the host can address all of its memory. ROCm takes other paths where it cannot.
    pub fn has_large_bar(&self) -> bool {
        self.name != Arch::Gfx1100.name() || env::var_os("ANYWARP_GPUSIM_LARGE_BAR").is_some()
    }
}
