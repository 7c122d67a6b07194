//! CUDA arrays, and the copies that reach their first row.

use super::copy::{Route, on, sync};
use super::formats::{code, flags_of, format, set_switches};
use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_runtime::array::{Array, Layout, Mipmap};
use anywarp_runtime::memory::Location::{self, Any, Device};
use anywarp_runtime::memory::Side;
use anywarp_runtime::{Handle, Result, fail};

fn uses(it: &mut Layout) -> [(u32, &mut bool); 4] {
    [
        (CUDA_ARRAY3D_LAYERED, &mut it.layered),
        (CUDA_ARRAY3D_CUBEMAP, &mut it.cubemap),
        (CUDA_ARRAY3D_SURFACE_LDST, &mut it.for_surfaces),
        (CUDA_ARRAY3D_TEXTURE_GATHER, &mut it.for_gathers),
    ]
}

fn layout(it: &CUDA_ARRAY3D_DESCRIPTOR) -> Result<Layout> {
    if it.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING) != 0 {
        fail!(NotSupported, "sparse arrays and deferred mapping are not supported");
    }
    let (size, format) = ([it.Width, it.Height, it.Depth], format(it.Format, it.NumChannels)?);
    let [layered, cubemap, for_surfaces, for_gathers] = [false; 4];
    let mut layout = Layout { size, format, layered, cubemap, for_surfaces, for_gathers };
    set_switches(uses(&mut layout), it.Flags).map(|()| layout)
}

fn describe(array: Handle) -> Result<CUDA_ARRAY3D_DESCRIPTOR> {
    let mut layout @ Layout { size: [Width, Height, Depth], format, .. } =
        Array::get(array)?.layout;
    let (Format, NumChannels, Flags) = (code(format), format.channels, flags_of(uses(&mut layout)));
    Ok(CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Format, NumChannels, Flags })
}

fn row(array: Handle, offset: usize, bytes: usize) -> Result<Side> {
    Array::side(array, [offset, 0, 0], [bytes, 1, 1])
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
        let CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, .. } =
            describe(array)?
        else {
            fail!(InvalidValue, "the array has a depth")
        };
        descriptor.set(CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels })
    }

    fn cuArray3DGetDescriptor_v2(descriptor: Out<CUDA_ARRAY3D_DESCRIPTOR>, array: Handle) {
        descriptor.set(describe(array)?)
    }

    fn cuArrayDestroy(array: Handle) {
        Array::destroy(array)
    }

    fn cuMipmappedArrayCreate(
        mipmap: Out<Handle>, descriptor: In<CUDA_ARRAY3D_DESCRIPTOR>, levels: u32,
    ) {
        mipmap.fill(|| Mipmap::create(layout(descriptor.get()?)?, levels))
    }

    fn cuMipmappedArrayGetLevel(array: Out<Handle>, mipmap: Handle, level: u32) {
        array.set(Mipmap::get(mipmap)?.level(level)?)
    }

    fn cuMipmappedArrayDestroy(mipmap: Handle) {
        Mipmap::destroy(mipmap)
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
