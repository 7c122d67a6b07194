//! Texture and surface references, and what is bound to them.

use super::formats::format;
use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::module::{Function, Module};
use anywarp_runtime::texture::Role::{self, Surface, Texture};
use anywarp_runtime::texture::{ALIGNMENT, Reference, Resource};
use anywarp_runtime::{Handle, Result, fail};
use std::ffi::c_char;

/// `CU_TRSA_OVERRIDE_FORMAT`
const OVERRIDE_FORMAT: u32 = 1;

fn bound(role: Role, reference: Handle) -> Result<Option<Resource>> {
    Ok(Reference::get(role, reference)?.binding().resource)
}

fn bound_array(role: Role, reference: Handle) -> Result<Handle> {
    match bound(role, reference)? {
        Some(Resource::Array(array)) => Ok(array),
        _ => fail!(InvalidValue, "the reference is not bound to an array"),
    }
}

entry_points! {
    fn cuModuleGetTexRef(reference: Out<Handle>, module: Handle, name: In<c_char>) {
        reference.fill(|| Module::get(module)?.reference(Texture, &name.text()?))
    }

    fn cuModuleGetSurfRef(reference: Out<Handle>, module: Handle, name: In<c_char>) {
        reference.fill(|| Module::get(module)?.reference(Surface, &name.text()?))
    }

    fn cuTexRefCreate(reference: Out<Handle>) {
        reference.fill(Reference::create)
    }

    fn cuTexRefDestroy(reference: Handle) {
        Reference::get(Texture, reference)?.destroy()
    }

    // A kernel has all the references that it names anyway.
    fn cuParamSetTexRef(function: Handle, _unit: i32, reference: Handle) {
        Function::get(function)?;
        Reference::get(Texture, reference).map(drop)
    }

    fn cuTexRefSetArray(reference: Handle, array: Handle, flags: u32) {
        check_flags(flags, OVERRIDE_FORMAT)?;
        Reference::get(Texture, reference)?.bind(Resource::Array(array))
    }

    fn cuTexRefSetMipmappedArray(reference: Handle, mipmap: Handle, flags: u32) {
        check_flags(flags, OVERRIDE_FORMAT)?;
        Reference::get(Texture, reference)?.bind(Resource::Mipmap(mipmap))
    }

    fn cuSurfRefSetArray(reference: Handle, array: Handle, flags: u32) {
        check_flags(flags, 0)?;
        Reference::get(Surface, reference)?.bind(Resource::Array(array))
    }

    // A null address unbinds it.
    fn cuTexRefSetAddress_v2(offset: Out<usize>, reference: Handle, address: u64, bytes: usize) {
        let (reference, skipped) = (Reference::get(Texture, reference)?, address as usize % ALIGNMENT);
        let format = reference.binding().format;
        match address {
            0 => reference.change(|it| {
                it.resource = None;
                Ok(())
            }),
            _ => reference.bind(Resource::Linear { address, format, bytes }),
        }?;
        offset.offer(skipped);
        Ok(())
    }

    fn cuTexRefSetAddress2D_v2 | cuTexRefSetAddress2D_v3(
        reference: Handle, shape: In<CUDA_ARRAY_DESCRIPTOR>, address: u64, pitch: usize,
    ) {
        let it = shape.get()?;
        let (format, size) = (format(it.Format, it.NumChannels)?, [it.Width, it.Height]);
        Reference::get(Texture, reference)?.bind(Resource::Pitched { address, format, size, pitch })
    }

    fn cuTexRefGetArray(array: Out<Handle>, reference: Handle) {
        array.set(bound_array(Texture, reference)?)
    }

    fn cuSurfRefGetArray(array: Out<Handle>, reference: Handle) {
        array.set(bound_array(Surface, reference)?)
    }

    fn cuTexRefGetMipmappedArray(mipmap: Out<Handle>, reference: Handle) {
        match bound(Texture, reference)? {
            Some(Resource::Mipmap(handle)) => mipmap.set(handle),
            _ => fail!(InvalidValue, "the reference is not bound to a mipmapped array"),
        }
    }

    fn cuTexRefGetAddress_v2(start: Out<CUdeviceptr>, reference: Handle) {
        match bound(Texture, reference)? {
            Some(Resource::Linear { address, .. } | Resource::Pitched { address, .. }) => {
                start.set(address - address % ALIGNMENT as u64)
            }
            _ => fail!(InvalidValue, "the reference is not bound to an address"),
        }
    }
}
