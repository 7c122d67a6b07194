//! `anywarp run`: points the dynamic loader at our libraries and becomes the program.

use crate::{check, quirks};
use anyhow::{Context, Result, ensure};
use anywarp_runtime::settings;
use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::ErrorKind,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

/// Each library's file, and the link to it whose name NVIDIA's folders cannot hold.
const LIBRARIES: &[(&str, &str)] = &[
    ("libanywarp-loader.so", "libanywarp-loader.so"),
    ("libcuda.so.1", "libanywarp-cuda.so.1"),
    ("libcublas.so.12", "libanywarp-cublas.so.12"),
    ("libcublas.so.13", "libanywarp-cublas.so.13"),
    ("libcublasLt.so.12", "libanywarp-cublasLt.so.12"),
    ("libcublasLt.so.13", "libanywarp-cublasLt.so.13"),
    ("libnvidia-ml.so.1", "libanywarp-nvml.so.1"),
];

#[derive(clap::Args)]
pub struct Options {
    /// The kind of device to run on [default: $ANYWARP_DEVICE, else auto]
    #[arg(long, value_name = "D", value_parser = ["auto", "cpu", "amd", "intel"])]
    device: Option<String>,
    /// The compute capability to report [default: $ANYWARP_CC, else 8.6 or what the
    /// program's PTX needs]
    #[arg(long, value_name = "X.Y", value_parser = check_capability)]
    cc: Option<String>,
    /// Check every access of every kernel, on the CPU device, and fail if one is out of bounds,
    /// misaligned or to freed memory
    #[arg(long)]
    check: bool,
    /// Leave out the settings that work around faults of known applications
    #[arg(long)]
    no_quirks: bool,
    /// Append the kernels that are launched to this file, for `anywarp precompile --used`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Returns only if the program could not be started, or was checked.
pub fn run(options: Options) -> Result<ExitCode> {
    let check = options.check.then(|| "1".to_owned());
    for (variable, value) in [
        ("ANYWARP_DEVICE", &options.device),
        ("ANYWARP_CC", &options.cc),
        ("ANYWARP_CHECK", &check),
    ] {
        if let Some(value) = value {
            // SAFETY: this is still the only thread.
            unsafe { env::set_var(variable, value) };
        }
    }
    // A program that finds no device often goes on without one, so a mistake must stop it here.
    settings::capability()?;
    settings::check_limits()?;
    anywarp_runtime::check_device_settings()?;

    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]);
    if let Some(path) = &options.record {
        let cannot = || format!("cannot write {}", path.display());
        File::options().create(true).append(true).open(path).with_context(cannot)?;
        // The program may change its folder.
        command.env("ANYWARP_RECORD", std::path::absolute(path)?);
    }
    let mut libraries = LIBRARIES.to_vec();
    if !options.no_quirks {
        quirks::set_variables(&mut command);
        libraries.extend(quirks::libraries().map(|file| (file, file)));
    }
    let folder = library_folder()?;
    // Sanitisers and call tracers that the user preloads work only if they stay in front.
    let mut preload = entries("LD_PRELOAD", b": ");
    preload.retain(|entry| !is_ours(Path::new(entry)));
    preload.extend(preload_names(&folder, &libraries)?);
    let mut search = entries("LD_LIBRARY_PATH", b":");
    search.retain(|entry| entry != folder.as_os_str());
    search.insert(0, folder.into_os_string());
    command.env("LD_PRELOAD", preload.join(OsStr::new(":")));
    command.env("LD_LIBRARY_PATH", search.join(OsStr::new(":")));

    let error = match options.check.then(|| check::supervise(&mut command)) {
        Some(Ok(status)) => return Ok(status),
        Some(Err(error)) => error,
        None => command.exec(),
    };
    eprintln!("anywarp: cannot run {}: {error}", options.command[0].display());
    // The shell's statuses for "not found" and "cannot execute".
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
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
    let is_library = |&(file, link): &(&str, &str)| {
        entry.ends_with(link) || (entry.ends_with(file) && entry.with_file_name(link).exists())
    };
    LIBRARIES.iter().any(is_library) || quirks::libraries().any(|file| entry.ends_with(file))
}

fn library_folder() -> Result<PathBuf> {
    let program = env::current_exe().context("cannot find anywarp's own folder")?;
    let folder = program.ancestors().nth(2).unwrap_or(Path::new("/")).join("lib");
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b":;$".contains(byte)),
        "the dynamic loader cannot use {}: move anywarp to a path without `:`, `;` and `$`",
        folder.display()
    );
    Ok(folder)
}

/// Full paths survive a script that overwrites `LD_LIBRARY_PATH`. But `LD_PRELOAD` splits at
/// spaces, so from a folder with one the libraries go by bare names that are ours alone.
fn preload_names(folder: &Path, libraries: &[(&str, &str)]) -> Result<Vec<OsString>> {
    let has_space = folder.as_os_str().as_bytes().contains(&b' ');
    let name = |&(file, link): &(&str, &str)| {
        let path = folder.join(if has_space { link } else { file });
        ensure!(
            path.is_file(),
            "{} is missing: keep the `bin` and `lib` folders of `cargo xtask dist` together",
            path.display()
        );
        Ok(if has_space { link.into() } else { path.into_os_string() })
    };
    libraries.iter().map(name).collect()
}
