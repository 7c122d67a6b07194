//! What computes a GEMM on each kind of device.

use crate::{Gemm, host, onemkl, rocblas};
use anywarp_core::provider::{Absence, Lack, Provider, Providers};
use anywarp_core::{Failure, Native, Site, Stream, driver};
use std::path::Path;

pub static PROVIDERS: Providers<dyn Blas> = Providers::new();

pub trait Blas: Sync {
    fn name(&self) -> &str;

    fn accept(&self, gemm: &Gemm) -> Result<(), Lack>;

    /// Whether it has a known fault with such a GEMM. Users can do nothing about that, so the
    /// portable kernel takes over without a word.
    fn may_get_wrong(&self, _: &Gemm) -> bool {
        false
    }

    /// Whether the calling thread should do it, if the stream is idle.
    fn is_brief(&self, _: &Gemm) -> bool {
        false
    }

    /// The CPU's engine, which can also do some of cuBLASLt's epilogues.
    fn as_host(&self) -> Option<&host::Host> {
        None
    }

    /// # Safety
    /// The GEMM was accepted, and its memory stays valid until it has run.
    unsafe fn run(&self, gemm: &Gemm, site: Site) -> Result<(), Failure>;
}

impl Provider for dyn Blas {
    const LIBRARY: &str = "BLAS";
    const WORK: &str = "(the device's BLAS)";
    const PORTABLE: &str = "GEMM kernel";

    fn open(device: &Native, named: Option<&Path>) -> Result<Box<Self>, Absence> {
        Ok(match *device {
            Native::Host { processor, .. } => Box::new(host::Host::open(named, processor)?),
            Native::Hip { release, ref processor, ref folders, .. } => {
                Box::new(rocblas::RocBlas::open(named, release, processor, folders)?)
            }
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
