//! OpenBLAS, MKL or another library with the CBLAS interface, opened at run time.

use super::tile::Tile;
use super::view::View;
use crate::Element;
use anywarp_core::{Shared, float_mode, lock};
use std::ffi::{OsStr, c_int};
use std::sync::{Mutex, MutexGuard, OnceLock};

/// In order of preference.
const INSTALLED_NAMES: [&str; 4] =
    ["libopenblas.so.0", "libmkl_rt.so.3", "libmkl_rt.so.2", "libmkl_rt.so"];

const COLUMN_MAJOR: c_int = 102;
const PLAIN: c_int = 111;
const TRANSPOSED: c_int = 112;
const CONJUGATED: c_int = 113;

/// Sizes go as 64 bits and stay below 2^31. On x86-64 that suits builds with either integer width.
#[rustfmt::skip]
type Routine<Factor> = unsafe extern "C" fn(
    c_int, c_int, c_int, usize, usize, usize, Factor, u64, usize, u64, usize, Factor, u64, usize,
);

pub struct Routines {
    single: Routine<f32>,
    double: Routine<f64>,
    /// Single and double precision, if the library has them. They take factors by address.
    complex: Option<[Routine<*const u128>; 2]>,
}

pub struct Library {
    name: String,
    /// One that was merely found gets only complex products. Its threads would compete with the
    /// device's, and the built-in engine is as fast on real ones.
    is_named: bool,
    /// One call at a time: each uses every core, and not every build is thread-safe.
    /// `None` once the process has begun to exit.
    routines: Mutex<Option<Routines>>,
    process: u32,
}

/// All CPU devices have one setting, and so one library.
static OPENED: Shared<OnceLock<Library>> = Shared::new();

impl Library {
    pub fn installed() -> Option<&'static Self> {
        INSTALLED_NAMES.iter().find_map(|name| Self::load(name.as_ref(), false).ok())
    }

    pub fn open(name: &OsStr) -> Result<&'static Self, libloading::Error> {
        Self::load(name, true)
    }

    fn load(name: &OsStr, is_named: bool) -> Result<&'static Self, libloading::Error> {
        // Threads that the library starts inherit the mode.
        // SAFETY: a BLAS library's initialisers are sound, and these are the routines' types.
        let routines = float_mode::with_default(|| unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(name)?);
            let complex = library.get(b"cblas_cgemm").ok().zip(library.get(b"cblas_zgemm").ok());
            Ok(Routines {
                complex: complex.map(|(single, double)| [*single, *double]),
                single: *library.get(b"cblas_sgemm")?,
                double: *library.get(b"cblas_dgemm")?,
            })
        })?;
        // SAFETY: `retire` may run at any time.
        unsafe { libc::atexit(retire) };
        let role = if is_named { "" } else { " for complex products, else the built-in engine" };
        let name = format!("{}{role}", name.display());
        let (routines, process) = (Mutex::new(Some(routines)), std::process::id());
        Ok(OPENED.get_or_init(|| Self { name, is_named, routines, process }))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn takes(&self, input: Element) -> bool {
        input.is_complex() || (self.is_named && matches!(input, Element::F32 | Element::F64))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Option<Routines>> {
        lock(&self.routines)
    }
}

/// The library's destructors free its buffers, so a product that is in flight must end first.
extern "C" fn retire() {
    // In a forked child, the thread that may hold the lock does not exist.
    if let Some(library) = OPENED.get()
        && library.process == std::process::id()
    {
        *library.lock() = None;
    }
}

impl Routines {
    pub(super) fn has_complex(&self, element: Element) -> bool {
        self.complex.is_some() && matches!(element, Element::ComplexF32 | Element::ComplexF64)
    }

    /// # Safety
    /// The tile's views are valid memory, and all `F32`, all `F64` or all of a complex type that
    /// the library has.
    pub(super) unsafe fn multiply(&self, &Tile { alpha, beta, a, b, c }: &Tile) {
        let ([m, n], k) = (c.shape, a.shape[1]);
        let order = |view: View| match view.transposed {
            true if view.conjugated => CONJUGATED,
            true => TRANSPOSED,
            false => PLAIN,
        };
        let bits = [alpha, beta].map(|factor| c.element.bits_of(factor));
        macro_rules! call {
            ($routine:expr, $alpha:expr, $beta:expr) => {
                $routine(
                    COLUMN_MAJOR,
                    order(a),
                    order(b),
                    m,
                    n,
                    k,
                    $alpha,
                    a.address,
                    a.leading,
                    b.address,
                    b.leading,
                    $beta,
                    c.address,
                    c.leading,
                )
            };
        }
        // SAFETY: the caller's promise.
        unsafe {
            match (c.element, self.complex) {
                (Element::ComplexF32, Some([routine, _]))
                | (Element::ComplexF64, Some([_, routine])) => call!(routine, &bits[0], &bits[1]),
                (Element::F64, _) => call!(self.double, alpha.re, beta.re),
                _ => call!(self.single, alpha.re as f32, beta.re as f32),
            }
        }
    }
}
