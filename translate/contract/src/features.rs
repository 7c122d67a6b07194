//! The instructions that code for the CPU device may use.

use serde::{Deserialize, Serialize};
use std::arch::is_x86_feature_detected as detected;

/// A level, and the extensions beyond it that kernels gain from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CpuFeatures {
    pub level: CpuLevel,
    /// Dot products of bytes and of 16-bit integers, at the level's width.
    pub vnni: bool,
    /// AVX-512's conversions to bf16 and its dot products of them.
    pub bf16: bool,
    /// AVX-512's permutes of bytes.
    pub vbmi: bool,
}

impl From<CpuLevel> for CpuFeatures {
    fn from(level: CpuLevel) -> Self {
        Self { level, vnni: false, bf16: false, vbmi: false }
    }
}

impl CpuFeatures {
    pub fn of_host() -> Self {
        Self { level: CpuLevel::Avx512, vnni: true, bf16: true, vbmi: true }.on_host()
    }

    /// Those of them that this machine has.
    pub fn on_host(self) -> Self {
        let level = self.level.min(CpuLevel::of_host());
        let is_wide = level == CpuLevel::Avx512;
        let has_vnni = match level {
            CpuLevel::Sse2 => false,
            CpuLevel::Avx2 => detected!("avxvnni"),
            CpuLevel::Avx512 => detected!("avx512vnni"),
        };
        Self {
            level,
            vnni: self.vnni && has_vnni,
            bf16: self.bf16 && is_wide && detected!("avx512bf16"),
            vbmi: self.vbmi && is_wide && detected!("avx512vbmi"),
        }
    }

    /// Reads a level's name and those of extensions, as in `avx512+vnni+bf16`.
    pub fn from_name(name: &str) -> Option<Self> {
        let mut words = name.split('+');
        let mut features = Self::from(CpuLevel::from_name(words.next()?)?);
        for word in words {
            match word {
                "vnni" => features.vnni = true,
                "bf16" => features.bf16 = true,
                "vbmi" => features.vbmi = true,
                _ => return None,
            }
        }
        Some(features)
    }
}

/// The x86-64 psABI's levels 1, 3 and 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CpuLevel {
    Sse2,
    Avx2,
    Avx512,
}

impl CpuLevel {
    pub const ALL: [Self; 3] = [Self::Sse2, Self::Avx2, Self::Avx512];

    /// The best level that this machine runs.
    pub fn of_host() -> Self {
        macro_rules! has {
            ($($feature:tt),*) => { $(detected!($feature))&&* };
        }
        if !has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "movbe", "popcnt") {
            Self::Sse2
        } else if has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl") {
            Self::Avx512
        } else {
            Self::Avx2
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sse2 => "sse2",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.name() == name)
    }
}
