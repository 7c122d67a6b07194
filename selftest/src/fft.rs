//! cuFFT's transforms, against the definition.

use crate::check::Check;
use crate::session::{Place, Session, succeed};
use anyhow::{Result, ensure};
use anywarp_abi::cufft::{CUFFT_C2C, CUFFT_D2Z, CUFFT_FORWARD, CUFFT_R2C, CUFFT_Z2Z};
use anywarp_driver::Element;
use num_complex::Complex64;
use std::f64::consts::TAU;

const BATCH: usize = 3;

/// With many factors, and a prime.
const LENGTHS: [usize; 2] = [360, 97];

type Plan = unsafe extern "C" fn(&mut i32, i32, i32, i32) -> u32;
type Execute = unsafe extern "C" fn(i32, u64, u64, i32) -> u32;
type Destroy = unsafe extern "C" fn(i32) -> u32;

trait Real: Element + From<i8> + Into<f64> {
    const EPSILON: f64;
    /// cuFFT's complex transform, and its real one.
    const KINDS: [i32; 2];
}

impl Real for f32 {
    const EPSILON: f64 = f32::EPSILON as f64;
    const KINDS: [i32; 2] = [CUFFT_C2C, CUFFT_R2C];
}

impl Real for f64 {
    const EPSILON: f64 = f64::EPSILON;
    const KINDS: [i32; 2] = [CUFFT_Z2Z, CUFFT_D2Z];
}

pub fn checks() -> Vec<Check> {
    let library: (_, fn() -> _) = ("FFT", || anywarp_fft::open().ok());
    let single = Check::of_library(library, "FFT in f32", every_kind::<f32>);
    single.into_iter().chain(Check::of_library(library, "FFT in f64", every_kind::<f64>)).collect()
}

fn every_kind<T: Real>(session: &Session) -> Result<()> {
    LENGTHS.into_iter().try_for_each(|length| {
        [false, true].into_iter().try_for_each(|is_real| verify::<T>(session, length, is_real))
    })
}

fn verify<T: Real>(session: &Session, length: usize, is_real: bool) -> Result<()> {
    let (parts, bins) = if is_real { (1, length / 2 + 1) } else { (2, length) };
    let sample = |index: usize| T::from((index * index % 101 % 9) as i8 - 4);
    let input = Vec::from_iter((0..BATCH * length * parts).map(sample));
    let from = session.place(Place::Device, &input)?;
    let to = session.place(Place::Device, &vec![T::default(); 2 * BATCH * bins])?;
    let (cufft, mut plan) = (session.library("libcufft.so.12")?, 0);
    // SAFETY: these are the types in NVIDIA's headers, and the buffers have room.
    unsafe {
        let kind = T::KINDS[usize::from(is_real)];
        succeed(
            "cufftPlan1d",
            cufft.get::<Plan>(b"cufftPlan1d")?(&mut plan, length as i32, kind, BATCH as i32),
        )?;
        succeed(
            "cufftXtExec",
            cufft.get::<Execute>(b"cufftXtExec")?(plan, from, to, CUFFT_FORWARD),
        )?;
        session.driver.synchronize()?;
        succeed("cufftDestroy", cufft.get::<Destroy>(b"cufftDestroy")?(plan))?;
    }

    let number = |it: &[T]| Complex64::new(it[0].into(), it.get(1).map_or(0.0, |&im| im.into()));
    let output = session.driver.download::<T>(to, 2 * BATCH * bins)?;
    for (index, found) in output.chunks(2).map(number).enumerate() {
        let (line, bin) = (&input[index / bins * length * parts..][..length * parts], index % bins);
        let root = |j: usize| Complex64::cis(-TAU * (j * bin % length) as f64 / length as f64);
        let expected: Complex64 =
            line.chunks(parts).enumerate().map(|(j, it)| number(it) * root(j)).sum();
        // The sum above has errors of its own. They and the transform's scale with the line's norm.
        let norm = line.iter().map(|&it| it.into().powi(2)).sum::<f64>().sqrt();
        ensure!(
            (found - expected).norm() <= 32.0 * T::EPSILON * (norm + expected.norm()),
            "of {length} points, number {bin} is {found}, and should be {expected}"
        );
    }
    Ok(())
}
