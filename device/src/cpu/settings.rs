//! The CPU device's variables.

use super::affinity;
use crate::{Unavailable, setting};
use anywarp_contract::CpuFeatures;
use std::num::NonZeroU32;

const MAX_THREADS: u32 = 4096;

pub fn features() -> Result<CpuFeatures, Unavailable> {
    let Some(text) = setting("ANYWARP_CPU_ISA") else { return Ok(CpuFeatures::of_host()) };
    CpuFeatures::from_name(&text).map(CpuFeatures::on_host).ok_or_else(|| {
        let choices = "sse2, avx2 or avx512, with any of +vnni, +bf16 and +vbmi";
        Unavailable::BadSetting(format!("ANYWARP_CPU_ISA is `{text}`, not {choices}"))
    })
}

pub fn threads() -> Result<NonZeroU32, Unavailable> {
    let Some(text) = setting("ANYWARP_CPU_THREADS") else {
        let cores = affinity::parallelism();
        return Ok(cores.and_then(|cores| cores.try_into().ok()).unwrap_or(NonZeroU32::MIN));
    };
    text.parse().ok().filter(|count: &NonZeroU32| count.get() <= MAX_THREADS).ok_or_else(|| {
        Unavailable::BadSetting(format!(
            "ANYWARP_CPU_THREADS is `{text}`, not a number from 1 to {MAX_THREADS}"
        ))
    })
}
