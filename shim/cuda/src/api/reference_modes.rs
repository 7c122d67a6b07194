//! The format and the sampler of a texture reference, one field to a function.

use super::formats::{code, format};
use super::sampling::{describe, sampling};
use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_runtime::texture::{Reference, Role::Texture};
use anywarp_runtime::{Handle, Result, fail};

fn get(reference: Handle) -> Result<CUDA_TEXTURE_DESC_v1> {
    Ok(describe(Reference::get(Texture, reference)?.binding().sampling))
}

fn set(reference: Handle, edit: impl FnOnce(&mut CUDA_TEXTURE_DESC_v1)) -> Result<()> {
    Reference::get(Texture, reference)?.change(|binding| {
        let mut description = describe(binding.sampling);
        edit(&mut description);
        sampling(&description).map(|it| binding.sampling = it)
    })
}

fn axis(dimension: i32) -> Result<usize> {
    if !(0..3).contains(&dimension) {
        fail!(InvalidValue, "the dimension is {dimension}, not 0, 1 or 2");
    }
    Ok(dimension as usize)
}

macro_rules! fields {
    ($($field:ident: $type:ty, $set:ident, $get:ident;)*) => {$(
        entry_points! {
            fn $set(reference: Handle, value: $type) {
                set(reference, |it| it.$field = value)
            }

            fn $get(value: Out<$type>, reference: Handle) {
                value.set(get(reference)?.$field)
            }
        }
    )*};
}

fields! {
    filterMode: CUfilter_mode, cuTexRefSetFilterMode, cuTexRefGetFilterMode;
    flags: u32, cuTexRefSetFlags, cuTexRefGetFlags;
    maxAnisotropy: u32, cuTexRefSetMaxAnisotropy, cuTexRefGetMaxAnisotropy;
    mipmapFilterMode: CUfilter_mode, cuTexRefSetMipmapFilterMode, cuTexRefGetMipmapFilterMode;
    mipmapLevelBias: f32, cuTexRefSetMipmapLevelBias, cuTexRefGetMipmapLevelBias;
}

entry_points! {
    fn cuTexRefSetFormat(reference: Handle, code: CUarray_format, channels: u32) {
        let format = format(code, channels);
        Reference::get(Texture, reference)?.change(|it| format.map(|format| it.format = format))
    }

    fn cuTexRefGetFormat(name: Out<CUarray_format>, channels: Out<u32>, reference: Handle) {
        let format = Reference::get(Texture, reference)?.binding().format;
        name.offer(code(format));
        channels.offer(format.channels);
        Ok(())
    }

    fn cuTexRefSetAddressMode(reference: Handle, dimension: i32, mode: CUaddress_mode) {
        let axis = axis(dimension)?;
        set(reference, |it| it.addressMode[axis] = mode)
    }

    fn cuTexRefGetAddressMode(mode: Out<CUaddress_mode>, reference: Handle, dimension: i32) {
        mode.set(get(reference)?.addressMode[axis(dimension)?])
    }

    fn cuTexRefSetMipmapLevelClamp(reference: Handle, least: f32, most: f32) {
        set(reference, |it| (it.minMipmapLevelClamp, it.maxMipmapLevelClamp) = (least, most))
    }

    fn cuTexRefGetMipmapLevelClamp(least: Out<f32>, most: Out<f32>, reference: Handle) {
        let it = get(reference)?;
        least.set(it.minMipmapLevelClamp).and_then(|()| most.set(it.maxMipmapLevelClamp))
    }

    fn cuTexRefSetBorderColor(reference: Handle, colour: In<[f32; 4]>) {
        let colour = *colour.get()?;
        set(reference, |it| it.borderColor = colour)
    }

    fn cuTexRefGetBorderColor(colour: Out<[f32; 4]>, reference: Handle) {
        colour.set(get(reference)?.borderColor)
    }
}
