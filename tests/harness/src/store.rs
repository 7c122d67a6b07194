//! Keeps what the vendors' compilers make from one run to the next, each product under a hash of
//! all that it depends on. The products used least recently go when the store outgrows its limit.

use crate::dev_folder;
use anyhow::{Context, Result};
use blake3::{Hash, Hasher};
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once};
use std::time::SystemTime;
use tempfile::TempDir;

const LIMIT_BYTES: u64 = 2 << 30;

/// All that a product depends on.
#[derive(Clone, Default)]
pub struct Key(Hasher);

impl Key {
    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(blake3::hash(part.as_ref()).as_bytes());
        self
    }

    /// Adds a folder's path and the names, sizes and times of its files. A process reads them once.
    pub fn add_folder(&mut self, folder: &Path) -> Result<&mut Self> {
        static KNOWN: Mutex<BTreeMap<PathBuf, Hash>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().unwrap();
        if !known.contains_key(folder) {
            known.insert(folder.into(), fingerprint(folder)?);
        }
        Ok(self.add(known[folder].as_bytes()))
    }
}

fn fingerprint(folder: &Path) -> Result<Hash> {
    let mut files = Vec::new();
    visit(folder, &mut |path, it| files.push(format!("{path:?} {} {}", it.len(), it.mtime())))
        .with_context(|| format!("cannot read {}", folder.display()))?;
    files.sort();
    Ok(blake3::hash(files.join("\n").as_bytes()))
}

/// Calls `each` for every file in the folder and below it. A folder that is not there has none.
fn visit(folder: &Path, each: &mut impl FnMut(&Path, &fs::Metadata)) -> std::io::Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let entry = entry?;
        match entry.metadata()? {
            metadata if metadata.is_dir() => visit(&entry.path(), each)?,
            metadata => each(&entry.path(), &metadata),
        }
    }
    Ok(())
}

