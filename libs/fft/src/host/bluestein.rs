//! A length with a large prime factor in f64, as a convolution whose length is a power of two.
//!
//! RustFFT's roots of unity are a few steps off in f64 unless their count is a power of two, and with
//! them a large prime has twice the error that it has here. [`crate::chirp`] has the algorithm.

use super::Real;
use crate::chirp::{chirp, filter};
use num_complex::Complex;
use rustfft::num_traits::Zero;
use rustfft::{Direction, Fft, FftDirection, FftPlanner, Length};
use std::sync::Arc;

const LARGE_PRIME: usize = 32;

pub fn is_more_accurate<T>(mut length: usize) -> bool {
    for factor in 2..LARGE_PRIME.min(length + 1) {
        while length.is_multiple_of(factor) {
            length /= factor;
        }
    }
    // Rader's algorithm already gives a prime such as 65537 a power of two.
    size_of::<T>() == size_of::<f64>() && length > 1 && !(length - 1).is_power_of_two()
}

pub struct Bluestein<T> {
    padded: Arc<dyn Fft<T>>,
    chirp: Vec<Complex<T>>,
    /// The filter's spectrum, over its length.
    filter: Vec<Complex<T>>,
}

impl<T: Real> Bluestein<T> {
    pub fn new(planner: &mut FftPlanner<T>, length: usize, direction: FftDirection) -> Self {
        let size = (2 * length - 1).next_power_of_two();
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

    /// Leaves the result at the start of `scratch`.
    fn transform(&self, line: &[Complex<T>], scratch: &mut [Complex<T>]) {
        let (padded, scratch) = scratch.split_at_mut(self.filter.len());
        padded.iter_mut().zip(line).zip(&self.chirp).for_each(|((it, x), c)| *it = x * c);
        padded[line.len()..].fill(Complex::zero());
        self.padded.process_with_scratch(padded, scratch);
        // Between two conjugations a transform is its own inverse.
        padded.iter_mut().zip(&self.filter).for_each(|(it, tap)| *it = (*it * tap).conj());
        self.padded.process_with_scratch(padded, scratch);
        padded.iter_mut().zip(&self.chirp).for_each(|(it, c)| *it = it.conj() * c);
    }
}

impl<T: Real> Fft<T> for Bluestein<T> {
    fn process_with_scratch(&self, lines: &mut [Complex<T>], scratch: &mut [Complex<T>]) {
        for line in lines.chunks_mut(self.len()) {
            self.transform(line, scratch);
            line.copy_from_slice(&scratch[..self.len()]);
        }
    }

    fn process_immutable_with_scratch(
        &self,
        input: &[Complex<T>],
        output: &mut [Complex<T>],
        scratch: &mut [Complex<T>],
    ) {
        for (from, to) in input.chunks(self.len()).zip(output.chunks_mut(self.len())) {
            self.transform(from, scratch);
            to.copy_from_slice(&scratch[..self.len()]);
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
        self.filter.len() + self.padded.get_inplace_scratch_len()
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
