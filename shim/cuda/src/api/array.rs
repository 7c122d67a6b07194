//! CUDA arrays, and the copies that reach their first row.

use super::copy::{Route, on, sync};
use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::array::{self, Array, Layout};
use anywarp_runtime::memory::Location::{self, Any, Device};
use anywarp_runtime::memory::Side;
use anywarp_runtime::{Handle, Result, fail};

/// The limits are those of NVIDIA's GPUs.
fn check_size(it: &CUDA_ARRAY3D_DESCRIPTOR) -> Result<()> {
    let size @ [width, height, depth] = [it.Width, it.Height, it.Depth];
    let has = |flags| it.Flags & flags != 0;
    let limits: &[[usize; 3]] = if has(CUDA_ARRAY3D_TEXTURE_GATHER) {
        if height == 0 || depth != 0 {
            fail!(InvalidValue, "only an array of two dimensions can be for gathering");
        }
        &[[32768, 32768, 0]]
    } else if has(CUDA_ARRAY3D_CUBEMAP) {
        &[[32768, 32768, 6 * 2046]]
    } else if has(CUDA_ARRAY3D_LAYERED) {
        &[[32768, 32768, 2048]]
    } else {
        &[[131072, 65536, 0], [16384; 3], [8192, 8192, 32768]]
    };
    if !limits.iter().any(|limit| size.iter().zip(limit).all(|(length, most)| length <= most)) {
        fail!(InvalidValue, "an array of {width}x{height}x{depth} is beyond the limits {limits:?}");
    }
    Ok(())
}

fn layout(it: &CUDA_ARRAY3D_DESCRIPTOR) -> Result<Layout> {
    const LAYERS: u32 = CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP;
    const USES: u32 = CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_TEXTURE_GATHER;
    let (format, channels, flags) = (it.Format, it.NumChannels, it.Flags);
    let channel_bytes = match format {
        CU_AD_FORMAT_UNSIGNED_INT8 | CU_AD_FORMAT_SIGNED_INT8 => 1,
        CU_AD_FORMAT_UNSIGNED_INT16 | CU_AD_FORMAT_SIGNED_INT16 | CU_AD_FORMAT_HALF => 2,
        CU_AD_FORMAT_UNSIGNED_INT32 | CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_FLOAT => 4,
        CU_AD_FORMAT_UNORM_INT_101010_2.. => {
            fail!(NotSupported, "normalised, compressed and video formats are not supported")
        }
        _ => fail!(InvalidValue, "{format:#x} is not an array format"),
    };
    if ![1, 2, 4].contains(&channels) {
        fail!(InvalidValue, "an array has 1, 2 or 4 channels, not {channels}");
    }
    if flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING) != 0 {
        fail!(NotSupported, "sparse arrays and deferred mapping are not supported");
    }
    check_flags(flags, LAYERS | USES)?;
    let faces = it.Depth == 6 || (flags & LAYERS == LAYERS && it.Depth.is_multiple_of(6));
    if flags & CUDA_ARRAY3D_CUBEMAP != 0 && !(faces && it.Width == it.Height) {
        fail!(InvalidValue, "a cubemap has six square faces");
    }
    check_size(it)?;
    Ok(Layout {
        size: [it.Width, it.Height, it.Depth],
        element_bytes: channel_bytes * channels as usize,
        layered: flags & LAYERS != 0,
        labels: [format, channels, flags],
    })
}

fn row(array: Handle, offset: usize, bytes: usize) -> Result<Side> {
    Array::get(array)?.side([offset, 0, 0], [bytes, 1, 1])
}

impl Route {
    fn fill_row(self, to: (Handle, usize), from: (u64, Location), bytes: usize) -> Result<()> {
        self.copy_box((row(to.0, to.1, bytes)?, Side::linear(from.0, from.1), [bytes, 1, 1]))
    }

    fn read_row(self, to: (u64, Location), from: (Handle, usize), bytes: usize) -> Result<()> {
        self.copy_box((Side::linear(to.0, to.1), row(from.0, from.1, bytes)?, [bytes, 1, 1]))
    }
}

entry_points! {
    fn cuArrayCreate_v2(array: Out<Handle>, descriptor: In<CUDA_ARRAY_DESCRIPTOR>) {
        let &CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = descriptor.get()?;
        let flat =
            CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 };
        array.fill(|| Array::create(layout(&flat)?))
    }

    fn cuArray3DCreate_v2(array: Out<Handle>, descriptor: In<CUDA_ARRAY3D_DESCRIPTOR>) {
        array.fill(|| Array::create(layout(descriptor.get()?)?))
    }

    fn cuArrayGetDescriptor_v2(descriptor: Out<CUDA_ARRAY_DESCRIPTOR>, array: Handle) {
        let Layout { size, labels: [Format, NumChannels, _], .. } = Array::get(array)?.layout;
        let [Width, Height, 0] = size else { fail!(InvalidValue, "the array has a depth") };
        descriptor.set(CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels })
    }

    fn cuArray3DGetDescriptor_v2(descriptor: Out<CUDA_ARRAY3D_DESCRIPTOR>, array: Handle) {
        let layout = Array::get(array)?.layout;
        let ([Width, Height, Depth], [Format, NumChannels, Flags]) = (layout.size, layout.labels);
        descriptor.set(CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Format, NumChannels, Flags })
    }

    fn cuArrayDestroy(array: Handle) {
        Array::destroy(array)
    }

    fn cuMipmappedArrayCreate(
        mipmap: Out<Handle>, descriptor: In<CUDA_ARRAY3D_DESCRIPTOR>, levels: u32,
    ) {
        mipmap.fill(|| array::create_mipmap(layout(descriptor.get()?)?, levels))
    }

    fn cuMipmappedArrayGetLevel(array: Out<Handle>, mipmap: Handle, level: u32) {
        array.set(array::mipmap_level(mipmap, level)?)
    }

    fn cuMipmappedArrayDestroy(mipmap: Handle) {
        array::destroy_mipmap(mipmap)
    }

    fn cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds(to: Handle, offset: usize, from: u64, bytes: usize) {
        sync(DEFAULT).fill_row((to, offset), (from, Any), bytes)
    }

    fn cuMemcpyHtoAAsync_v2 | cuMemcpyHtoAAsync_v2_ptsz(
        to: Handle, offset: usize, from: u64, bytes: usize, stream: Handle,
    ) {
        on(stream, DEFAULT).fill_row((to, offset), (from, Any), bytes)
    }

    fn cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds(to: Handle, offset: usize, from: u64, bytes: usize) {
        sync(DEFAULT).fill_row((to, offset), (from, Device), bytes)
    }

    fn cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds(to: u64, from: Handle, offset: usize, bytes: usize) {
        sync(DEFAULT).read_row((to, Any), (from, offset), bytes)
    }

    fn cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz(
        to: u64, from: Handle, offset: usize, bytes: usize, stream: Handle,
    ) {
        on(stream, DEFAULT).read_row((to, Any), (from, offset), bytes)
    }

    fn cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds(to: u64, from: Handle, offset: usize, bytes: usize) {
        sync(DEFAULT).read_row((to, Device), (from, offset), bytes)
    }

    fn cuMemcpyAtoA_v2 | cuMemcpyAtoA_v2_ptds(
        to: Handle, to_offset: usize, from: Handle, from_offset: usize, bytes: usize,
    ) {
        let (to, from) = (row(to, to_offset, bytes)?, row(from, from_offset, bytes)?);
        sync(DEFAULT).copy_box((to, from, [bytes, 1, 1]))
    }
}