/// An entry is the file or folder `ROOT/TOOL/HASH`, and its time is that of its last use.
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// The store of all checkouts. A process trims it when it first uses it.
    pub fn shared() -> Result<Self> {
        static TRIMMED: Once = Once::new();
        let store = Self { root: dev_folder()?.join("test-products") };
        TRIMMED.call_once(|| store.trim(LIMIT_BYTES));
        Ok(store)
    }

    /// Private, since anywarp refuses a cache that others can write to.
    fn folder(&self, tool: &str) -> Result<PathBuf> {
        let folder = self.root.join(tool);
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        created.with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    fn entry(&self, tool: &str, key: &Key) -> Result<PathBuf> {
        Ok(self.folder(tool)?.join(key.0.finalize().to_hex().as_str()))
    }

    /// The path of a product called `name`. If it is not there, `make` writes it to the path that
    /// it is given, while others who need it wait.
    pub fn file(
        &self,
        tool: &str,
        key: &Key,
        name: &Path,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.entry(tool, key)?;
        fs::create_dir_all(&folder)?;
        let (lock, product) = (File::open(&folder)?, folder.join(name));
        lock.lock()?;
        lock.set_modified(SystemTime::now())?;
        if !product.exists() {
            let partial = folder.join("partial");
            make(&partial)?;
            fs::rename(partial, &product)?;
        }
        Ok(product)
    }

    /// What [`Self::write`] has kept.
    pub fn read(&self, tool: &str, key: &Key) -> Option<Vec<u8>> {
        let path = self.entry(tool, key).ok()?;
        File::open(&path).ok()?.set_modified(SystemTime::now()).ok()?;
        fs::read(path).ok()
    }

    pub fn write(&self, tool: &str, key: &Key, bytes: &[u8]) -> Result<()> {
        let path = self.entry(tool, key)?;
        let partial = tempfile::Builder::new()
            .prefix(path.file_name().unwrap_or_default())
            .tempfile_in(self.folder(tool)?)?;
        fs::write(&partial, bytes)?;
        Ok(partial.persist(path).map(drop)?)
    }

    /// An `ANYWARP_CACHE_DIR` with none of anywarp's code, but with the binaries that OpenCL drivers
    /// have made so far. anywarp names each of those by its source, options and driver.
    pub fn kernel_cache(&self) -> Result<TempDir> {
        let cache =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        symlink(self.folder("opencl")?, cache.path().join("opencl"))?;
        Ok(cache)
    }

    /// Other processes may be doing the same, so an entry that has vanished is no error.
    fn trim(&self, limit: u64) {
        let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let entries = children(self.root.clone()).flat_map(|tool| children(tool.path()));
        let measure = |entry: fs::DirEntry| {
            Hash::from_hex(entry.file_name().as_encoded_bytes().get(..2 * blake3::OUT_LEN)?)
                .ok()?;
            let metadata = entry.metadata().ok()?;
            let mut blocks = metadata.blocks();
            if metadata.is_dir() {
                visit(&entry.path(), &mut |_, file| blocks += file.blocks()).ok()?;
            }
            Some((metadata.modified().ok()?, 512 * blocks, entry.path()))
        };
        let mut entries = Vec::from_iter(entries.filter_map(measure));
        entries.sort();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > limit {
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyhow::bail;
    use std::time::Duration;

    fn key(parts: &[&str]) -> Key {
        let mut key = Key::default();
        parts.iter().for_each(|part| _ = key.add(part));
        key
    }

    #[test]
    fn a_product_is_made_once_for_each_key_and_a_failure_is_not_kept() {
        let root = tempfile::tempdir().unwrap();
        let store = Store { root: root.path().into() };
        let get = |parts: &[&str], text: &str| {
            let make = |path: &Path| {
                fs::write(path, text)?;
                if text == "half" { bail!("it failed") } else { Ok(()) }
            };
            Ok::<_, anyhow::Error>(fs::read(store.file("cc", &key(parts), "a".as_ref(), make)?)?)
        };
        assert!(get(&["ab", "c"], "half").is_err());
        assert_eq!(get(&["ab", "c"], "first").unwrap(), b"first");
        assert_eq!(get(&["ab", "c"], "second").unwrap(), b"first");
        assert_eq!(get(&["a", "bc"], "third").unwrap(), b"third");
    }

    #[test]
    fn a_folder_with_a_changed_file_has_another_fingerprint() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("include")).unwrap();
        let with = |text| {
            fs::write(folder.path().join("include/a.h"), text).unwrap();
            fingerprint(folder.path()).unwrap()
        };
        assert_ne!(with("old"), with("newer"));
    }

    #[test]
    fn trimming_takes_the_least_recently_used_and_only_ours() {
        let root = tempfile::tempdir().unwrap();
        let (store, bytes) = (Store { root: root.path().into() }, [1; 100_000]);
        let [used, unused, program] = ["used", "unused", "program"].map(|name| key(&[name]));
        store.write("cc", &used, &bytes).unwrap();
        store.write("cc", &unused, &bytes).unwrap();
        store.file("cc", &program, "a".as_ref(), |path| Ok(fs::write(path, bytes)?)).unwrap();
        fs::write(root.path().join("cc/notes"), bytes).unwrap();
        for (seconds, key) in (1..).zip([&used, &program, &unused]) {
            let entry = File::open(store.entry("cc", key).unwrap()).unwrap();
            entry.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        store.read("cc", &used).unwrap();
        let left = |limit| {
            store.trim(limit);
            [&used, &unused, &program].map(|key| store.entry("cc", key).unwrap().exists())
        };
        assert_eq!(left(350_000), [true, true, true]);
        assert_eq!(left(250_000), [true, true, false]);
        assert_eq!(left(150_000), [true, false, false]);
        assert_eq!(left(0), [false; 3]);
        assert!(root.path().join("cc/notes").exists());
    }
}
