//! Compiled kernels on disk. Any failure here only costs a compilation.

pub mod entry;
mod eviction;
mod frameworks;

pub use eviction::{Usage, clear, usage};
pub use frameworks::Framework;

use crate::{log, settings};
use blake3::Hash;
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

/// The folders of the cache: our compiler's code, how long its quick forms have run, and what a
/// GPU's driver makes of it.
pub const KERNELS: &str = "kernels";
pub const HISTORIES: &str = "histories";
pub const BINARIES: &str = anywarp_device::driver_compiler::CACHE_FOLDER;

/// Far above any kernel's code, so that a stray file is not read into memory.
const MAX_ENTRY_BYTES: u64 = 1 << 30;

pub struct Cache {
    root: PathBuf,
    limit: eviction::Limit,
}

/// An entry is code that we will run, so nobody else may be able to write it.
fn is_private(metadata: &Metadata) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    [0, unsafe { libc::geteuid() }].contains(&metadata.uid()) && metadata.mode() & 0o022 == 0
}

/// Fails with the reason and the remedy if others can write to `folder`, which need not exist.
pub fn check_private(folder: &Path) -> io::Result<()> {
    if fs::metadata(folder).is_ok_and(|metadata| !is_private(&metadata)) {
        let message = format!(
            "others can write to {}: run `chmod go-w` on it, or set ANYWARP_CACHE_DIR to a folder of your own",
            folder.display()
        );
        return Err(io::Error::other(message));
    }
    Ok(())
}

/// The folder `name` of the cache at `root`, created if need be.
pub fn private_folder(root: &Path, name: &str) -> io::Result<PathBuf> {
    let folder = root.join(name);
    check_private(root)?;
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    check_private(&folder).map(|()| folder)
}

impl Cache {
    pub fn new(root: PathBuf, limit_bytes: u64) -> Self {
        Self { root, limit: eviction::Limit::new(limit_bytes) }
    }

    /// `None` for a user without a home.
    pub fn of_user() -> Option<Self> {
        let limit = settings::cache_bytes().unwrap_or(settings::DEFAULT_CACHE_BYTES);
        Some(Self::new(settings::cache_folder()?, limit))
    }

    fn path(&self, folder: &str, key: &Hash) -> PathBuf {
        self.root.join(folder).join(key.to_hex().as_str())
    }

    pub fn load<T: DeserializeOwned>(&self, folder: &str, key: &Hash) -> Option<T> {
        if let Err(cause) = self.check(folder) {
            static SAID: Once = Once::new();
            SAID.call_once(|| log::error(format_args!("the kernel cache is not used, as {cause}")));
            return None;
        }
        // Opening a pipe would wait.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let mut file =
            File::options().read(true).custom_flags(flags).open(self.path(folder, key)).ok()?;
        file.metadata()
            .ok()
            .filter(|it| it.is_file() && is_private(it) && it.len() <= MAX_ENTRY_BYTES)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        // Eviction takes the entries that were used least recently.
        let _ = file.set_modified(SystemTime::now());
        entry::open(key, &bytes)
    }

    pub fn store(&self, folder: &str, key: &Hash, value: &impl Serialize) {
        if let Err(error) = self.write(folder, key, &entry::seal(key, value)) {
            log::info(format_args!("cannot write to the cache {}: {error}", self.root.display()));
        }
    }

    /// As [`Self::store`], for a small value that changes often and keeps its size. One write in
    /// place is far cheaper than a new file, and the checksum covers a reader that meets it.
    pub fn overwrite(&self, folder: &str, key: &Hash, value: &impl Serialize) {
        let (bytes, flags) = (entry::seal(key, value), libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let size = bytes.len() as u64;
        let may_write =
            self.limit.could_hold(size) && size <= largest_file() && self.check(folder).is_ok();
        let open =
            || File::options().write(true).custom_flags(flags).open(self.path(folder, key)).ok();
        let fits = |file: &File| file.metadata().is_ok_and(|it| it.is_file() && it.len() == size);
        match may_write.then(open).flatten().filter(fits) {
            Some(mut file) => _ = file.write_all(&bytes),
            None => self.store(folder, key, value),
        }
    }

    fn check(&self, folder: &str) -> io::Result<()> {
        check_private(&self.root).and(check_private(&self.root.join(folder)))
    }

    fn write(&self, folder: &str, key: &Hash, bytes: &[u8]) -> io::Result<()> {
        let size = bytes.len() as u64;
        if size > largest_file().min(MAX_ENTRY_BYTES) || !self.limit.could_hold(size) {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let place = private_folder(&self.root, folder)?;
        self.limit.make_room(&self.root, size);
        let partial = format!("{key}{}", eviction::PARTIAL);
        let mut file = tempfile::Builder::new().prefix(&partial).tempfile_in(place)?;
        file.write_all(bytes)?;
        file.as_file().set_modified(SystemTime::now())?;
        file.persist(self.path(folder, key))?;
        Ok(())
    }
}

/// Writing beyond `ulimit -f` would kill the program.
fn largest_file() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call only fills the structure.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

#[cfg(test)]
mod tests;
