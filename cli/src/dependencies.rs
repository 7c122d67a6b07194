//! The libraries that a program links, as `ldd` finds them. None of the program's code runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The x86-64 psABI fixes this path.
const DYNAMIC_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

/// Each one's name, and its real path if it was found.
pub fn of(file: &Path) -> Vec<(String, Option<PathBuf>)> {
    let mut loader = Command::new(DYNAMIC_LOADER);
    loader.arg(file).env("LD_TRACE_LOADED_OBJECTS", "1").stdin(Stdio::null());
    let Some(listing) = is_dynamic(file).then(|| loader.output().ok()).flatten() else {
        return Vec::new();
    };
    let library = |line: &str| {
        let (name, place) = line.trim().split_once(" => ")?;
        Some((
            name.to_owned(),
            place.rsplit_once(" (0x").and_then(|(path, _)| fs::canonicalize(path).ok()),
        ))
    };
    String::from_utf8_lossy(&listing.stdout).lines().filter_map(library).collect()
}

/// The loader would run a static program, where it only lists a dynamic one's libraries.
pub fn is_dynamic(file: &Path) -> bool {
    let mut loader = Command::new(DYNAMIC_LOADER);
    let verdict = loader.arg("--verify").arg(file).stdin(Stdio::null()).output();
    // 2 is its answer for a library.
    verdict.is_ok_and(|it| matches!(it.status.code(), Some(0 | 2)))
}
