//! What computes a transform on each kind of device. It only gets `F32` and `F64`.

use crate::transform::Transform;
use crate::{host, onemkl, rocfft};
use anywarp_core::provider::{Absence, Lack, Provider, Providers};
use anywarp_core::{Failure, Native, Site, Stream, driver};
use std::path::Path;

pub static PROVIDERS: Providers<dyn Fft> = Providers::new();

pub trait Fft: Sync {
    fn name(&self) -> &str;

    /// Whether it computes such a transform, in some layout.
    fn accept(&self, _: &Transform) -> Result<(), Lack> {
        Ok(())
    }

    /// Whether it takes these layouts. If the input is a copy, it may overwrite that, and a half
    /// spectrum is truly Hermitian. It takes packed layouts out of place with such a copy.
    ///
    /// A vendor's library gets the default layout alone, as it may use gaps for scratch space. It
    /// may also overwrite a half spectrum, and not ignore what makes one not Hermitian.
    fn fits(&self, transform: &Transform, is_input_a_copy: bool) -> bool {
        transform.has_default_layout() && (transform.output.is_complex || is_input_a_copy)
    }

    /// A guess at [`Prepared::work_bytes`] that costs no planning.
    fn expected_work_bytes(&self, transform: &Transform) -> usize;

    /// The device is current.
    fn prepare(&'static self, transform: &Transform) -> Result<Box<dyn Prepared>, Failure>;
}

/// Where a transform's memory starts.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub input: u64,
    pub output: u64,
    pub work: u64,
}

/// A provider's plan.
pub trait Prepared: Send + Sync {
    fn work_bytes(&self) -> usize;

    /// Whether one thread does it in microseconds.
    fn is_brief(&self) -> bool {
        false
    }

    /// # Safety
    /// The memory stays valid until the transform has run.
    unsafe fn run(&self, at: Addresses, site: Site) -> Result<(), Failure>;
}

impl Provider for dyn Fft {
    const LIBRARY: &str = "FFT";
    const WORK: &str = "(the device's FFT)";
    const PORTABLE: &str = "FFT kernels";

    fn open(device: &Native, named: Option<&Path>) -> Result<Box<Self>, Absence> {
        Ok(match *device {
            Native::Host { workers, .. } => Box::new(host::Host::open(named, workers)?),
            Native::Hip { ref folders, .. } => Box::new(rocfft::RocFft::open(named, folders)?),
            Native::OpenCl(device) => {
                // SAFETY: they are the device's handles.
                Box::new(unsafe { onemkl::OneMkl::open(named, device) }?)
            }
        })
    }

    fn describe(&self) -> &str {
        self.name()
    }
}

/// Readies the provider of the current context's device, and names it.
pub fn open() -> anywarp_core::Result<&'static str> {
    Stream::with(driver::attach()?, 0, |stream| PROVIDERS.open(stream))
}
