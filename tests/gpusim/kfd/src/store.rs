//! Files that simulated processes share, in the folder `ANYWARP_GPUSIM_STORE`.

use crate::fail;
use std::{
    collections::BTreeMap,
    env, fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    path::{Path, PathBuf},
};

pub fn folder(kind: &str) -> PathBuf {
    let Some(store) = env::var_os("ANYWARP_GPUSIM_STORE") else {
        fail("ANYWARP_GPUSIM_STORE is not set: start the program through `simulate`");
    };
    Path::new(&store).join(kind)
}

/// Where the file or folder lies whose contents `key` decides.
pub fn path(kind: &str, key: impl Hash) -> PathBuf {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
    folder(kind).join(format!("{hash:016x}"))
}

/// A folder with these paths and texts, which processes that ask for the same share.
pub fn tree(kind: &str, files: &BTreeMap<String, String>) -> PathBuf {
    let folder = path(kind, files);
    for (name, text) in files.iter().filter(|(name, _)| !folder.join(name).exists()) {
        write(&folder.join(name), text.as_bytes());
    }
    folder
}

/// Another process may be reading or writing the same file, so it appears whole.
pub fn write(path: &Path, contents: &[u8]) {
    // SAFETY: takes no pointers.
    let partial = path.with_extension(unsafe { libc::gettid() }.to_string());
    let written = fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| fs::write(&partial, contents))
        .and_then(|()| fs::rename(&partial, path));
    if let Err(error) = written {
        fail(format!("cannot write {}: {error}", path.display()));
    }
}
