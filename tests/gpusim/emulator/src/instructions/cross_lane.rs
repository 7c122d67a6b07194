//! Instructions in which a lane reads another, and DPP, which lets any instruction do so.

use super::{Decoded, updates};
use crate::Generation::{Gfx10, Gfx11};
use crate::code::operand::{Operand, Place, Scalar, Type};
use crate::code::syntax::Syntax;
use crate::fault::{Result, unknown};
use crate::wave::{Wave, each_lane};

/// Where each lane reads from, and what happens if that lane is missing or inactive.
#[derive(Clone, Copy)]
pub struct Permutation {
    from: [Option<u8>; 64],
    /// The lanes that may be written.
    enabled: u64,
    reads_inactive: bool,
    /// A lane with nothing to read takes zero; otherwise it is not written.
    zero_fills: bool,
}

impl Permutation {
    fn new(from: impl Fn(usize) -> Option<usize>) -> Permutation {
        Permutation {
            from: std::array::from_fn(|lane| from(lane).map(|from| from as u8)),
            enabled: u64::MAX,
            reads_inactive: false,
            zero_fills: true,
        }
    }

    /// Returns the lanes written.
    pub fn apply(&self, wave: &mut Wave, result: u16, source: u16) -> u64 {
        let (exec, values) = (wave.exec(), wave.register(source));
        let mut written = 0;
        for lane in each_lane(exec & self.enabled) {
            let from =
                self.from[lane].filter(|from| self.reads_inactive || (exec >> from) & 1 == 1);
            if from.is_some() || self.zero_fills {
                wave.set_lane(result, lane, from.map_or(0, |from| values[usize::from(from)]));
                written |= 1 << lane;
            }
        }
        written
    }

    pub fn from_dpp(syntax: &mut Syntax) -> Result<Permutation> {
        let reads_inactive = syntax.flag("fi");
        if let Some(list) = syntax.list("dpp8")? {
            let pattern = Permutation::new(|lane| Some((lane & !7) + list[lane % 8] as usize));
            return Ok(Permutation { reads_inactive, ..pattern });
        }
        let pattern = dpp_pattern(syntax)?;
        let rows = syntax.number("row_mask")?.unwrap_or(15) as u64;
        let banks = syntax.number("bank_mask")?.unwrap_or(15) as u64;
        let enabled = (0..64).map(|n| ((rows >> (n / 16)) & (banks >> (n / 4 % 4)) & 1) << n).sum();
        Ok(Permutation {
            enabled,
            reads_inactive,
            zero_fills: syntax.flag("bound_ctrl"),
            ..pattern
        })
    }
}

/// From a lane and the control's number to the lane that it reads.
type Control = fn(usize, usize) -> Option<usize>;

const DPP_CONTROLS: &[(&str, Control)] = &[
    ("row_shl", |lane, n| (lane % 16 + n < 16).then_some(lane + n)),
    ("row_shr", |lane, n| (lane % 16 >= n).then(|| lane - n)),
    ("row_ror", |lane, n| Some((lane & !15) + (lane + 16 - n) % 16)),
    ("row_mirror", |lane, _| Some(lane ^ 15)),
    ("row_half_mirror", |lane, _| Some(lane ^ 7)),
    ("row_share", |lane, n| Some((lane & !15) + n)),
    ("row_newbcast", |lane, n| Some((lane & !15) + n)),
    ("row_xmask", |lane, n| Some(lane ^ n)),
    (
        "row_bcast",
        |lane, n| if n == 15 { (lane & !15).checked_sub(1) } else { (lane > 31).then_some(31) },
    ),
    ("wave_shl", |lane, _| (lane < 63).then_some(lane + 1)),
    ("wave_shr", |lane, _| lane.checked_sub(1)),
    ("wave_rol", |lane, _| Some((lane + 1) % 64)),
    ("wave_ror", |lane, _| Some((lane + 63) % 64)),
];

fn dpp_pattern(syntax: &mut Syntax) -> Result<Permutation> {
    if let Some(list) = syntax.list("quad_perm")? {
        return Ok(Permutation::new(|lane| Some((lane & !3) + list[lane % 4] as usize)));
    }
    for (name, control) in DPP_CONTROLS {
        if let Some(number) = syntax.modifier(name) {
            return Ok(Permutation::new(|lane| control(lane, number.parse().unwrap_or(0))));
        }
    }
    unknown("DPP control of", syntax.mnemonic)
}

/// A 32-bit operand of either kind.
#[derive(Clone, Copy)]
enum Value {
    Vector(u16),
    Uniform(Scalar),
}

impl Value {
    fn new(operand: Operand) -> Result<Value> {
        match operand.place {
            Place::Vgpr(register) => Ok(Value::Vector(register)),
            _ => Ok(Value::Uniform(operand.scalar(Type::B32)?)),
        }
    }

    fn get(self, wave: &Wave, lane: usize) -> u32 {
        match self {
            Value::Vector(register) => wave.lane(register, lane),
            Value::Uniform(scalar) => scalar.get(wave) as u32,
        }
    }
}

