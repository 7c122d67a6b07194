//! `cublasSgemm` on the CPU device, beside the library beneath it on the same matrices.

use super::{Figure, Job, best, outcome, seconds, worker};
use crate::{Options, drivers};
use anyhow::{Context, Result, ensure};
use libloading::Library;
use std::{env, ffi::c_void, ptr::null_mut};

const SIDES: [usize; 3] = [512, 1024, 2048];

type Handle = *mut c_void;
#[rustfmt::skip]
type CudaGemm = unsafe extern "C" fn(
    Handle, i32, i32, i32, i32, i32, &f32, u64, i32, u64, i32, &f32, u64, i32,
) -> u32;
type HostGemm =
    unsafe extern "C" fn(i32, i32, i32, i32, i32, i32, f32, u64, i32, u64, i32, f32, u64, i32);

pub fn figures(options: &Options) -> Result<Vec<Figure>> {
    let library = options.openblas.as_ref().context("no OpenBLAS is given")?;
    let (times, _) =
        outcome(worker(Job::Products, &[], options)?.env("ANYWARP_CPU_BLAS", library))?;
    let figure = |(n, times): (usize, &[f64])| {
        let rate = |time: f64| 2e-9 * n.pow(3) as f64 / time;
        Figure::new(format!("`cublasSgemm`, n = {n}"), "GFLOP/s", rate(times[0]))
            .beside("OpenBLAS", rate(times[1]))
    };
    Ok(SIDES.into_iter().zip(times.chunks(2)).map(figure).collect())
}

/// For each size, the seconds through anywarp and without it.
pub fn time(options: &Options) -> Result<Vec<f64>> {
    const COLUMN_MAJOR: i32 = 102;
    const PLAIN: i32 = 111;
    let driver = drivers::anywarp(options)?;
    let mut handle = null_mut();
    // SAFETY: the libraries stay loaded, and these are their functions' types.
    let (cuda_gemm, host_gemm) = unsafe {
        let open = |path| Library::new(path).map(|library| &*Box::leak(Box::new(library)));
        let cublas = open(options.dist.join("lib/libcublas.so.12").into_os_string())?;
        let host = open(env::var_os("ANYWARP_CPU_BLAS").context("no library is named")?)?;
        let create = cublas.get::<unsafe extern "C" fn(*mut Handle) -> u32>(b"cublasCreate_v2")?;
        ensure!(create(&mut handle) == 0, "cublasCreate failed");
        (*cublas.get::<CudaGemm>(b"cublasSgemm_v2")?, *host.get::<HostGemm>(b"cblas_sgemm")?)
    };
    let mut times = Vec::new();
    for side in SIDES {
        let (n, count) = (side as i32, side * side);
        let mut matrices = [0u64; 4];
        for (address, modulus) in matrices.iter_mut().zip([5, 7, 3, 2]) {
            *address = driver.allocate(4 * count)?;
            // SAFETY: the CPU device's memory is the host's.
            let elements = unsafe { std::slice::from_raw_parts_mut(*address as *mut f32, count) };
            (0..).zip(elements).for_each(|(index, it): (u32, _)| *it = (index % modulus) as f32);
        }
        let [a, b, ours, theirs] = matrices;
        times.extend(best(if side < 2048 { 100 } else { 15 }, || {
            let through = seconds(|| {
                // SAFETY: the matrices are n by n.
                let status =
                    unsafe { cuda_gemm(handle, 0, 0, n, n, n, &1.0, a, n, b, n, &0.0, ours, n) };
                ensure!(status == 0, "cublasSgemm failed with {status}");
                Ok(driver.synchronize()?)
            })?;
            let direct = seconds(|| {
                // SAFETY: as above.
                unsafe {
                    host_gemm(COLUMN_MAJOR, PLAIN, PLAIN, n, n, n, 1.0, a, n, b, n, 0.0, theirs, n)
                };
                Ok(())
            })?;
            Ok([through, direct])
        })?);
        // SAFETY: as above, and nothing writes them now.
        let [ours, theirs] =
            [ours, theirs].map(|it| unsafe { std::slice::from_raw_parts(it as *const f32, count) });
        ensure!(ours == theirs, "the two products of size {n} differ");
    }
    Ok(times)
}
