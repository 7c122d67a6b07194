//! The sequences of Bluestein's algorithm, which makes a transform of any length a convolution.
//!
//! As 2jk = j² + k² - (k - j)², the transform is X[k] = c[k] · Σ x[j] c[j] · conj(c[k - j]), with the
//! chirp c[j] = W^(j² / 2). Two transforms of any length from 2n - 1 compute that sum. For three
//! numbers padded to eight, the filter is conj [c0, c1, c2, 0, 0, 0, c2, c1].

use crate::roots::Roots;
use num_complex::Complex64;

pub fn chirp(length: usize, is_inverse: bool) -> Vec<Complex64> {
    let half_turns = Roots::new(2 * length, is_inverse);
    let root = |j: u128| half_turns.get((j * j % (2 * length as u128)) as usize);
    (0..length as u128).map(root).collect()
}

pub fn filter(chirp: &[Complex64], padded: usize) -> impl Iterator<Item = Complex64> {
    (0..padded).map(move |j| chirp.get(j.min(padded - j)).map_or(Complex64::ZERO, Complex64::conj))
}

/// The shortest convolution whose length is a power of two times one of the `odd_factors`.
pub fn padded_length(length: usize, odd_factors: &[usize]) -> usize {
    let at_least = |odd: &usize| odd * (2 * length - 1).div_ceil(*odd).next_power_of_two();
    odd_factors.iter().map(at_least).fold(usize::MAX, usize::min)
}
