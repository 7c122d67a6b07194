//! Copies and sets.

use crate::entry::In;
use anywarp_abi::cuda::*;
use anywarp_runtime::array::Array;
use anywarp_runtime::memory::Location::{self, Any, Device, Host};
use anywarp_runtime::memory::Side;
use anywarp_runtime::submit::{self, Timing};
use anywarp_runtime::{Context, DefaultStream, Handle, Result, Stream, fail};

/// The stream that an operation goes to, and whether it was asked for as asynchronous.
#[derive(Clone, Copy)]
pub(super) struct Route(Handle, DefaultStream, Timing);

pub(super) fn sync(default: DefaultStream) -> Route {
    Route(0, default, Timing::Sync)
}

pub(super) fn on(stream: Handle, default: DefaultStream) -> Route {
    Route(stream, default, Timing::Async)
}

impl Route {
    pub(super) fn copy_box(self, (to, from, extent): (Side, Side, [usize; 3])) -> Result<()> {
        // SAFETY: the caller of the entry point vouches for its pageable memory.
        unsafe { submit::copy(&Stream::resolve(self.0, self.1)?, to, from, extent, self.2) }
    }

    fn copy(self, to: (u64, Location), from: (u64, Location), bytes: usize) -> Result<()> {
        self.copy_box((Side::linear(to.0, to.1), Side::linear(from.0, from.1), [bytes, 1, 1]))
    }

    fn fill(self, to: u64, pitch: usize, element: &[u8], size: [usize; 2]) -> Result<()> {
        submit::fill(&Stream::resolve(self.0, self.1)?, (to, pitch), element, size, self.2)
    }
}

fn side(
    (kind, host, device, array): (CUmemorytype, u64, CUdeviceptr, CUarray),
    origin: [usize; 3],
    [pitch, height]: [usize; 2],
    extent: [usize; 3],
) -> Result<Side> {
    let (address, location) = match kind {
        CU_MEMORYTYPE_HOST => (host, Host),
        CU_MEMORYTYPE_DEVICE => (device, Device),
        CU_MEMORYTYPE_UNIFIED => (device, Any),
        CU_MEMORYTYPE_ARRAY => return Array::side(array as Handle, origin, extent),
        _ => fail!(InvalidValue, "{kind} is not a memory type"),
    };
    let [width, rows, slices] = extent;
    if (1..width).contains(&pitch) && !extent.contains(&0) {
        fail!(InvalidValue, "rows of {width} bytes exceed the pitch, {pitch}");
    }
    // A pitch or a height of 0 means that there are no gaps.
    let pitch = if pitch == 0 && (rows > 1 || slices > 1) { width } else { pitch };
    let height = if height == 0 && slices > 1 { rows } else { height };
    Ok(Side { address, location, origin, pitch, height })
}

fn rectangle(it: &CUDA_MEMCPY2D) -> Result<(Side, Side, [usize; 3])> {
    let to = (it.dstMemoryType, it.dstHost as u64, it.dstDevice, it.dstArray);
    let from = (it.srcMemoryType, it.srcHost as u64, it.srcDevice, it.srcArray);
    let extent = [it.WidthInBytes, it.Height, 1];
    Ok((
        side(to, [it.dstXInBytes, it.dstY, 0], [it.dstPitch, 0], extent)?,
        side(from, [it.srcXInBytes, it.srcY, 0], [it.srcPitch, 0], extent)?,
        extent,
    ))
}

/// The plain and the peer descriptions have these fields in common.
macro_rules! cuboid {
    ($description:expr) => {{
        let it = $description.get()?;
        let to = (it.dstMemoryType, it.dstHost as u64, it.dstDevice, it.dstArray);
        let from = (it.srcMemoryType, it.srcHost as u64, it.srcDevice, it.srcArray);
        let extent = [it.WidthInBytes, it.Height, it.Depth];
        (
            side(to, [it.dstXInBytes, it.dstY, it.dstZ], [it.dstPitch, it.dstHeight], extent)?,
            side(from, [it.srcXInBytes, it.srcY, it.srcZ], [it.srcPitch, it.srcHeight], extent)?,
            extent,
        )
    }};
}

pub(super) fn cuboid_of(description: &CUDA_MEMCPY3D) -> Result<(Side, Side, [usize; 3])> {
    // SAFETY: a reference is a valid pointer.
    let description = unsafe { In::new(description) };
    Ok(cuboid!(description))
}

