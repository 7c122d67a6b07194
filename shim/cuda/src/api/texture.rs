//! Texture and surface objects.

use super::formats::{code, format, view_code, view_format};
use super::node_params::blank;
use super::sampling;
use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::texture::Role::{Surface, Texture};
use anywarp_runtime::texture::{Definition, Object, Resource, View};
use anywarp_runtime::{Handle, Result, fail};

fn resource(given: &CUDA_RESOURCE_DESC_v1) -> Result<Resource> {
    check_flags(given.flags, 0)?;
    // SAFETY: the union is plain data.
    let (array, mipmap, linear, pitched) =
        unsafe { (given.res.array, given.res.mipmap, given.res.linear, given.res.pitch2D) };
    Ok(match given.resType {
        CU_RESOURCE_TYPE_ARRAY => Resource::Array(array.hArray as Handle),
        CU_RESOURCE_TYPE_MIPMAPPED_ARRAY => Resource::Mipmap(mipmap.hMipmappedArray as Handle),
        CU_RESOURCE_TYPE_LINEAR => Resource::Linear {
            address: linear.devPtr,
            format: format(linear.format, linear.numChannels)?,
            bytes: linear.sizeInBytes,
        },
        CU_RESOURCE_TYPE_PITCH2D => Resource::Pitched {
            address: pitched.devPtr,
            format: format(pitched.format, pitched.numChannels)?,
            size: [pitched.width, pitched.height],
            pitch: pitched.pitchInBytes,
        },
        other => fail!(InvalidValue, "{other} is not a type of resource"),
    })
}

fn describe_resource(resource: Resource) -> CUDA_RESOURCE_DESC_v1 {
    let mut it: CUDA_RESOURCE_DESC_v1 = blank();
    it.resType = match resource {
        Resource::Array(array) => {
            it.res.array.hArray = array as _;
            CU_RESOURCE_TYPE_ARRAY
        }
        Resource::Mipmap(mipmap) => {
            it.res.mipmap.hMipmappedArray = mipmap as _;
            CU_RESOURCE_TYPE_MIPMAPPED_ARRAY
        }
        Resource::Linear { address, format, bytes } => {
            // SAFETY: the union is plain data.
            let linear = unsafe { &mut it.res.linear };
            (linear.devPtr, linear.sizeInBytes) = (address, bytes);
            (linear.format, linear.numChannels) = (code(format), format.channels);
            CU_RESOURCE_TYPE_LINEAR
        }
        Resource::Pitched { address, format, size, pitch } => {
            // SAFETY: the union is plain data.
            let rows = unsafe { &mut it.res.pitch2D };
            (rows.devPtr, [rows.width, rows.height], rows.pitchInBytes) = (address, size, pitch);
            (rows.format, rows.numChannels) = (code(format), format.channels);
            CU_RESOURCE_TYPE_PITCH2D
        }
    };
    it
}

fn view(given: &CUDA_RESOURCE_VIEW_DESC_v1) -> Result<View> {
    Ok(View {
        format: view_format(given.format)?,
        size: [given.width, given.height, given.depth],
        levels: [given.firstMipmapLevel, given.lastMipmapLevel],
        layers: [given.firstLayer, given.lastLayer],
    })
}

fn describe_view(view: View) -> CUDA_RESOURCE_VIEW_DESC_v1 {
    let mut it = CUDA_RESOURCE_VIEW_DESC_v1 { format: view_code(view.format), ..blank() };
    [it.width, it.height, it.depth] = view.size;
    [it.firstMipmapLevel, it.lastMipmapLevel] = view.levels;
    [it.firstLayer, it.lastLayer] = view.layers;
    it
}

entry_points! {
    fn cuTexObjectCreate(
        texture: Out<u64>, texels: In<CUDA_RESOURCE_DESC_v1>, sampler: In<CUDA_TEXTURE_DESC_v1>,
        part: In<CUDA_RESOURCE_VIEW_DESC_v1>,
    ) {
        let (resource, sampling) = (resource(texels.get()?)?, sampling::sampling(sampler.get()?)?);
        let view = part.optional().map(view).transpose()?;
        texture.fill(|| Object::create(Definition { role: Texture, resource, sampling, view }))
    }

    fn cuTexObjectDestroy(texture: u64) {
        Object::destroy(Texture, texture)
    }

    fn cuTexObjectGetResourceDesc(texels: Out<CUDA_RESOURCE_DESC_v1>, texture: u64) {
        texels.set(describe_resource(Object::get(Texture, texture)?.definition.resource))
    }

    fn cuTexObjectGetTextureDesc(sampler: Out<CUDA_TEXTURE_DESC_v1>, texture: u64) {
        sampler.set(sampling::describe(Object::get(Texture, texture)?.definition.sampling))
    }

    fn cuTexObjectGetResourceViewDesc(part: Out<CUDA_RESOURCE_VIEW_DESC_v1>, texture: u64) {
        match Object::get(Texture, texture)?.definition.view {
            Some(view) => part.set(describe_view(view)),
            None => fail!(InvalidValue, "the texture was made without a resource view"),
        }
    }

    fn cuSurfObjectCreate(surface: Out<u64>, texels: In<CUDA_RESOURCE_DESC_v1>) {
        surface.fill(|| Object::create(Definition::surface(resource(texels.get()?)?)))
    }

    fn cuSurfObjectDestroy(surface: u64) {
        Object::destroy(Surface, surface)
    }

    fn cuSurfObjectGetResourceDesc(texels: Out<CUDA_RESOURCE_DESC_v1>, surface: u64) {
        texels.set(describe_resource(Object::get(Surface, surface)?.definition.resource))
    }
}
