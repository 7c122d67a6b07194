//! What to tell the user about an image that has only machine code, which depends on whose it is.

use crate::{Error, Status, nvidia_libraries};
use anywarp_ptx::image::{self, lowest_capability};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Short enough for a line of the journal.
const PYTORCH: &str = "this PyTorch has no PTX, like every build on PyPI, so anywarp cannot run it. \
    conda-forge's works: CONDA_OVERRIDE_CUDA=12.9 conda create -n torch -c conda-forge \
    'pytorch=2.10.0=cuda129*'";

/// A library has hundreds of images, so each file gets one message.
pub(super) fn explain(error: image::Error, start: *const u8) -> Error {
    static EXPLAINED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if !matches!(error, image::Error::NoPtx { .. }) {
        return error.into();
    }
    let Some(file) = anywarp_device::mapped_file(start as usize) else {
        let message = format!("{error}, or clear the cache that it came from");
        return Error::new(Status::NoBinaryForGpu, message);
    };
    let name = Path::new(file.file_name().unwrap_or_default());
    // PyTorch keeps its linear algebra in a second library.
    let is_pytorch = name.as_os_str().as_bytes().starts_with(b"libtorch_cuda");
    if !EXPLAINED.lock().insert(if is_pytorch { "libtorch_cuda".into() } else { file.clone() }) {
        return Status::NoBinaryForGpu.into();
    }
    let has_none = || File::open(&file).is_ok_and(|file| lowest_capability(file) == Ok(None));
    let message = if is_pytorch && has_none() {
        PYTORCH.into()
    } else if nvidia_libraries::is_nvidias(&file) {
        let name = name.display();
        format!("anywarp does not provide {name}, and NVIDIA's has no PTX for this call")
    } else {
        format!("{}: {error}", name.display())
    };
    Error::new(Status::NoBinaryForGpu, message)
}
