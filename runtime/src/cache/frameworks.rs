//! Folders within the cache for the kernels that frameworks compile and keep themselves.
//!
//! The cache may be told to use any folder, so a name proves nothing. A framework's folder is ours
//! only if it holds the tag that we wrote while it was empty, and even there a file is the
//! framework's only if it is named as that names them.

use super::{check_private, private_folder};
use crate::settings;
use std::fs;
use std::path::{Path, PathBuf};

const TAG: &str = ".made-by-anywarp";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    PyTorch,
    CuPy,
    Numba,
}

impl Framework {
    const ALL: [Self; 3] = [Self::PyTorch, Self::CuPy, Self::Numba];

    fn folder_name(self) -> &'static str {
        match self {
            Self::PyTorch => "anywarp-pytorch",
            Self::CuPy => "anywarp-cupy",
            Self::Numba => "anywarp-numba",
        }
    }

    fn writes(self, file: &str) -> bool {
        let ends = |endings: &[&str]| endings.iter().any(|ending| file.ends_with(ending));
        match self {
            // As in `abs_kernel_arch8.6_nvrtc12.9_sass_LENGTH_HASH`.
            Self::PyTorch => file.contains("_arch") && file.contains("_nvrtc"),
            Self::CuPy => ends(&[".cubin", ".cubin.cu"]),
            Self::Numba => ends(&[".nbi", ".nbc"]),
        }
    }

    /// Its folder in the user's cache, created if need be. `None` if there can be none.
    pub fn folder(self) -> Option<PathBuf> {
        self.folder_in(&settings::cache_folder()?)
    }

    pub(super) fn folder_in(self, root: &Path) -> Option<PathBuf> {
        let folder = private_folder(root, self.folder_name()).ok()?;
        if !folder.is_symlink() && fs::read_dir(&folder).ok()?.next().is_none() {
            // Another process may get there first.
            let _ = fs::File::create_new(folder.join(TAG));
        }
        is_ours(&folder).then_some(folder)
    }

    fn find_files(self, folder: &Path, found: &mut Vec<(u64, PathBuf)>) {
        for file in fs::read_dir(folder).into_iter().flatten().flatten() {
            // This does not follow a link.
            let Ok(metadata) = file.metadata() else { continue };
            if metadata.is_dir() && self == Self::Numba {
                self.find_files(&file.path(), found);
            } else if metadata.is_file() && self.writes(&file.file_name().to_string_lossy()) {
                found.push((metadata.len(), file.path()));
            }
        }
    }
}

fn is_ours(folder: &Path) -> bool {
    !folder.is_symlink() && check_private(folder).is_ok() && folder.join(TAG).is_file()
}

/// What the frameworks have cached, with each file's size.
pub(super) fn files(root: &Path) -> Vec<(u64, PathBuf)> {
    let mut found = Vec::new();
    for framework in Framework::ALL {
        let folder = root.join(framework.folder_name());
        if is_ours(&folder) {
            framework.find_files(&folder, &mut found);
        }
    }
    found
}
