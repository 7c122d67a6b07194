//! Transforms on AMD GPUs, by rocFFT. Out of place, it overwrites only the input of a real inverse.

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
mod generated;

use crate::provider::{Addresses, Fft, Prepared};
use crate::transform::{Domain, Layout, Precision, Transform};
use anywarp_core::exit::{self, unless_exiting};
use anywarp_core::provider::Absence;
use anywarp_core::{Failure, Shared, Site, driver, rocm};
use generated::*;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::{Once, OnceLock};

/// The longest line that one of its kernels transforms alone, without a work buffer.
const SINGLE_KERNEL_LENGTH: usize = 4096;

pub struct RocFft {
    api: Api,
    path: PathBuf,
    first_plan: Once,
}

/// The status of `rocfft_setup`, which must be called once in a process.
#[derive(Default)]
struct Setup(OnceLock<rocfft_status>);

fn check(action: &str, status: rocfft_status) -> Result<(), Failure> {
    match status == rocfft_status_success {
        true => Ok(()),
        false => Err(Failure::Other(format!("rocFFT cannot {action} (its status is {status})"))),
    }
}

impl RocFft {
    pub fn open(named: Option<&Path>, folders: &[PathBuf]) -> Result<Self, Absence> {
        // SAFETY: this runs the initialisers of the user's rocFFT, which has these declarations.
        let load = |path: &Path| unsafe { Api::new(path) };
        let api =
            rocm::Wanted { name: "rocFFT", soname: "librocfft.so.0", folders, named }.open(load)?;
        let path = driver::file_of(api.rocfft_setup as _).unwrap_or_default();
        Ok(Self { api, path, first_plan: Once::new() })
    }

    /// Describes the layouts, as rocFFT's defaults differ between its releases.
    ///
    /// # Safety
    /// The description is alive.
    unsafe fn create(
        &self,
        transform: &Transform,
        description: rocfft_plan_description,
    ) -> Result<rocfft_plan, Failure> {
        let (kind, types) = match (transform.domain(), transform.is_inverse) {
            (Domain::Complex, false) => {
                (rocfft_transform_type_complex_forward, [rocfft_array_type_complex_interleaved; 2])
            }
            (Domain::Complex, true) => {
                (rocfft_transform_type_complex_inverse, [rocfft_array_type_complex_interleaved; 2])
            }
            (Domain::RealToComplex, _) => (
                rocfft_transform_type_real_forward,
                [rocfft_array_type_real, rocfft_array_type_hermitian_interleaved],
            ),
            (Domain::ComplexToReal, _) => (
                rocfft_transform_type_real_inverse,
                [rocfft_array_type_hermitian_interleaved, rocfft_array_type_real],
            ),
        };
        let placement = if transform.is_in_place {
            rocfft_placement_inplace
        } else {
            rocfft_placement_notinplace
        };
        let is_double = transform.input.precision == Precision::F64;
        let precision = if is_double { rocfft_precision_double } else { rocfft_precision_single };
        // It lists axes from the innermost.
        let lengths = Vec::from_iter(transform.lengths().into_iter().rev());
        let strides = |it: Layout| [3, 2, 1, 0].map(|axis| it.strides[axis] as usize);
        let ([input, output], rank) = (transform.default_layouts().map(strides), lengths.len());
        let (api, batch, mut plan) = (&self.api, transform.shape()[0], null_mut());
        // SAFETY: the arrays have an entry for each axis.
        unsafe {
            let status = api.rocfft_plan_description_set_data_layout(
                description,
                types[0],
                types[1],
                null(),
                null(),
                rank,
                input.as_ptr(),
                input[3],
                rank,
                output.as_ptr(),
                output[3],
            );
            check("take a layout", status)?;
            let status = api.rocfft_plan_create(
                &mut plan,
                placement,
                kind,
                precision,
                rank,
                lengths.as_ptr(),
                batch,
                description,
            );
            // It makes the object before it finds that it cannot plan.
            check("plan a transform", status).inspect_err(|_| _ = api.rocfft_plan_destroy(plan))?;
        }
        Ok(plan)
    }
}

impl Fft for RocFft {
    fn name(&self) -> &str {
        self.path.to_str().unwrap_or("rocFFT")
    }

    fn expected_work_bytes(&self, transform: &Transform) -> usize {
        let whole = Layout::packed(transform.shape(), transform.input.precision, true);
        match transform.lengths()[..] {
            [length] if length <= SINGLE_KERNEL_LENGTH && length.is_power_of_two() => 0,
            _ => whole.elements() * whole.element_bytes(),
        }
    }

    fn prepare(&'static self, transform: &Transform) -> Result<Box<dyn Prepared>, Failure> {
        static SETUP: Shared<Setup> = Shared::new();
        let (api, mut description) = (&self.api, null_mut());
        // SAFETY: each call writes one value, and the description lives until the plan is made.
        let prepared = unless_exiting(|| unsafe {
            check("start", *SETUP.0.get_or_init(|| api.rocfft_setup()))?;
            check("describe a transform", api.rocfft_plan_description_create(&mut description))?;
            let plan = self.create(transform, description);
            api.rocfft_plan_description_destroy(description);
            let (plan, mut work_bytes) = (plan?, 0);
            check(
                "size its work buffer",
                api.rocfft_plan_get_work_buffer_size(plan, &mut work_bytes),
            )?;
            Ok(Plan { api, handle: plan as usize, work_bytes })
        })?;
        // It loads its compiler, and registers its caches' destructors, only now.
        self.first_plan.call_once(exit::watch);
        Ok(Box::new(prepared))
    }
}

struct Plan {
    api: &'static Api,
    handle: usize,
    work_bytes: usize,
}

impl Prepared for Plan {
    fn work_bytes(&self) -> usize {
        self.work_bytes
    }

    unsafe fn run(&self, at: Addresses, site: Site) -> Result<(), Failure> {
        let (api, mut info) = (self.api, null_mut());
        let [mut input, mut output] = [at.input, at.output].map(|address| address as *mut _);
        // SAFETY: the caller's promise. The information is only read during the call.
        unless_exiting(|| unsafe {
            check("describe a run", api.rocfft_execution_info_create(&mut info))?;
            let mut run = || {
                check(
                    "take a stream",
                    api.rocfft_execution_info_set_stream(info, site.stream as _),
                )?;
                if self.work_bytes != 0 {
                    let status = api.rocfft_execution_info_set_work_buffer(
                        info,
                        at.work as _,
                        self.work_bytes,
                    );
                    check("take a work buffer", status)?;
                }
                check(
                    "transform",
                    api.rocfft_execute(self.handle as _, &mut input, &mut output, info),
                )
            };
            let outcome = run();
            api.rocfft_execution_info_destroy(info);
            outcome
        })
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the stream has passed every run of it.
        let _ = unless_exiting(|| Ok(unsafe { self.api.rocfft_plan_destroy(self.handle as _) }));
    }
}
