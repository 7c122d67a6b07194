//! What a GPU is, and its limits.

use super::hip::{Api, hipDeviceProp_tR0600};
use crate::{Board, MAX_SHARED_BYTES, Properties, WordAccess};
use anywarp_contract::{Target, amd};
use std::ffi::{c_char, c_int};

/// A CU has barriers for this many work-groups.
const BLOCKS_PER_CU: u32 = 16;

/// Some GPUs have more slots for waves, but a CU is handed at most 32, as HIP's occupancy has it.
const RESIDENT_THREADS: u32 = 2048;

/// The GPU's properties, or one line on why it cannot be used.
pub fn read(api: &Api, index: c_int) -> Result<Properties, String> {
    // SAFETY: the structure is plain data, and the call fills it.
    let (status, gpu) = unsafe {
        let mut gpu: hipDeviceProp_tR0600 = std::mem::zeroed();
        (api.hipGetDevicePropertiesR0600(&mut gpu, index), gpu)
    };
    api.check("hipGetDeviceProperties", status)
        .map_err(|error| format!("GPU {index}: {error}; check that `rocminfo` lists it"))?;
    // Features follow, as in `gfx942:sramecc+:xnack-`. Our code runs with any.
    let processor = text(&gpu.gcnArchName).split(':').next().unwrap_or_default().to_owned();
    let name = Some(text(&gpu.name)).filter(|name| !name.is_empty());
    let name = name.unwrap_or_else(|| "AMD GPU".to_owned());
    let Some(amd::Processor { lanes, lds_bytes, .. }) = amd::Processor::named(&processor) else {
        return Err(format!(
            "{name} is a {processor}, which anywarp has no code for; use a newer anywarp, \
             `--device cpu`, or one of {}",
            amd::PROCESSORS.join(", ")
        ));
    };
    let number = |value: c_int| value.max(0) as u32;
    // A multiprocessor is a CU of gfx9, and a WGP of RDNA.
    let units = if lanes == 32 { 2 } else { 1 };
    // With the most registers that a kernel can have, each of the four SIMDs holds four waves on
    // RDNA and one on CDNA. There a wave may carry only one warp.
    let assured_warps = if lanes == 32 { 16 } else { 4 };
    // It is the same throughout a family: CDNA 2, the rest of gfx9, RDNA 1 and 2, and later RDNA.
    let f64_ratio = match &*processor {
        "gfx90a" => 1,
        _ if lanes == 64 => 2,
        _ if processor.starts_with("gfx10") => 16,
        _ => 32,
    };
    Ok(Properties {
        name,
        target: Target::Amd(processor),
        memory_bytes: gpu.totalGlobalMem as u64,
        multiprocessors: number(gpu.multiProcessorCount).max(1),
        resident_blocks: units * BLOCKS_PER_CU,
        resident_threads: number(gpu.maxThreadsPerMultiProcessor)
            .clamp(amd::MAX_WORK_ITEMS, RESIDENT_THREADS),
        shared_bytes: gpu.sharedMemPerBlock.min(lds_bytes.min(MAX_SHARED_BYTES) as usize) as u32,
        resident_shared_bytes: units * lds_bytes.min(gpu.sharedMemPerBlock as u32),
        clock_khz: number(gpu.clockRate).max(1),
        cache_bytes: number(gpu.l2CacheSize),
        coherent: false,
        registers_memory: true,
        compiles_on_load: false,
        // A host function that waited would hold up those of all streams.
        word_access: WordAccess::Kernels,
        board: Some(Board {
            pci_address: [gpu.pciDomainID, gpu.pciBusID, gpu.pciDeviceID].map(number),
            memory_clock_khz: number(gpu.memoryClockRate).max(1),
            memory_bus_bits: number(gpu.memoryBusWidth).max(1),
            assured_threads: 32 * assured_warps,
            f64_ratio,
            is_integrated: gpu.integrated != 0,
            has_ecc: gpu.ECCEnabled != 0,
        }),
    })
}

fn text(field: &[c_char]) -> String {
    let bytes: Vec<u8> = field.iter().map(|&c| c as u8).take_while(|&c| c != 0).collect();
    String::from_utf8_lossy(&bytes).trim().to_owned()
}
