//! BLAS: each routine's checks, once for all devices, and its work in stream order.
//!
//! A routine is a method of [`Job`]. What reduces to a GEMM goes to the device's provider if that
//! has the form, and all else to the kernels in `kernels/blas`.

mod call;
mod copy;
mod element;
mod gemm;
mod hipblaslt;
mod host;
mod kernel;
mod onemkl;
mod provider;
mod rocblas;
mod routines;
mod storage;
mod strided;
pub mod tensile;
mod tiled;
mod view;

pub use call::{Call, Job, Operand, Scalar};
pub use copy::copy_lines;
pub use element::Element;
pub use gemm::Batches;
pub use host::pairs;
pub use kernel::epilogue::Activation;
pub use kernel::reduce::Reduction;
pub use kernel::rescale::Fp8;
pub use provider::open;
pub use routines::matmul::{Bias, Extras};
pub use routines::scaled::{Granularity, Scaling};
pub use routines::symmetric::Update;
pub use storage::Storage;
pub use strided::Symmetry;
pub use tiled::Tiling;

use element::Complex64;
use gemm::{Factor, Gemm, Matrix};
