//! Finding one of ROCm's libraries.

use crate::exit;
use crate::provider::Absence;
use std::path::{Path, PathBuf};

pub struct Wanted<'a> {
    /// Such as `rocBLAS`.
    pub name: &'a str,
    /// One of another major ROCm would bring a second HIP runtime, which knows no stream of ours.
    pub soname: &'a str,
    pub folders: &'a [PathBuf],
    /// What the user has asked for instead.
    pub named: Option<&'a Path>,
}

impl Wanted<'_> {
    pub fn open<T>(
        &self,
        load: impl Fn(&Path) -> Result<T, libloading::Error>,
    ) -> Result<T, Absence> {
        let Self { name, soname, folders, named } = *self;
        // Its destructors, like HIP's, would run before those of the program.
        let load = |path: &Path| load(path).inspect(|_| exit::watch());
        if let Some(path) = named {
            return load(path).map_err(|error| Absence::Unloadable(error.to_string()));
        }
        let mut broken = None;
        for path in folders.iter().map(|folder| folder.join(soname)) {
            match load(&path).map_err(|error| error.to_string()) {
                Ok(library) => return Ok(library),
                Err(cause) if cause.starts_with(&format!("{}: cannot open", path.display())) => {}
                Err(cause) => {
                    _ = broken.get_or_insert(format!("{name} cannot be loaded ({cause})"))
                }
            }
        }
        Err(Absence::Unloadable(broken.unwrap_or_else(|| {
            format!("{name} ({soname}) is not in ROCM_PATH, the library path or /opt/rocm")
        })))
    }
}