pub fn decode(name: &str, syntax: &mut Syntax) -> Decoded {
    let lanes = syntax.target.lanes;
    match name {
        "v_readfirstlane_b32" => {
            let (result, source) = (syntax.operand()?.sgpr()?, Value::new(syntax.operand()?)?);
            updates(move |wave| {
                wave.set_sgpr(result, source.get(wave, each_lane(wave.exec()).next().unwrap_or(0)));
            })
        }
        "v_readlane_b32" => {
            let (result, source) = (syntax.operand()?.sgpr()?, syntax.operand()?.vgpr()?);
            let lane = syntax.operand()?.scalar(Type::B32)?;
            updates(move |wave| {
                wave.set_sgpr(result, wave.lane(source, lane.get(wave) as usize % lanes));
            })
        }
        "v_writelane_b32" => {
            let (result, value) = (syntax.operand()?.vgpr()?, syntax.operand()?.scalar(Type::B32)?);
            let lane = syntax.operand()?.scalar(Type::B32)?;
            updates(move |wave| {
                wave.set_lane(result, lane.get(wave) as usize % lanes, value.get(wave) as u32);
            })
        }
        "v_mbcnt_lo_u32_b32" | "v_mbcnt_hi_u32_b32" => {
            let result = syntax.operand()?.vgpr()?;
            let (mask, start) = (Value::new(syntax.operand()?)?, Value::new(syntax.operand()?)?);
            let shift = if name.contains("_hi_") { 32 } else { 0 };
            updates(move |wave| {
                for lane in each_lane(wave.exec()) {
                    let below = (((1u64 << lane) - 1) >> shift) as u32 & mask.get(wave, lane);
                    let count = start.get(wave, lane).wrapping_add(below.count_ones());
                    wave.set_lane(result, lane, count);
                }
            })
        }
        "v_permlane64_b32" => {
            let (result, source) = (syntax.operand()?.vgpr()?, syntax.operand()?.vgpr()?);
            let swap = Permutation { reads_inactive: true, ..Permutation::new(|n| Some(n ^ 32)) };
            updates(move |wave| {
                if lanes == 64 {
                    swap.apply(wave, result, source);
                }
            })
        }
        "v_permlane16_b32"
        | "v_permlanex16_b32"
        | "v_permlane16_var_b32"
        | "v_permlanex16_var_b32" => permute_rows(name, syntax),
        "ds_swizzle_b32" => swizzle(syntax),
        "ds_bpermute_b32" | "ds_bpermute_fi_b32" | "ds_permute_b32" => permute(name, syntax),
        _ => Ok(None),
    }
}

fn permute_rows(name: &str, syntax: &mut Syntax) -> Decoded {
    let (result, source) = (syntax.operand()?.vgpr()?, syntax.operand()?.vgpr()?);
    let low = Value::new(syntax.operand()?)?;
    let high = (!name.contains("_var")).then(|| Value::new(syntax.operand()?)).transpose()?;
    let [reads_inactive, zero_fills, ..] = syntax.bits("op_sel", false)?;
    let other_row = if name.contains("x16") { 16 } else { 0 };
    updates(move |wave| {
        let pattern = Permutation::new(|lane| {
            let selector = match high {
                None => low.get(wave, lane % wave.lanes()),
                Some(high) => [low, high][lane / 8 % 2].get(wave, 0) >> (4 * (lane % 8)),
            };
            Some(((lane & !15) ^ other_row) + selector as usize % 16)
        });
        Permutation { reads_inactive, zero_fills, ..pattern }.apply(wave, result, source);
    })
}

fn swizzle(syntax: &mut Syntax) -> Decoded {
    let (result, source) = (syntax.operand()?.vgpr()?, syntax.operand()?.vgpr()?);
    let text = syntax.modifier("offset").unwrap_or_default();
    let control = usize::from(syntax.immediate);
    let [and, or, xor] = [0, 5, 10].map(|first| (control >> first) & 31);
    let pattern = match control >> 12 {
        0..8 => Permutation::new(|lane| Some((lane & 32) | (((lane & and) | or) ^ xor))),
        8..12 => Permutation::new(|lane| Some((lane & !3) | ((control >> (2 * (lane % 4))) & 3))),
        _ => return unknown("swizzle", text),
    };
    updates(move |wave| _ = pattern.apply(wave, result, source))
}

fn permute(name: &str, syntax: &mut Syntax) -> Decoded {
    let result = syntax.operand()?.vgpr()?;
    let (address, source) = (syntax.operand()?.vgpr()?, syntax.operand()?.vgpr()?);
    let offset = syntax.number("offset")?.unwrap_or(0) as u32;
    // These permute each half of a wave64 by itself.
    let reach = if matches!(syntax.target.arch.generation(), Gfx10 | Gfx11) {
        31
    } else {
        syntax.target.lanes - 1
    };
    let (pushes, reads_inactive) = (name == "ds_permute_b32", name.contains("_fi_"));
    updates(move |wave| {
        let (exec, values) = (wave.exec(), wave.register(source));
        let readable = if reads_inactive { u64::MAX } else { exec };
        let mut moved = [0; 64];
        for lane in each_lane(exec) {
            let named = wave.lane(address, lane).wrapping_add(offset) as usize / 4;
            let other = (lane & !reach) | (named & reach);
            if pushes {
                moved[other] = values[lane];
            } else if (readable >> other) & 1 == 1 {
                moved[lane] = values[other];
            }
        }
        each_lane(exec).for_each(|lane| wave.set_lane(result, lane, moved[lane]));
    })
}
