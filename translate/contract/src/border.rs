//! The border colour, which an H100 converts to the texel's format before it filters.

use crate::texture::Format;

/// One channel, as the kernel holds a decoded texel's. The first `srgb_channels` are encoded so.
pub fn convert(
    bits: u32,
    format: Format,
    integer: bool,
    channel: usize,
    srgb_channels: usize,
) -> u32 {
    use Format::*;
    let value = f32::from_bits(bits);
    let (width, signed) = match format {
        U32 | S32 | F32 => return bits,
        F16 | Bc6h | Bc6hSigned => return half_towards_zero(value),
        U8 | Bc1 | Bc2 | Bc3 | Bc7 => (8, false),
        S8 => (8, true),
        U16 | Bc4 | Bc5 => (16, false),
        S16 | Bc4Signed | Bc5Signed => (16, true),
        Unorm1010102 => (if channel == 3 { 2 } else { 10 }, false),
    };
    let mask = (1 << width) - 1;
    if integer {
        return bits & mask;
    }
    let mut value = f64::from(value).clamp(if signed { -1.0 } else { 0.0 }, 1.0);
    if channel < srgb_channels {
        value =
            if value < 0.0031308 { 12.92 * value } else { 1.055 * value.powf(1.0 / 2.4) - 0.055 };
    }
    let size = width - u32::from(signed);
    let sixteenths = (value.abs() * f64::from(16 << size)) as u32;
    let magnitude = (sixteenths - (sixteenths >> size) + 7) >> 4;
    (if value < 0.0 { magnitude.wrapping_neg() } else { magnitude }) & mask
}

fn half_towards_zero(value: f32) -> u32 {
    let (sign, size) = (value.to_bits() >> 31 << 15, value.abs());
    sign | match size {
        _ if size.is_nan() => 0x7fff,
        f32::INFINITY => 0x7c00,
        _ if size < 1.0 / 16384.0 => (size * 16_777_216.0) as u32,
        _ => ((size.to_bits() >> 13) - (112 << 10)).min(0x7bff),
    }
}
