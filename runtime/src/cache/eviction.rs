//! Keeps the cache within its size. Processes share it without locks: removing an entry that
//! another is reading, or was about to, does no harm.
//!
//! The folder may hold other files, and other stores name theirs by a hash too. So an entry is
//! removed only if its checksum shows that we wrote it under that name.

use super::{BINARIES, HISTORIES, KERNELS, MAX_ENTRY_BYTES, entry, frameworks};
use blake3::Hash;
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

/// An entry that is being written is named by its key, this, and random letters.
pub const PARTIAL: &str = ".anywarp-partial-";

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
    pub framework_bytes: u64,
}

/// A file that is named as we name ours.
struct Candidate {
    used: SystemTime,
    bytes: u64,
    path: PathBuf,
    /// `None` for a partial entry.
    key: Option<Hash>,
}

impl Candidate {
    fn new(file: fs::DirEntry) -> Option<Self> {
        let name = file.file_name().into_string().ok()?;
        let partial = name.split_once(PARTIAL);
        let key = Hash::from_hex(partial.map_or(&name[..], |it| it.0)).ok()?;
        let metadata =
            file.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_ENTRY_BYTES)?;
        let (used, key) = (metadata.modified().ok()?, partial.is_none().then_some(key));
        Some(Self { used, bytes: metadata.len(), path: file.path(), key })
    }

    fn is_ours(&self) -> bool {
        self.key.is_none_or(|key| {
            fs::read(&self.path).is_ok_and(|bytes| entry::body(&key, &bytes).is_some())
        })
    }
}

fn candidates(root: &Path) -> impl Iterator<Item = Candidate> {
    let folders = [KERNELS, HISTORIES, BINARIES]
        .into_iter()
        .filter_map(|name| fs::read_dir(root.join(name)).ok());
    folders.flatten().flatten().filter_map(Candidate::new)
}

pub fn usage(root: &Path) -> Usage {
    let sizes = Vec::from_iter(candidates(root).filter(Candidate::is_ours).map(|it| it.bytes));
    let framework_bytes = frameworks::files(root).iter().map(|file| file.0).sum();
    Usage { entries: sizes.len(), bytes: sizes.iter().sum(), framework_bytes }
}

/// The folders stay, as a running program does not create its own again.
pub fn clear(root: &Path) -> io::Result<()> {
    let entries = candidates(root).filter(Candidate::is_ours).map(|it| it.path);
    let mut files = entries.chain(frameworks::files(root).into_iter().map(|file| file.1));
    files.try_for_each(|path| match fs::remove_file(path) {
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
            let mut files = Vec::from_iter(candidates(root));
            files.sort_by_key(|file| file.used);
            let mut total: u64 = files.iter().map(|file| file.bytes).sum();
            for file in files {
                if total + *allowance <= self.bytes {
                    break;
                }
                if file.is_ours() {
                    let _ = fs::remove_file(&file.path);
                }
                total -= file.bytes;
            }
        }
        *allowance -= size;
    }
}
