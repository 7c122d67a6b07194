//! A slot of the table. `kernels/texture/descriptor.h` declares the same layout.

use crate::border;
use crate::texture::{AddressMode, Format, Geometry, Image, MAX_LEVELS, Sampler};

/// The lowest bit of each field of a mode, which is all that selects among ways of sampling.
pub mod mode {
    /// 5 bits.
    pub const FORMAT: u32 = 0;
    /// 2 bits: one less than their number.
    pub const CHANNELS: u32 = 5;
    pub const INTEGER: u32 = 7;
    pub const SRGB: u32 = 8;
    pub const NORMALIZED: u32 = 9;
    pub const LINEAR: u32 = 10;
    pub const LINEAR_LEVELS: u32 = 11;
    /// 2 bits for each axis.
    pub const ADDRESS: u32 = 12;
    pub const SEAMLESS: u32 = 18;
    /// 3 bits.
    pub const GEOMETRY: u32 = 19;
    pub const MIPMAPPED: u32 = 22;
    pub const TEXTURE: u32 = 23;
    pub const SURFACE: u32 = 24;
    /// A texel's index may need more than 31 bits.
    pub const LARGE: u32 = 26;

    /// Whether a texture could have this mode.
    pub fn is_of_texture(mode: u32) -> bool {
        (mode & !(1 << LARGE)) >> TEXTURE == 1
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    id: u32,
    mode: u32,
    size: [u32; 3],
    pitch: u32,
    level_count: u32,
    /// These two are in 256ths of a level.
    level_bias: i32,
    level_clamp: [i32; 2],
    unused: [u32; 2],
    /// As a texel's channels.
    border: [u32; 4],
    levels: [u64; MAX_LEVELS],
}

impl Descriptor {
    pub const BYTES: usize = size_of::<Self>();

    pub fn texture(id: u32, image: &Image, sampler: &Sampler) -> Self {
        use Format::*;
        let mut texture = Self::new(id, image, mode::TEXTURE);
        let integer = gives_integers(image.format, sampler.read_as_integer);
        let srgb = sampler.srgb && !integer && matches!(image.format, U8 | Bc1 | Bc2 | Bc3 | Bc7);
        let filters = !integer && image.geometry != Geometry::Buffer;
        for (bit, is_set) in [
            (mode::INTEGER, integer),
            (mode::SRGB, srgb),
            (mode::NORMALIZED, sampler.normalized_coordinates),
            (mode::LINEAR, sampler.linear && filters),
            (mode::LINEAR_LEVELS, sampler.linear_between_levels && filters),
            (mode::SEAMLESS, sampler.seamless),
        ] {
            texture.mode |= u32::from(is_set) << bit;
        }
        for (axis, address) in (0..).zip(sampler.address) {
            let applies = sampler.normalized_coordinates || address == AddressMode::Border;
            let address = if applies { address } else { AddressMode::Clamp };
            texture.mode |= (address as u32) << (mode::ADDRESS + 2 * axis);
        }
        let fixed = |levels: f32| (256.0 * levels.clamp(-64.0, 64.0)) as i32;
        let last = 256 * (texture.level_count as i32 - 1);
        texture.level_bias = fixed(sampler.level_bias);
        texture.level_clamp = sampler.level_clamp.map(|level| fixed(level).clamp(0, last));
        let colours = if srgb { (channels(image) as usize - 1).max(1) } else { 0 };
        texture.border = std::array::from_fn(|channel| {
            border::convert(sampler.border[channel], image.format, integer, channel, colours)
        });
        texture
    }

    /// `is_normalized` is the format's, and matters only to `sust.p`.
    pub fn surface(id: u32, image: &Image, is_normalized: bool) -> Self {
        let mut surface = Self::new(id, image, mode::SURFACE);
        surface.mode |= u32::from(gives_integers(image.format, !is_normalized)) << mode::INTEGER;
        surface
    }

    fn new(id: u32, image: &Image, kind: u32) -> Self {
        let level_count = image.levels.len().min(MAX_LEVELS);
        let mut levels = [0; MAX_LEVELS];
        levels[..level_count].copy_from_slice(&image.levels[..level_count]);
        let mut size = image.size.map(|length| length.max(1));
        let bytes = u64::from(image.pitch) * u64::from(size[1]) * u64::from(size[2]);
        let mode = (image.format as u32) << mode::FORMAT
            | (channels(image) - 1) << mode::CHANNELS
            | (image.geometry as u32) << mode::GEOMETRY
            | u32::from(level_count > 1) << mode::MIPMAPPED
            | u32::from(bytes >> 31 != 0) << mode::LARGE
            | 1 << kind;
        if image.geometry == Geometry::Buffer {
            size[0] = image.size[0];
        }
        let (pitch, level_count) = (image.pitch, level_count as u32);
        Self { id, mode, size, pitch, level_count, levels, ..Self::default() }
    }

    pub fn handle(&self) -> u64 {
        u64::from(self.mode) << 32 | u64::from(self.id)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let signed = [self.level_bias, self.level_clamp[0], self.level_clamp[1]];
        let words = [self.id, self.mode].into_iter().chain(self.size);
        let words = words.chain([self.pitch, self.level_count]).chain(signed.map(|it| it as u32));
        let words = words.chain(self.unused).chain(self.border).flat_map(u32::to_le_bytes);
        words.chain(self.levels.into_iter().flat_map(u64::to_le_bytes)).collect()
    }
}

fn gives_integers(format: Format, if_narrow: bool) -> bool {
    use Format::*;
    matches!(format, U32 | S32) || if_narrow && matches!(format, U8 | S8 | U16 | S16)
}

fn channels(image: &Image) -> u32 {
    use Format::*;
    match image.format {
        U8 | S8 | U16 | S16 | U32 | S32 | F16 | F32 => image.channels.clamp(1, 4),
        Bc4 | Bc4Signed => 1,
        Bc5 | Bc5Signed => 2,
        Bc6h | Bc6hSigned => 3,
        Unorm1010102 | Bc1 | Bc2 | Bc3 | Bc7 => 4,
    }
}
