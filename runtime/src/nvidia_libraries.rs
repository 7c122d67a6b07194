//! Tells NVIDIA's libraries from a program's own code.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// These keep PTX only for architectures newer than their machine code.
const NVIDIA_LIBRARIES: [&str; 16] = [
    "libcublas",
    "libcudart",
    "libcudnn",
    "libcudss",
    "libcufft",
    "libcufile",
    "libcupti",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcutensor",
    "libnccl",
    "libnpp",
    "libnvinfer",
    "libnvjpeg",
    "libnvshmem",
];

pub fn is_nvidias(library: &Path) -> bool {
    let name = library.file_name().unwrap_or_default().as_bytes();
    NVIDIA_LIBRARIES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// Whether an address lies in one of those that do work of their own, as cudart does not.
pub fn is_in_nvidias_library(address: usize) -> bool {
    let is_cudart =
        |file: &Path| file.file_name().unwrap_or_default().as_bytes().starts_with(b"libcudart");
    anywarp_device::mapped_file(address).is_some_and(|file| is_nvidias(&file) && !is_cudart(&file))
}
