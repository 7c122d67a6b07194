//! The operations of neural networks: each one's checks, once for all devices, and its work in stream
//! order.
//!
//! A convolution goes to the device's provider if that has its form. Products go to `libs/blas`, and
//! all else to the kernels in `kernels/dnn`.

pub mod convolution;
pub mod graph;
mod host;
pub mod layers;
pub mod pointwise;
pub mod sequences;
mod tensor;

pub use anywarp_blas::Element;
pub use tensor::{Blend, Layout, MOST_AXES, Tensor, read_on_host};

/// A file of `kernels/dnn`.
macro_rules! module {
    ($file:literal) => {
        anywarp_core::kernel::Module::new(include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../kernels/dnn/",
            $file
        )))
    };
}
use module;
