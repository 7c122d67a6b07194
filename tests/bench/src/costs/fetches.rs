//! Texture fetches on the CPU device, beside plain loads of the same floats.

use super::{Figure, Job, best, outcome, seconds, worker};
use crate::{Options, drivers};
use anyhow::{Result, ensure};
use anywarp_driver::{Launch, abi::*, call};
use std::ffi::CString;
use std::ptr::{from_ref, null};

const SIDE: u32 = 512;
const THREADS: u32 = 1 << 16;
const TRIPS: u32 = 64;

const LOAD: &str = "mad.wide.u32 at, index, 4, texels; ld.global.f32 v0, [at];";
const FETCH: &str = "tex.1d.v4.f32.s32 {v0, v1, v2, v3}, [line, {index}];";
/// In the middle of a texel, so that it gives the same sums.
const FILTER: &str = "and.b32 x, index, 511; shr.u32 y, index, 9; cvt.rn.f32.u32 x, x;
    cvt.rn.f32.u32 y, y; add.f32 x, x, 0.5; add.f32 y, y, 0.5;
    tex.2d.v4.f32.f32 {v0, v1, v2, v3}, [plane, {x, y}];";

pub fn figures(options: &Options) -> Result<Vec<Figure>> {
    let (times, _) = outcome(&mut worker(Job::Fetches, &[], options)?)?;
    let figure = |name, time: f64| Figure::new(name, "ns", time).beside("A load", times[0]);
    Ok(vec![figure("`tex1Dfetch` of a float", times[1]), figure("A filtered `tex2D`", times[2])])
}

/// Each thread adds up floats from scattered places among the first 4,096.
fn kernel(read: &str) -> String {
    format!(
        ".version 8.0 .target sm_86 .address_size 64
        .entry sum(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u64 p3) {{
        .reg .b64 out, texels, line, plane, at; .reg .b32 id, index, trip, x, y, v<4>, total;
        .reg .pred more; ld.param.u64 out, [p0]; ld.param.u64 texels, [p1];
        ld.param.u64 line, [p2]; ld.param.u64 plane, [p3];
        mov.u32 id, %ctaid.x; mov.u32 x, %tid.x; mad.lo.u32 id, id, 256, x;
        mov.u32 trip, 0; mov.b32 total, 0;
        NEXT: xor.b32 index, id, trip; mul.lo.u32 index, index, 2654435761; shr.u32 index, index, 20;
        {read} add.f32 total, total, v0;
        add.u32 trip, trip, 1; setp.lt.u32 more, trip, {TRIPS}; @more bra NEXT;
        mad.wide.u32 at, id, 4, out; st.global.f32 [at], total; }}"
    )
}

/// The nanoseconds for a load, a fetch and a filtered fetch.
pub fn time(options: &Options) -> Result<Vec<f64>> {
    let (driver, side) = (drivers::anywarp(options)?, SIDE as usize);
    let texels = driver.allocate_with(&Vec::from_iter((0..SIDE * SIDE).map(|it| it as f32)))?;
    let mut values = [driver.allocate(4 * THREADS as usize)?, texels, 0, 0];
    // SAFETY: zeros suit both structures, whose unions hold plain numbers. Each call writes a handle.
    unsafe {
        let (mut it, mut sampler): (CUDA_RESOURCE_DESC_st, CUDA_TEXTURE_DESC_st) =
            std::mem::zeroed();
        let linear = &mut it.res.linear;
        (linear.devPtr, linear.format, linear.numChannels) = (texels, CU_AD_FORMAT_FLOAT, 1);
        (linear.sizeInBytes, it.resType) = (4 * side * side, CU_RESOURCE_TYPE_LINEAR);
        call!(driver, cuTexObjectCreate(&mut values[2], &it, &sampler, null()))?;
        // It starts with the same three fields.
        let pitched = &mut it.res.pitch2D;
        (pitched.width, pitched.height, pitched.pitchInBytes) = (side, side, 4 * side);
        (it.resType, sampler.filterMode) = (CU_RESOURCE_TYPE_PITCH2D, CU_TR_FILTER_MODE_LINEAR);
        call!(driver, cuTexObjectCreate(&mut values[3], &it, &sampler, null()))?;
    }
    let arguments = values.each_ref().map(|it| from_ref(it).cast());
    let (mut times, mut sums) = (Vec::new(), Vec::new());
    for read in [LOAD, FETCH, FILTER] {
        let function = driver.function(driver.load_ptx(&CString::new(kernel(read))?)?, c"sum")?;
        let launch = Launch::new(function, [THREADS / 256, 1, 1], [256, 1, 1]);
        let run = || {
            // SAFETY: the arguments are the kernel's.
            unsafe { driver.launch(&Launch { arguments: &arguments, ..launch }) }?;
            Ok(driver.synchronize()?)
        };
        let [time] = best(30, || Ok([seconds(run)?]))?;
        times.push(1e9 * time / f64::from(THREADS * TRIPS));
        sums.push(driver.download::<f32>(values[0], THREADS as usize)?);
    }
    ensure!(sums.iter().all(|it| *it == sums[0]), "the fetches and the loads differ");
    Ok(times)
}
