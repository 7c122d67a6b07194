//! Keeps the cache within its size. Processes share it without locks: removing an entry that
//! another is reading, or was about to, does no harm.

use super::{KERNELS, OPENCL};
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

/// How the name of an entry that is being written starts.
pub const PARTIAL: &str = ".tmp";

/// A process counts the folder again after adding this fraction of the limit. So each that writes
/// at the same time can take the cache over its limit by that much.
const RECOUNT: u64 = 16;

pub struct Limit {
    bytes: u64,
    /// What this process may add before it counts again.
    allowance: Mutex<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub entries: usize,
    pub bytes: u64,
}

/// Each with its last use and its size. Files that we would not have named so are left alone.
fn entries(root: &Path) -> Vec<(SystemTime, u64, PathBuf)> {
    let describe = |file: fs::DirEntry| {
        let name = file.file_name().into_string().ok()?;
        let metadata = file.metadata().ok().filter(|it| it.is_file())?;
        let is_ours = name.starts_with(PARTIAL) || blake3::Hash::from_hex(&name).is_ok();
        is_ours.then_some((metadata.modified().ok()?, metadata.len(), file.path()))
    };
    let folders =
        [KERNELS, OPENCL].into_iter().filter_map(|name| fs::read_dir(root.join(name)).ok());
    folders.flatten().flatten().filter_map(describe).collect()
}

pub fn usage(root: &Path) -> Usage {
    let entries = entries(root);
    Usage { entries: entries.len(), bytes: entries.iter().map(|entry| entry.1).sum() }
}

pub fn clear(root: &Path) -> io::Result<()> {
    entries(root).into_iter().try_for_each(|(.., path)| match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    })
}

impl Limit {
    pub fn new(bytes: u64) -> Self {
        Self { bytes, allowance: Mutex::new(0) }
    }

    pub fn could_hold(&self, size: u64) -> bool {
        size <= self.bytes
    }

    pub fn make_room(&self, root: &Path, size: u64) {
        let mut allowance = self.allowance.lock();
        if *allowance < size {
            *allowance = (self.bytes / RECOUNT).max(size);
            let mut entries = entries(root);
            entries.sort();
            let mut total: u64 = entries.iter().map(|entry| entry.1).sum();
            for (_, bytes, path) in entries {
                if total + *allowance <= self.bytes {
                    break;
                }
                let _ = fs::remove_file(path);
                total -= bytes;
            }
        }
        *allowance -= size;
    }
}
