//! GEMMs on Intel's devices, by oneMKL, through the library that `bridge.cpp` becomes.

mod arguments;

use crate::Gemm;
use crate::provider::Blas;
use anywarp_core::onemkl::{Bridge, Message, Queue, call};
use anywarp_core::provider::{Absence, Lack};
use anywarp_core::{Failure, Site};
use arguments::{Arguments, Types};
use libloading::Library;
use std::path::Path;

/// Both return when the work is done.
struct Functions {
    read: unsafe extern "C" fn(Queue, *mut u8, u64, usize, &mut Message) -> bool,
    multiply: unsafe extern "C" fn(Queue, &Arguments, &mut Message) -> bool,
}

pub struct OneMkl {
    bridge: Bridge<Functions>,
    has_f64: bool,
}

impl OneMkl {
    /// # Safety
    /// As for [`Bridge::open`].
    pub unsafe fn open(
        named: Option<&Path>,
        handles: [usize; 2],
        has_f64: bool,
    ) -> Result<Self, Absence> {
        // SAFETY: these are the functions' types, and the caller vouches for the handles.
        let bridge = unsafe {
            Bridge::open("libanywarp-onemkl.so", named, handles, |library: &Library| {
                let read = *library.get(b"anywarp_onemkl_read")?;
                Ok(Functions { read, multiply: *library.get(b"anywarp_onemkl_multiply")? })
            })
        }?;
        Ok(Self { bridge, has_f64 })
    }

    fn types(&self, gemm: &Gemm) -> Result<Types, Lack> {
        Types::of(gemm, self.has_f64).map_err(|it| format!("oneMKL has no product with {it}"))
    }
}

impl Blas for OneMkl {
    fn name(&self) -> &str {
        self.bridge.path.to_str().unwrap_or("oneMKL")
    }

    fn accept(&self, gemm: &Gemm) -> Result<(), Lack> {
        self.types(gemm).map(drop)
    }

    unsafe fn run(&self, gemm: &Gemm, site: Site) -> Result<(), Failure> {
        let types = self.types(gemm).map_err(Failure::Other)?;
        let Functions { read, multiply } = self.bridge.functions;
        // SAFETY: the caller's promise.
        self.bridge.on(site, |queue| unsafe {
            let arguments = Arguments::new(gemm, types, |to, from| {
                call("read a factor", |why| read(queue, to.as_mut_ptr(), from, to.len(), why))
            })?;
            call("multiply", |why| multiply(queue, &arguments, why))
        })
    }
}
