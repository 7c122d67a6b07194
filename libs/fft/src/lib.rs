//! Fourier transforms in one to three dimensions: their checks, once for all devices, and their work
//! in stream order. As in cuFFT, no transform is normalised.
//!
//! A [`Problem`] is what the program asks for, and a [`Plan`] runs it: on the device's provider, or
//! else on the kernels in `kernels/fft`. Those also copy to and from a layout that the provider lacks.

mod chirp;
mod host;
mod onemkl;
mod plan;
mod portable;
mod problem;
mod provider;
mod rearrange;
mod rocfft;
mod roots;
mod staging;
mod transform;

pub use plan::{Plan, work_bytes};
pub use problem::{Embedding, Problem};
pub use provider::open;
pub use transform::{Domain, Precision};
