//! RustFFT by itself: on as many threads as the batch can use, or on one if that is faster.

use super::{Real, Size, best_seconds};
use anyhow::Result;
use rayon::prelude::*;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

/// Real lines go through RealFFT, which RustFFT's documentation points to. It uses up its input.
pub fn seconds<T: Real>(size: Size, input: &[T], output: &mut [Complex<T>]) -> Result<f64> {
    let (length, bins) = (size.length, size.bins());
    let complex = FftPlanner::new().plan_fft_forward(if size.is_real { 1 } else { length });
    let real =
        realfft::RealFftPlanner::new().plan_fft_forward(if size.is_real { length } else { 2 });
    let scratch = complex.get_immutable_scratch_len().max(real.get_scratch_len());
    let mut best = f64::INFINITY;
    for threads in [1, rayon::current_num_threads().min(size.batch)] {
        let share = size.batch.div_ceil(threads);
        let mut rooms = vec![vec![Complex::default(); scratch]; threads];
        let mut input = input.to_vec();
        let work = |((from, to), scratch): ((&mut [T], &mut [_]), &mut Vec<_>)| {
            if !size.is_real {
                return complex.process_immutable_with_scratch(
                    bytemuck::cast_slice(from),
                    to,
                    scratch,
                );
            }
            for (from, to) in from.chunks_mut(length).zip(to.chunks_mut(bins)) {
                real.process_with_scratch(from, to, scratch).expect("the lengths fit");
            }
        };
        let (original, parts) = (input.clone(), input.len() / size.batch * share);
        best = best.min(best_seconds(|stopwatch| {
            if size.is_real {
                input.copy_from_slice(&original);
            }
            stopwatch.time(|| match threads {
                1 => work(((&mut input, output), &mut rooms[0])),
                _ => input
                    .par_chunks_mut(parts)
                    .zip(output.par_chunks_mut(bins * share))
                    .zip(&mut rooms)
                    .for_each(work),
            });
            Ok(())
        })?);
    }
    Ok(best)
}
