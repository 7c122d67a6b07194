//! How many work-groups of a kernel a multiprocessor holds: a CU of gfx9, or a WGP of RDNA.
//!
//! HIP's own answer knows only half of a WGP's LDS, and in 6.3 a sixth of RDNA 4's registers.

use crate::{Footprint, Properties};
use anywarp_contract::amd::Image;

const SIMDS: u32 = 4;

/// On gfx9 the waves of a SIMD share these, in units of 16, and each has one more for traps.
const SCALAR_REGISTERS: u32 = 800;
const SCALAR_UNIT: u32 = 16;

/// How many waves the vector registers of a SIMD hold.
fn waves_by_registers(processor: &str, registers: u32) -> u32 {
    let (file, unit) = match processor {
        "gfx906" | "gfx908" => (256, 4),
        _ if processor.starts_with("gfx9") => (512, 8),
        _ if processor.starts_with("gfx101") => (1024, 8),
        "gfx1100" | "gfx1101" | "gfx1151" | "gfx1200" | "gfx1201" => (1536, 24),
        _ => (1024, 16),
    };
    file / registers.max(1).next_multiple_of(unit)
}

/// A number in the metadata of a code object, which is MessagePack about its one kernel.
fn metadata(code: &[u8], key: &str) -> Option<u32> {
    let marked = [&[0xa0 + key.len() as u8], key.as_bytes()].concat();
    let at = code.windows(marked.len()).position(|window| window == marked)?;
    match code[at + marked.len()..] {
        [value @ ..0x80, ..] | [0xcc, value, ..] => Some(value.into()),
        [0xcd, a, b, ..] => Some(u16::from_be_bytes([a, b]).into()),
        [0xce, a, b, c, d, ..] => Some(u32::from_be_bytes([a, b, c, d])),
        _ => None,
    }
}

/// What a kernel's code takes, whatever its launch.
#[derive(Clone, Copy)]
pub struct Usage {
    lanes: u32,
    vector_registers: u32,
    scalar_registers: u32,
    scratch_bytes: u32,
}

impl Usage {
    pub fn of(image: &Image) -> Option<Self> {
        let number = |key| metadata(&image.code, key);
        Some(Self {
            lanes: number(".wavefront_size")?,
            vector_registers: number(".vgpr_count")?,
            scalar_registers: number(".sgpr_count")?,
            scratch_bytes: number(".private_segment_fixed_size")?,
        })
    }

    pub fn footprint(
        self,
        gpu: &Properties,
        processor: &str,
        work_items: u32,
        lds: u32,
    ) -> Footprint {
        let Self { lanes, vector_registers, scalar_registers, scratch_bytes } = self;
        let mut waves = waves_by_registers(processor, vector_registers);
        if lanes == 64 {
            let each = scalar_registers.next_multiple_of(SCALAR_UNIT) + SCALAR_UNIT;
            waves = waves.min(SCALAR_REGISTERS / each);
        }
        let by_waves =
            (SIMDS * waves).min(gpu.resident_threads / lanes) / work_items.div_ceil(lanes);
        let lds_unit = match processor {
            "gfx950" => 1280,
            _ if lanes == 64 => 512,
            _ => 1024,
        };
        let by_lds = gpu.resident_shared_bytes / lds.next_multiple_of(lds_unit).max(1);
        let blocks = by_waves.min(by_lds).min(gpu.resident_blocks);
        Footprint { registers: vector_registers, local_bytes: scratch_bytes, blocks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anywarp_contract::amd::PROCESSORS;
    use std::process::Command;

    #[test]
    #[ignore = "it needs llc-22"]
    fn the_register_files_are_llvms() {
        // Enough that no GPU's slots for waves are the limit, and on both sides of each unit.
        let counts = [97, 100, 104, 105, 112, 113, 120, 121, 128, 129, 144, 145, 168, 169, 256];
        let kernel = |count: u32| {
            let clobber = format!(r#"call void asm sideeffect "", "~{{v{}}}"()"#, count - 1);
            let size = r#""amdgpu-flat-work-group-size"="1,32""#;
            format!("define amdgpu_kernel void @k{count}() {size} {{ {clobber} ret void }}\n")
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, counts.map(kernel).concat()).unwrap();
        for processor in PROCESSORS {
            let mut llc = Command::new("llc-22");
            llc.args(["-mtriple=amdgcn-amd-amdhsa", "-o", "-", "-mcpu", processor]);
            let text = String::from_utf8(llc.arg(file.path()).output().unwrap().stdout).unwrap();
            let lines = text.lines().filter_map(|line| line.strip_prefix("; Occupancy: "));
            let llvms: Vec<u32> = lines.map(|waves| waves.parse().unwrap()).collect();
            assert_eq!(llvms, counts.map(|it| waves_by_registers(processor, it)), "{processor}");
        }
    }

    #[test]
    fn metadata_has_numbers_of_each_width() {
        let code =
            b"\xa2.a\x07\xa2.b\xcc\xc8\xa2.c\xcd\x01\x00\xa2.d\xce\x00\x01\x00\x02\xa2.e\xc2";
        let found = [".a", ".b", ".c", ".d", ".e", ".f"].map(|key| metadata(code, key));
        assert_eq!(found, [Some(7), Some(200), Some(256), Some(65538), None, None]);
    }
}
