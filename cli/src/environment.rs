//! The variables under which a program runs on anywarp.

use anyhow::{Context, Result, ensure};
use anywarp_abi::toolkit;
use anywarp_runtime::{back_end, quirks, settings};
use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

const LOADER: &str = "libanywarp-loader.so";

/// Each library's file, and the link to it whose name NVIDIA's folders cannot hold.
fn libraries() -> impl Iterator<Item = (&'static str, String)> {
    let own = [
        (LOADER, LOADER),
        ("libcuda.so.1", "libanywarp-cuda.so.1"),
        ("libnvidia-ml.so.1", "libanywarp-nvml.so.1"),
    ];
    let [loader, cuda, nvml] = own.map(|(file, link)| (file, link.into()));
    let toolkit = toolkit::files().map(|file| (file, toolkit::link_to(file)));
    [loader, cuda].into_iter().chain(toolkit).chain([nvml])
}

/// Lets AddressSanitizer's shared runtime start behind preloaded libraries.
const ANY_LINK_ORDER: &str = "verify_asan_link_order=0";

#[derive(clap::Args)]
pub struct Settings {
    /// The kind of device to run on [default: $ANYWARP_DEVICE, else auto]
    #[arg(long, value_name = "D", value_parser = back_end::choices())]
    device: Option<String>,
    /// The compute capability to report [default: $ANYWARP_CC, else 8.6 or what the
    /// program's PTX needs]
    #[arg(long, value_name = "X.Y", value_parser = check_capability)]
    cc: Option<String>,
    /// Leave out the workarounds for faults of known applications
    #[arg(long)]
    no_quirks: bool,
}

impl Settings {
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let given = [("ANYWARP_DEVICE", &self.device), ("ANYWARP_CC", &self.cc)];
        given.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }

    /// Sets them for `command`, on top of this process's own.
    pub fn apply(&self, command: &mut Command) -> Result<()> {
        command.envs(self.variables());
        command.envs(self.no_quirks.then_some((quirks::OFF, "1")));
        let folder = library_folder()?;
        // Sanitisers and call tracers that the user preloads work only if they stay in front.
        let mut preload = entries("LD_PRELOAD", b": ");
        preload.retain(|entry| !is_ours(Path::new(entry)));
        preload.extend(preload_names(&folder)?);
        let mut search = entries("LD_LIBRARY_PATH", b":");
        search.retain(|entry| entry != folder.as_os_str());
        search.insert(0, folder.into_os_string());
        command.env("LD_PRELOAD", preload.join(OsStr::new(":")));
        command.env("LD_LIBRARY_PATH", search.join(OsStr::new(":")));
        // libcuda says this too, but a program's own `__asan_default_options` hides that.
        let mut options = entries("ASAN_OPTIONS", b":");
        if !options.iter().any(|it| it == ANY_LINK_ORDER) {
            options.insert(0, ANY_LINK_ORDER.into());
        }
        command.env("ASAN_OPTIONS", options.join(OsStr::new(":")));
        Ok(())
    }
}

/// Keeps one of anywarp's own trials away from the user's cache, record and checking mode.
pub fn isolate(command: &mut Command, cache: &Path) {
    command.env("ANYWARP_CACHE_DIR", cache);
    ["ANYWARP_CHECK", "ANYWARP_TRACE", "ANYWARP_RECORD"].iter().fold(command, Command::env_remove);
}

/// Fails unless every library is in a folder that the loader can use.
pub fn check_installation() -> Result<PathBuf> {
    let folder = library_folder()?;
    preload_names(&folder).map(|_| folder)
}

fn check_capability(text: &str) -> Result<String> {
    settings::parse_capability(text).context("a compute capability looks like 8.6")?;
    Ok(text.to_owned())
}

/// An empty variable has none: an empty entry would mean the working folder.
fn entries(variable: &str, separators: &[u8]) -> Vec<OsString> {
    let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) else {
        return Vec::new();
    };
    let entries = value.as_bytes().split(|byte| separators.contains(byte));
    entries.map(|entry| OsStr::from_bytes(entry).into()).collect()
}

/// Whether an enclosing `anywarp run` preloaded this, maybe from another release.
fn is_ours(entry: &Path) -> bool {
    let is_library = |(file, link): (&str, String)| {
        entry.ends_with(&link) || (entry.ends_with(file) && entry.with_file_name(link).exists())
    };
    libraries().any(is_library)
}

fn library_folder() -> Result<PathBuf> {
    let program = env::current_exe().context("cannot find anywarp's own folder")?;
    let lib = program.ancestors().nth(2).unwrap_or(Path::new("/")).join("lib");
    // pip shares `lib` with other packages, so the wheel has a folder of its own.
    let folder = Some(lib.join("anywarp")).filter(|it| it.join(LOADER).exists());
    let folder = folder.unwrap_or(lib);
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b":;$".contains(byte)),
        "the dynamic loader cannot use {}: move anywarp to a path without `:`, `;` and `$`",
        folder.display()
    );
    Ok(folder)
}

/// Full paths survive a script that overwrites `LD_LIBRARY_PATH`. But `LD_PRELOAD` splits at
/// spaces, so from a folder with one the libraries go by bare names that are ours alone.
fn preload_names(folder: &Path) -> Result<Vec<OsString>> {
    let has_space = folder.as_os_str().as_bytes().contains(&b' ');
    let name = |(file, link): (&str, String)| {
        let path = folder.join(if has_space { &link } else { file });
        ensure!(
            path.is_file(),
            "{} is missing: keep anywarp's `bin` and `lib` folders together",
            path.display()
        );
        Ok(if has_space { link.into() } else { path.into_os_string() })
    };
    libraries().map(name).collect()
}
