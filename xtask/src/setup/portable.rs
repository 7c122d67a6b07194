//! conda-forge's compilers and LLVM, which releases are built with for the sake of older systems.

use super::{conda, installed};
use anyhow::Result;
use std::{
    fs,
    path::{Path, PathBuf},
};

/// The oldest C library that a release runs on.
pub const GLIBC: [u32; 2] = [2, 28];

const GCC: &str = "14.4.0";

pub fn prefix() -> Result<PathBuf> {
    let [major, minor] = GLIBC;
    let (sysroot, gcc) =
        (format!("sysroot_linux-64={major}.{minor}"), format!("gxx_impl_linux-64={GCC}"));
    let specs = [&sysroot, &gcc, "llvmdev=22.1.2", "zlib=1.3.2", "zstd-static=1.5.7"];
    installed("portable", &specs, |prefix| {
        conda::create(prefix, &specs)?;
        prefer_static_libraries(prefix)?;
        forget_run_path(prefix)
    })
}

/// The linker takes an archive only where the folder has no shared library of that name.
fn prefer_static_libraries(prefix: &Path) -> Result<()> {
    let gcc = format!("lib/gcc/x86_64-conda-linux-gnu/{GCC}");
    for folder in ["lib", "x86_64-conda-linux-gnu/lib", &gcc] {
        for library in ["libstdc++.so", "libz.so", "libzstd.so"] {
            let _ = fs::remove_file(prefix.join(folder).join(library));
        }
    }
    // `llvm-config` and llvm-sys name these for parts of LLVM that we do not link.
    for unused in ["libxml2.a", "libffi.a"] {
        fs::write(prefix.join("lib").join(unused), "!<arch>\n")?;
    }
    Ok(())
}

/// As packaged, GCC writes the environment's own path into all that it links.
fn forget_run_path(prefix: &Path) -> Result<()> {
    let specs = prefix.join(format!("lib/gcc/x86_64-conda-linux-gnu/{GCC}/specs"));
    let text = fs::read_to_string(&specs)?;
    let run_path = format!("-rpath {}", prefix.join("lib").display());
    // The file may be a hard link into the package cache.
    fs::remove_file(&specs)?;
    Ok(fs::write(specs, text.replace(&run_path, ""))?)
}
