//! Installs applications, starts them under anywarp, and reads anywarp's log.

use crate::Options;
use anyhow::{Result, ensure};
use anywarp_harness::process::Group;
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

/// Only a hang takes this long, even on a simulated GPU.
const TIME_LIMIT: Duration = Duration::from_secs(24 * 3600);

pub struct Run {
    pub output: String,
    pub log: String,
}

impl Options {
    /// Where the application or model `name` lies. It is installed if need be.
    pub fn installed(&self, name: &str) -> Result<PathBuf> {
        anywarp_harness::installed(&self.installer, name)
    }

    /// `anywarp run` on the device, waiting for a program.
    pub fn launcher(&self) -> Result<Command> {
        let mut command = self.device.command(&self.anywarp)?;
        command.args(["run", "--device", self.device.kind(), "--"]).env("ANYWARP_LOG", "info");
        Ok(command)
    }

    /// Not for a simulated GPU, which has libraries of its own to preload.
    pub fn preloaded(&self, program: &Path) -> Result<Command> {
        let lib = self.anywarp.with_file_name("../lib");
        let names = ["libcuda.so.1", "libcublas.so.12", "libcublas.so.13"];
        let paths = names.map(|name| lib.join(name).into_os_string());
        let mut command = self.device.command(program)?;
        command.env("LD_PRELOAD", paths.join(OsStr::new(":"))).env("ANYWARP_LOG", "info");
        Ok(command)
    }

    pub fn under_anywarp(&self, program: &Path) -> Result<Command> {
        let mut command = self.launcher()?;
        command.arg(program);
        Ok(command)
    }
}

/// Runs a program, which must succeed, with its standard error in `log_path`.
pub fn run(command: &mut Command, log_path: &Path) -> Result<Run> {
    let stdout = tempfile::NamedTempFile::new()?;
    let group = Group::spawn(command.stdout(stdout.reopen()?).stderr(fs::File::create(log_path)?))?;
    let status = group.finish(TIME_LIMIT)?;
    let [output, log]: [String; 2] =
        [fs::read(stdout)?, fs::read(log_path)?].map(|b| String::from_utf8_lossy(&b).into());
    ensure!(status.success(), "{status}: {}; see {}", cause(&log), log_path.display());
    Ok(Run { output, log })
}

/// The last line, unless Intel's handler for crashes wrote it.
fn cause(log: &str) -> &str {
    if log.contains("submit a bug report to https://software.intel.com") {
        return "Intel's OpenCL runtime crashed, or a kernel on it did";
    }
    log.lines().last().unwrap_or_default()
}

/// The kernels that a run launched.
pub fn kernels_in(log: &str) -> BTreeSet<String> {
    log.lines().filter_map(kernel_in).collect()
}

pub fn word_after<'t>(text: &'t str, marker: &str) -> Option<&'t str> {
    text.split_once(marker)?.1.split_whitespace().next()
}

/// The kernel whose first launch a line of anywarp's log reports.
fn kernel_in(line: &str) -> Option<String> {
    let name = word_after(line, "anywarp: kernel ")?;
    line.contains(&format!("{name} block ")).then(|| name.to_owned())
}
