//! The part of oneMKL and of SYCL's runtime that GEMMs and FFTs need: a quarter of what the wheels hold.

use super::{installed, pypi};
use crate::process::Run;
use anyhow::Result;
use std::{fs, path::PathBuf, process::Command};

const HEADERS: &str = "*.data/data/include/*.h*";

const WHEELS: [(&str, &[&str]); 8] = [
    ("onemkl-sycl-blas==2026.2.0", &["*/libmkl_sycl_blas.so.6"]),
    ("onemkl-sycl-dft==2026.2.0", &["*/libmkl_sycl_dft.so.6"]),
    ("onemkl-sycl-include==2026.2.0", &[HEADERS]),
    ("mkl-include==2026.2.0", &[HEADERS]),
    (
        "mkl==2026.2.0",
        &[
            "*/libmkl_core.so.3",
            "*/libmkl_intel_ilp64.so.3",
            "*/libmkl_sequential.so.3",
            // oneMKL picks one of these by the processor.
            "*/libmkl_def.so.3",
            "*/libmkl_mc3.so.3",
            "*/libmkl_avx*.so.3",
        ],
    ),
    ("intel-sycl-rt==2026.2.0", &["*.data/data/include/*", "*/libsycl.so.9"]),
    ("intel-cmplr-lib-ur==2026.2.0", &["*/libur_loader.so.0"]),
    (
        "intel-cmplr-lib-rt==2026.2.0",
        &["*/libimf.so", "*/libintlc.so.5", "*/libirng.so", "*/libsvml.so"],
    ),
];

/// A prefix with `include` and `lib`.
pub fn prefix() -> Result<PathBuf> {
    let pins = WHEELS.iter().flat_map(|(requirement, files)| files.iter().chain([requirement]));
    installed("onemkl-2026.2", &Vec::from_iter(pins.copied()), |folder| {
        pypi::unpack(&WHEELS, folder)?;
        // Each wheel has its share of the prefix under `NAME.data/data`.
        for share in fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()? {
            Command::new("cp")
                .arg("-rlT")
                .arg(share.path().join("data"))
                .arg(folder)
                .run_aside()?;
            fs::remove_dir_all(share.path())?;
        }
        Ok(())
    })
}
