//! Where compiled kernels go.

use anyhow::{Context, Result, ensure};
use anywarp_contract::Target;
use anywarp_runtime::back_end;
use std::{
    collections::HashMap,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

/// Mangled names can exceed the 255 bytes of a file name.
const MAX_STEM_BYTES: usize = 200;

pub enum Output {
    Nowhere,
    File(PathBuf),
    Folder { folder: PathBuf, extension: &'static str, uses: HashMap<String, u32> },
}

impl Output {
    pub fn new(path: Option<&Path>, kernel_count: usize, target: &Target) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::Nowhere) };
        if kernel_count <= 1 && !path.is_dir() && !path.as_os_str().as_bytes().ends_with(b"/") {
            return Ok(Self::File(path.to_owned()));
        }
        fs::create_dir_all(path)
            .with_context(|| format!("cannot create the folder {}", path.display()))?;
        let extension = back_end::of_target(target).0.code_extension;
        Ok(Self::Folder { folder: path.to_owned(), extension, uses: HashMap::new() })
    }

    /// Returns the file, if one was written.
    pub fn write(&mut self, kernel: &str, code: &[u8], input: &Path) -> Result<Option<PathBuf>> {
        let path = match self {
            Self::Nowhere => return Ok(None),
            Self::File(path) => path.clone(),
            Self::Folder { folder, extension, uses } => {
                // Several modules of one binary may each have a kernel of this name.
                let count = uses.entry(kernel.to_owned()).and_modify(|n| *n += 1).or_insert(1);
                let copy = if *count == 1 { String::new() } else { format!(".{count}") };
                folder.join(format!("{}{copy}.{extension}", stem(kernel)))
            }
        };
        let identity = |path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let is_input = identity(&*path).is_some_and(|it| Some(it) == identity(input));
        ensure!(!is_input, "{} is the input, and is not overwritten", path.display());
        fs::write(&path, code).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Some(path))
    }
}

fn stem(kernel: &str) -> String {
    if kernel.len() <= MAX_STEM_BYTES {
        return kernel.to_owned();
    }
    let start = &kernel[..kernel.floor_char_boundary(MAX_STEM_BYTES)];
    format!("{start}-{:.16}", blake3::hash(kernel.as_bytes()).to_hex())
}
