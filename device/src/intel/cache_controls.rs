//! Whether a GPU's driver takes `SPV_INTEL_cache_controls`, which no query tells.
//!
//! Kernels that print, trap or poll need it. Intel's compiler heeds it from 1.0.15272 on, and 23.43
//! is the first release of the driver with such a compiler.

use super::opencl::Platform;
use super::properties::Description;
use crate::back_end::Host;
use anywarp_contract::intel::{Build, ENTRY_POINT, Language, gpu_build_options};

const EXTENSION: &str = "SPV_INTEL_cache_controls";

/// A release is named for its year and week. A driver that was built without those says 1.0.
type Release = (u32, u32);

/// Earlier drivers may build such a kernel without a word, so no trial tells them apart.
const FIRST: Release = (23, 43);

/// Distributions build the compiler with a SPIR-V reader of their own, which may be older. So
/// drivers before this, a year after the readers learnt the extension, must prove themselves.
const TRUSTED: Release = (25, 0);

fn release(version: &str) -> Option<Release> {
    let mut numbers = version.split('.').map(|it| it.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// An empty kernel in a module that declares the extension.
fn probe() -> Vec<u8> {
    let text = |text: &str| -> Vec<u32> {
        let padded = [text.as_bytes(), &[0; 4]].concat();
        padded.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
    };
    let [kernel, void, signature, label, bound] = [1, 2, 3, 4, 5];
    let instructions: [(u32, &[u32]); _] = [
        (17, &[4]),                                           // OpCapability Addresses
        (17, &[6]),                                           // OpCapability Kernel
        (17, &[6441]),                                        // OpCapability CacheControlsINTEL
        (10, &text(EXTENSION)),                               // OpExtension
        (14, &[2, 2]),                                        // OpMemoryModel Physical64 OpenCL
        (15, &[vec![6, kernel], text(ENTRY_POINT)].concat()), // OpEntryPoint Kernel
        (19, &[void]),                                        // OpTypeVoid
        (33, &[signature, void]),                             // OpTypeFunction
        (54, &[void, kernel, 0, signature]),                  // OpFunction
        (248, &[label]),                                      // OpLabel
        (253, &[]),                                           // OpReturn
        (56, &[]),                                            // OpFunctionEnd
    ];
    let mut words = vec![0x0723_0203, 0x0001_0000, 0, bound, 0];
    for (opcode, operands) in instructions {
        words.push((1 + operands.len() as u32) << 16 | opcode);
        words.extend(operands);
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// Gives one line if the GPU cannot be used.
pub fn check(platform: Platform, gpu: &Description, host: Host) -> Result<(), String> {
    let Description { properties, abilities, driver_version: version, .. } = gpu;
    let lack = |evidence: &str| {
        format!(
            "{} with driver {version} lacks {EXTENSION}{evidence}; install intel-opencl-icd 23.43 \
             or later as Intel builds it, or use `--device cpu`",
            properties.name
        )
    };
    match release(version).filter(|_| !abilities.is_cpu) {
        Some(release) if release < FIRST => Err(lack(", by its version")),
        Some(release) if release < TRUSTED => {
            let key = [abilities.identity.as_bytes(), EXTENSION.as_bytes()].join(&0);
            if host.binaries.cached(&key).is_some() {
                return Ok(());
            }
            let build = Build {
                driver: platform.library().unwrap_or_default().into(),
                device: abilities.identity.clone(),
                options: gpu_build_options(false),
                language: Language::Spirv,
                source: probe(),
            };
            host.binaries.build(&key, &build).map(drop).map_err(|error| {
                let cause = error.to_string();
                lack(&format!(", by a trial ({})", cause.lines().next().unwrap_or_default()))
            })
        }
        _ => Ok(()),
    }
}
