//! The kernel descriptor, as LLVM's AMDGPU user guide lays it out.

use crate::bus::Bus;
use crate::fault::{Result, fault};
use crate::wave::Mode;
use crate::{Arch, Dispatch, FaultKind, Generation};

/// The buffer through which gfx9 and gfx10 reach scratch: swizzled, with each lane's number added.
pub const SCRATCH_BUFFER: [u32; 4] = [0, 1 << 31, u32::MAX, 1 << 23];

/// What the meaning of machine code depends on, beside its bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    pub arch: Arch,
    pub lanes: usize,
    pub vgprs: u16,
    pub sgprs: u16,
    /// The vector register that `a0` names.
    pub first_accumulator: u16,
    /// Whether `v_min` and `v_max` pass a signalling NaN on.
    pub ieee: bool,
}

pub struct Descriptor {
    pub target: Target,
    pub entry: u64,
    pub mode: Mode,
    /// The values of the first scalar registers.
    pub user_sgprs: Vec<u32>,
    pub first_system_sgpr: usize,
    pub wants_workgroup_id: [bool; 3],
    pub wants_workgroup_info: bool,
    pub work_item_dimensions: usize,
    pub has_scratch: bool,
    /// How many share a workgroup's waves: two in RDNA's WGP mode.
    pub compute_units: usize,
}

fn field(word: u32, first: u32, bits: u32) -> u32 {
    (word >> first) & ((1 << bits) - 1)
}

impl Descriptor {
    pub fn read(arch: Arch, dispatch: &Dispatch, bus: &mut Bus) -> Result<Descriptor> {
        let words: [u32; 16] = bus.read(dispatch.kernel_object)?;
        let [rsrc3, rsrc1, rsrc2, properties] = [words[11], words[12], words[13], words[14]];
        let (gfx9, cdna) = (arch.generation() == Generation::Gfx9, arch.is_cdna());
        let lanes = if !gfx9 && field(properties, 10, 1) == 1 { 32 } else { 64 };
        let vgpr_granule = if cdna || lanes == 32 { 8 } else { 4 };
        let target = Target {
            arch,
            lanes,
            vgprs: (field(rsrc1, 0, 6) as u16 + 1) * vgpr_granule,
            sgprs: if gfx9 { (field(rsrc1, 6, 4) as u16 + 1) * 8 } else { 106 },
            first_accumulator: if cdna { (field(rsrc3, 0, 6) as u16 + 1) * 4 } else { 0 },
            ieee: arch != Arch::Gfx1201 && field(rsrc1, 23, 1) == 1,
        };

        if properties & 0b10_0001 != 0 && arch.has_architected_scratch() {
            let cause = "the descriptor asks for scratch registers, which this GPU sets up itself";
            return fault(FaultKind::Dispatch, cause);
        }
        let mut user_sgprs = Vec::new();
        if field(properties, 0, 1) == 1 {
            user_sgprs.extend(SCRATCH_BUFFER);
        }
        // The last is where flat scratch starts.
        let pointers = [dispatch.packet, dispatch.queue, dispatch.kernarg, dispatch.id, 0];
        for (bit, value) in (1..).zip(pointers) {
            if field(properties, bit, 1) == 1 {
                user_sgprs.extend([value as u32, (value >> 32) as u32]);
            }
        }
        if field(properties, 6, 1) == 1 {
            user_sgprs.push(dispatch.private_segment_bytes.next_multiple_of(4));
        }
        let offset = u64::from(words[4]) | u64::from(words[5]) << 32;
        let mut entry = dispatch.kernel_object.wrapping_add(offset);
        let preloaded = if cdna { field(properties, 16, 7) } else { 0 };
        for word in 0..preloaded {
            let offset = 4 * u64::from(field(properties, 23, 9) + word);
            user_sgprs.extend(bus.read::<1>(dispatch.kernarg + offset)?);
        }
        if preloaded > 0 {
            // Skips the prologue that loads the arguments on firmware that does not.
            entry += 256;
        }
        let first_system_sgpr = field(rsrc2, 1, 5) as usize;
        user_sgprs.truncate(first_system_sgpr);

        let dx10_clamp = arch != Arch::Gfx1201 && field(rsrc1, 21, 1) == 1;
        let mode = field(rsrc1, 12, 8) | u32::from(dx10_clamp) << 8 | u32::from(target.ieee) << 9;
        Ok(Descriptor {
            target,
            entry,
            mode: Mode(mode),
            user_sgprs,
            first_system_sgpr,
            wants_workgroup_id: [7, 8, 9].map(|bit| field(rsrc2, bit, 1) == 1),
            wants_workgroup_info: field(rsrc2, 10, 1) == 1,
            work_item_dimensions: field(rsrc2, 11, 2).min(2) as usize + 1,
            has_scratch: field(rsrc2, 0, 1) == 1,
            compute_units: if gfx9 { 1 } else { field(rsrc1, 29, 1) as usize + 1 },
        })
    }
}
