//! Compiles the very kernels that a program launched, which anywarp's cache holds afterwards.

use crate::{GPUS, Gpu, Job, Ocloc, Source};
use anyhow::{Result, ensure};
use anywarp_contract::intel::Image;
use anywarp_contract::{CompiledKernel, Response, Variant, protocol};
use std::{env, fs, path::Path};

const WARP_SIZE: u32 = 32;

impl Ocloc {
    /// Checks that each kernel in that `ANYWARP_CACHE_DIR` compiles, with a warp as one hardware
    /// thread. Its hash picks the GPU, and `ANYWARP_TEST_LONG` asks for all. Returns the kernels.
    pub fn compile_launched(&self, cache: &Path) -> Result<Vec<Image>> {
        let (images, mut jobs) = (images(cache)?, Vec::new());
        for image in &images {
            // A GPU with too little local memory is given another variant.
            let room = if image.variant == Variant::Slab { 0 } else { image.fixed_shared_bytes };
            let suits =
                |gpu: &Gpu| room <= gpu.local_bytes && image.dpas.is_none_or(|it| it == gpu.dpas);
            let mut gpus = Vec::from_iter(GPUS.into_iter().filter(suits));
            if env::var_os("ANYWARP_TEST_LONG").is_none() && !gpus.is_empty() {
                gpus =
                    vec![gpus[usize::from(blake3::hash(&image.code).as_bytes()[0]) % gpus.len()]];
            }
            jobs.extend(gpus.into_iter().map(|gpu| Job {
                source: Source::Spirv(&image.code),
                gpu,
                options: gpu.options(image.doubles),
            }));
        }
        if !jobs.is_empty() {
            for (Job { gpu, .. }, binary) in jobs.iter().zip(self.compile_all(&jobs)?) {
                let width = binary.simd_width();
                ensure!(width == WARP_SIZE, "a kernel is SIMD{width} on {}", gpu.name);
            }
        }
        Ok(images)
    }
}

/// An entry is a checksum and the compiler's response.
fn images(cache: &Path) -> Result<Vec<Image>> {
    let mut images = Vec::new();
    for entry in fs::read_dir(cache.join("kernels")).into_iter().flatten() {
        let bytes = fs::read(entry?.path())?;
        let response: Response = protocol::read(bytes.get(blake3::OUT_LEN..).unwrap_or_default())?;
        if let Ok(CompiledKernel::Spirv(image)) = response {
            images.push(image);
        }
    }
    Ok(images)
}
