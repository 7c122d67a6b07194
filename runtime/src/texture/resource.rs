//! What a texture or a surface reads, checked to lie in memory that the program has.

use super::View;
use crate::array::{Array, Format, MAX_2D, Mipmap};
use crate::memory::{self, ALLOCATION_ALIGNMENT, Allocation};
use crate::{Context, Handle, Result, fail};
use anywarp_contract::texture::{Geometry, Image};
use std::sync::Arc;

pub const ALIGNMENT: usize = ALLOCATION_ALIGNMENT;
pub const PITCH_ALIGNMENT: usize = 32;
pub const MAX_LINEAR_WIDTH: usize = 1 << 28;
/// The width, the height and the pitch.
pub const MAX_PITCHED: [usize; 3] = [MAX_2D[0], 65000, (1 << 21) - PITCH_ALIGNMENT];

#[derive(Clone, Copy)]
pub enum Resource {
    Array(Handle),
    Mipmap(Handle),
    Linear { address: u64, format: Format, bytes: usize },
    Pitched { address: u64, format: Format, size: [usize; 2], pitch: usize },
}

pub(super) struct Texels {
    /// The id of the allocation that holds them.
    pub allocation: usize,
    pub geometry: Geometry,
    pub format: Format,
    size: [usize; 3],
    pitch: usize,
    levels: Vec<u64>,
}

impl Texels {
    pub fn image(&self) -> Image<'_> {
        Image {
            geometry: self.geometry,
            format: self.format.encoding,
            channels: self.format.channels,
            size: self.size.map(|length| length as u32),
            pitch: self.pitch as u32,
            levels: &self.levels,
        }
    }
}

impl Resource {
    pub(super) fn texels(&self, context: &Context, view: Option<&View>) -> Result<Texels> {
        match *self {
            Self::Array(array) => of_levels(context, vec![Array::get(array)?], view),
            Self::Mipmap(mipmap) => of_levels(context, Mipmap::get(mipmap)?.levels.clone(), view),
            _ if view.is_some() => fail!(InvalidValue, "only an array can have a resource view"),
            Self::Linear { address, format, bytes } => linear(address, format, bytes),
            Self::Pitched { address, format, size, pitch } => pitched(address, format, size, pitch),
        }
    }
}

fn of_levels(context: &Context, mut levels: Vec<Array>, view: Option<&View>) -> Result<Texels> {
    let allocation = memory::containing(levels[0].address, 0)?;
    if allocation.ordinal != context.device.ordinal {
        fail!(InvalidValue, "the array is on another device than the current context");
    }
    if let Some(view) = view {
        levels = view.of(&levels)?;
    }
    let layout = levels[0].layout;
    Ok(Texels {
        allocation: allocation.id,
        geometry: layout.geometry(),
        format: layout.format,
        size: layout.size,
        pitch: layout.extent()[0],
        levels: levels.iter().map(|level| level.address).collect(),
    })
}

pub(super) fn check_alignment(address: u64) -> Result<()> {
    if address == 0 || !address.is_multiple_of(ALIGNMENT as u64) {
        fail!(InvalidValue, "the address {address:#x} is null, or not a multiple of {ALIGNMENT}");
    }
    Ok(())
}

/// The allocation at an address, where kernels see the address, and how many of `bytes` it has.
fn locate(address: u64, format: Format, bytes: usize) -> Result<(Arc<Allocation>, u64, usize)> {
    if format.is_compressed() {
        fail!(InvalidValue, "only an array can have a compressed format");
    }
    let address = memory::registered_as(address).unwrap_or(address);
    let allocation = memory::containing(address, 0)?;
    let (start, room) = (allocation.on_device(address), allocation.reach() - address);
    Ok((allocation, start, bytes.min(room as usize)))
}

/// What lies past the allocation's end is out of range, and reads as 0. Only a reference may have an
/// address that is not aligned. Its texels then start at the aligned one before.
fn linear(address: u64, format: Format, bytes: usize) -> Result<Texels> {
    let count = bytes / format.element_bytes();
    if count > MAX_LINEAR_WIDTH {
        fail!(InvalidValue, "{count} texels are beyond the limit, {MAX_LINEAR_WIDTH}");
    }
    let (allocation, start, bytes) = locate(address, format, bytes)?;
    let skipped = address % ALIGNMENT as u64;
    let size = [(skipped as usize + bytes) / format.element_bytes(), 0, 0];
    let levels = vec![start - skipped];
    Ok(Texels {
        allocation: allocation.id,
        geometry: Geometry::Buffer,
        format,
        size,
        pitch: 0,
        levels,
    })
}

/// Its rows may overlap, as they may on NVIDIA's GPUs.
fn pitched(address: u64, format: Format, size: [usize; 2], pitch: usize) -> Result<Texels> {
    let given @ [width, height, _] = [size[0], size[1], pitch];
    if given.iter().zip(MAX_PITCHED).any(|(&length, most)| length > most) {
        fail!(InvalidValue, "the width, height and pitch {given:?} exceed {MAX_PITCHED:?}");
    }
    if !pitch.is_multiple_of(PITCH_ALIGNMENT) {
        fail!(InvalidValue, "the pitch, {pitch}, is not a multiple of {PITCH_ALIGNMENT}");
    }
    check_alignment(address)?;
    let needed = height.saturating_sub(1) * pitch + width.max(1) * format.element_bytes();
    let (allocation, start, bytes) = locate(address, format, needed)?;
    if bytes < needed {
        fail!(InvalidValue, "{needed} bytes at {address:#x} run past the end of their allocation");
    }
    let (size, levels) = ([width, height, 0], vec![start]);
    Ok(Texels { allocation: allocation.id, geometry: Geometry::D2, format, size, pitch, levels })
}
