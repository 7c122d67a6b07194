//! A length with a large prime factor in f64, as a convolution. [`crate::chirp`] has the algorithm.
//!
//! RustFFT's convolutions have lengths with factors of 3, where its roots of unity are a few steps off
//! in f64. 100,003 points then have an error of 7 steps, and 3 with the lengths that are chosen here.

use super::{Real, with_widest_vectors};
use crate::chirp::{chirp, filter, padded_length};
use num_complex::Complex;
use rustfft::algorithm::MixedRadix;
use rustfft::num_traits::Zero;
use rustfft::{Direction, Fft, FftDirection, FftPlanner, Length};
use std::sync::Arc;

/// RustFFT has a butterfly for each prime up to this one.
const LARGEST_BUTTERFLY: usize = 31;

/// For these Rader's algorithm convolves by a power of two.
const FERMAT_PRIMES: [usize; 2] = [257, 65537];

/// What is left of a length without the factors that RustFFT has passes for.
fn rough_part(mut length: usize) -> usize {
    for factor in [2, 3, 5, 7, 11] {
        while length.is_multiple_of(factor) {
            length /= factor;
        }
    }
    length
}

/// Unless RustFFT's own plan is as accurate.
pub fn plan<T: Real>(
    planner: &mut FftPlanner<T>,
    length: usize,
    direction: FftDirection,
) -> Option<Arc<dyn Fft<T>>> {
    let rough = rough_part(length);
    let is_large = rough > LARGEST_BUTTERFLY && !FERMAT_PRIMES.contains(&rough);
    if size_of::<T>() != size_of::<f64>() || !is_large {
        return None;
    }
    let bluestein = Arc::new(Bluestein::new(planner, rough, direction));
    Some(match length / rough {
        1 => bluestein,
        smooth => Arc::new(MixedRadix::new(planner.plan_fft(smooth, direction), bluestein)),
    })
}

struct Bluestein<T> {
    padded: Arc<dyn Fft<T>>,
    chirp: Vec<Complex<T>>,
    /// The filter's spectrum, over its length.
    filter: Vec<Complex<T>>,
}

impl<T: Real> Bluestein<T> {
    fn new(planner: &mut FftPlanner<T>, length: usize, direction: FftDirection) -> Self {
        let size = padded_length(length, &[1, 5, 7, 25]);
        let chirp = chirp(length, direction == FftDirection::Inverse);
        let mut spectrum = Vec::from_iter(filter(&chirp, size).map(T::nearest));
        let padded = planner.plan_fft(size, direction);
        padded.process(&mut spectrum);
        // The true spectrum is even, so the mean of its halves has less error.
        let scale = T::nearest((0.5 / size as f64).into()).re;
        let filter = (0..size).map(|k| (spectrum[k] + spectrum[(size - k) % size]) * scale);
        Self {
            padded,
            chirp: chirp.into_iter().map(T::nearest).collect(),
            filter: filter.collect(),
        }
    }

    /// Leaves the convolution at the start of `scratch`.
    fn convolve(&self, line: &[Complex<T>], scratch: &mut [Complex<T>]) {
        let (padded, scratch) = scratch.split_at_mut(self.filter.len());
        let (spectrum, scratch) = scratch.split_at_mut(self.filter.len());
        multiply(padded, line, &self.chirp, |x, chirp| x * chirp);
        padded[line.len()..].fill(Complex::zero());
        self.padded.process_outofplace_with_scratch(padded, spectrum, scratch);
        // Between two conjugations a transform is its own inverse.
        with_widest_vectors(
            #[inline(always)]
            || spectrum.iter_mut().zip(&self.filter).for_each(|(it, tap)| *it = (*it * tap).conj()),
        );
        self.padded.process_outofplace_with_scratch(spectrum, padded, scratch);
    }

    fn finish(&self, line: &mut [Complex<T>], convolution: &[Complex<T>]) {
        multiply(line, convolution, &self.chirp, |x, chirp| x.conj() * chirp);
    }
}

#[inline(always)]
fn multiply<N: Copy>(to: &mut [N], from: &[N], factors: &[N], product: impl Fn(N, N) -> N) {
    let triples = to.iter_mut().zip(from).zip(factors);
    with_widest_vectors(
        #[inline(always)]
        || triples.for_each(|((it, &x), &factor)| *it = product(x, factor)),
    );
}

impl<T: Real> Fft<T> for Bluestein<T> {
    fn process_with_scratch(&self, lines: &mut [Complex<T>], scratch: &mut [Complex<T>]) {
        for line in lines.chunks_mut(self.len()) {
            self.convolve(line, scratch);
            self.finish(line, scratch);
        }
    }

    fn process_immutable_with_scratch(
        &self,
        input: &[Complex<T>],
        output: &mut [Complex<T>],
        scratch: &mut [Complex<T>],
    ) {
        for (from, to) in input.chunks(self.len()).zip(output.chunks_mut(self.len())) {
            self.convolve(from, scratch);
            self.finish(to, scratch);
        }
    }

    fn process_outofplace_with_scratch(
        &self,
        input: &mut [Complex<T>],
        output: &mut [Complex<T>],
        scratch: &mut [Complex<T>],
    ) {
        self.process_immutable_with_scratch(input, output, scratch);
    }

    fn get_inplace_scratch_len(&self) -> usize {
        2 * self.filter.len() + self.padded.get_outofplace_scratch_len()
    }

    fn get_immutable_scratch_len(&self) -> usize {
        self.get_inplace_scratch_len()
    }

    fn get_outofplace_scratch_len(&self) -> usize {
        self.get_inplace_scratch_len()
    }
}

impl<T> Length for Bluestein<T> {
    fn len(&self) -> usize {
        self.chirp.len()
    }
}

impl<T: Real> Direction for Bluestein<T> {
    fn fft_direction(&self) -> FftDirection {
        self.padded.fft_direction()
    }
}
