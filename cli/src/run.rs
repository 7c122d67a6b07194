//! `anywarp run`: points the dynamic loader at our libraries and becomes the program.

use crate::{check, environment::Settings};
use anyhow::{Context, Result};
use anywarp_runtime::{module::record, settings};
use std::{
    env,
    ffi::OsString,
    fs,
    io::ErrorKind,
    os::unix::process::CommandExt,
    path::{self, PathBuf},
    process::{Command, ExitCode},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    settings: Settings,
    /// Check every access of every kernel, on the CPU device, and fail if one is out of bounds,
    /// misaligned or to freed memory
    #[arg(long)]
    check: bool,
    /// Write the API calls, a timeline, each kernel's times and the PTX of kernels that fail to a
    /// folder [default: anywarp-trace]
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, require_equals = true, default_missing_value = "anywarp-trace")]
    trace: Option<PathBuf>,
    /// Append the kernels that are launched to this file, for `anywarp precompile --used`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Returns only if the program could not be started, or was checked.
pub fn run(options: Options) -> Result<ExitCode> {
    for (name, value) in
        options.settings.variables().chain(options.check.then_some(("ANYWARP_CHECK", "1")))
    {
        // SAFETY: this is still the only thread.
        unsafe { env::set_var(name, value) };
    }
    // A program that finds no device often goes on without one, so a mistake must stop it here.
    settings::capability()?;
    settings::check_limits()?;
    anywarp_runtime::check_device_settings()?;

    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]);
    // The paths are made absolute, since the program may change its folder.
    if let Some(file) = &options.record {
        let cannot = || format!("cannot write {}", file.display());
        record::append(file, "").with_context(cannot)?;
        command.env("ANYWARP_RECORD", path::absolute(file)?);
    }
    if let Some(folder) = &options.trace {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        command.env("ANYWARP_TRACE", path::absolute(folder)?);
    }
    options.settings.apply(&mut command)?;

    let error = match options.check.then(|| check::supervise(&mut command)) {
        Some(Ok(status)) => return Ok(status),
        Some(Err(error)) => error,
        None => command.exec(),
    };
    eprintln!("anywarp: cannot run {}: {error}", options.command[0].display());
    // The shell's statuses for "not found" and "cannot execute".
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}
