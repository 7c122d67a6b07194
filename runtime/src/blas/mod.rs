//! cuBLAS's routines: their checks, once for all devices, and their work in stream order.
//!
//! Each routine is a method of [`Job`]. What reduces to a matrix product goes to the device's BLAS
//! if that has the form, and all else to the kernels in `kernel`.

mod call;
mod factorise;
mod general;
mod givens;
mod kernel;
mod level1;
mod matmul;
mod product;
mod scratch;
mod symmetric;
mod triangular;
mod view;
mod writer;

pub use anywarp_device::blas::{Batches, Element};
pub use call::{Call, Job, Operand, Scalar};
pub use kernel::epilogue::Activation;
pub use kernel::reduce::Reduction;
pub use matmul::{Bias, Extras};
pub use product::Symmetry;
pub use symmetric::Update;

use crate::{Context, Handle, Primary, Result, current, driver, log};

/// The current context. As under the CUDA runtime, a thread that has none gets the first device's
/// primary context, and one that was reset starts again. Either stays retained.
pub fn attach() -> Result<Handle> {
    driver::init()?;
    match current::handle() {
        0 => current::set(driver::device(0)?.primary.retain()?)?,
        handle if Context::find(handle).is_none() => {
            Primary::owner(handle)?.map(|device| device.primary.retain()).transpose()?;
        }
        _ => {}
    }
    Ok(Context::current()?.handle)
}

/// Readies the BLAS of the current context's device.
pub fn open() -> Result<()> {
    let name = Context::current()?.device.backend.open_blas()?;
    log::info(format_args!("BLAS: {}", name.unwrap_or(OWN_NAME)));
    Ok(())
}

/// What runs products on a device that has no BLAS.
pub(crate) const OWN_NAME: &str = "anywarp's PTX kernel";