macro_rules! linear_copies {
    ($($to:ident <- $from:ident: $($sync:ident)|+, $($async:ident)|+;)*) => {$(
        entry_points! {
            fn $($sync)|+ (to: u64, from: u64, bytes: usize) {
                sync(DEFAULT).copy((to, $to), (from, $from), bytes)
            }

            fn $($async)|+ (to: u64, from: u64, bytes: usize, stream: Handle) {
                on(stream, DEFAULT).copy((to, $to), (from, $from), bytes)
            }
        }
    )*};
}

linear_copies! {
    Any <- Any: cuMemcpy | cuMemcpy_ptds, cuMemcpyAsync | cuMemcpyAsync_ptsz;
    Device <- Host: cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds,
        cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz;
    Host <- Device: cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds,
        cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz;
    Device <- Device: cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds,
        cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz;
}

macro_rules! sets {
    ($(
        $type:ty: $($sync:ident)|+, $($async:ident)|+, $($sync_2d:ident)|+, $($async_2d:ident)|+;
    )*) => {$(
        entry_points! {
            fn $($sync)|+ (to: CUdeviceptr, value: $type, count: usize) {
                sync(DEFAULT).fill(to, 0, &value.to_le_bytes(), [count, 1])
            }

            fn $($async)|+ (to: CUdeviceptr, value: $type, count: usize, stream: Handle) {
                on(stream, DEFAULT).fill(to, 0, &value.to_le_bytes(), [count, 1])
            }

            fn $($sync_2d)|+ (
                to: CUdeviceptr, pitch: usize, value: $type, count: usize, rows: usize,
            ) {
                sync(DEFAULT).fill(to, pitch, &value.to_le_bytes(), [count, rows])
            }

            fn $($async_2d)|+ (
                to: CUdeviceptr, pitch: usize, value: $type, count: usize, rows: usize,
                stream: Handle,
            ) {
                on(stream, DEFAULT).fill(to, pitch, &value.to_le_bytes(), [count, rows])
            }
        }
    )*};
}

sets! {
    u8: cuMemsetD8_v2 | cuMemsetD8_v2_ptds, cuMemsetD8Async | cuMemsetD8Async_ptsz,
        cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds, cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz;
    u16: cuMemsetD16_v2 | cuMemsetD16_v2_ptds, cuMemsetD16Async | cuMemsetD16Async_ptsz,
        cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds, cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz;
    u32: cuMemsetD32_v2 | cuMemsetD32_v2_ptds, cuMemsetD32Async | cuMemsetD32Async_ptsz,
        cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds, cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz;
}

entry_points! {
    fn cuMemcpyPeer | cuMemcpyPeer_ptds(
        to: CUdeviceptr, to_context: Handle, from: CUdeviceptr, from_context: Handle, bytes: usize,
    ) {
        Context::device_of(to_context).and_then(|_| Context::device_of(from_context))?;
        sync(DEFAULT).copy((to, Device), (from, Device), bytes)
    }

    fn cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz(
        to: CUdeviceptr, to_context: Handle, from: CUdeviceptr, from_context: Handle, bytes: usize,
        stream: Handle,
    ) {
        Context::device_of(to_context).and_then(|_| Context::device_of(from_context))?;
        on(stream, DEFAULT).copy((to, Device), (from, Device), bytes)
    }

    fn cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds(
        description: In<CUDA_MEMCPY2D>,
    ) {
        sync(DEFAULT).copy_box(rectangle(description.get()?)?)
    }

    fn cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz(
        description: In<CUDA_MEMCPY2D>, stream: Handle,
    ) {
        on(stream, DEFAULT).copy_box(rectangle(description.get()?)?)
    }

    fn cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds(description: In<CUDA_MEMCPY3D>) {
        sync(DEFAULT).copy_box(cuboid!(description))
    }

    fn cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz(
        description: In<CUDA_MEMCPY3D>, stream: Handle,
    ) {
        on(stream, DEFAULT).copy_box(cuboid!(description))
    }

    fn cuMemcpy3DPeer | cuMemcpy3DPeer_ptds(description: In<CUDA_MEMCPY3D_PEER>) {
        sync(DEFAULT).copy_box(cuboid!(description))
    }

    fn cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz(
        description: In<CUDA_MEMCPY3D_PEER>, stream: Handle,
    ) {
        on(stream, DEFAULT).copy_box(cuboid!(description))
    }
}
