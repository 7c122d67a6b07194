//! Finds rocBLAS's kernels for a GPU, which it keeps in files of their own.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// rocBLAS aborts the process at the first product on a GPU that it has no kernels for.
pub fn has_kernels_for(library: &Path, processor: &str) -> bool {
    let folders = match env::var_os("ROCBLAS_TENSILE_LIBPATH") {
        Some(folder) => vec![folder.into()],
        None => kernel_folders(library),
    };
    folders.iter().any(|folder| holds_kernels(folder, processor))
}

/// Where AMD's builds keep kernels, and Debian's, which add the version or its first number.
fn kernel_folders(library: &Path) -> Vec<PathBuf> {
    let beside = library.with_file_name("rocblas");
    let real = fs::canonicalize(library).unwrap_or_default();
    let major = real.to_str().and_then(|path| path.rsplit_once(".so.")?.1.split('.').next());
    let versions = names_in(&beside).into_iter().filter(|name| name.split('.').next() == major);
    let versioned = versions.map(|version| beside.join(version).join("library"));
    versioned.chain([beside.join("library"), library.with_file_name("library")]).collect()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// An index names its GPU. If all share one, only the code objects tell which there are.
fn holds_kernels(folder: &Path, processor: &str) -> bool {
    let own = folder.join(processor);
    let names = names_in(if own.is_dir() { &own } else { folder });
    let has = |stem: &str| names.iter().any(|name| name.split('.').next() == Some(stem));
    let is_code = |name: &String| {
        name.ends_with("co") && name.split(['_', '-', '.']).any(|word| word == processor)
    };
    has(&format!("TensileLibrary_lazy_{processor}"))
        || has(&format!("TensileLibrary_{processor}"))
        || (has("TensileLibrary") && names.iter().any(is_code))
}
