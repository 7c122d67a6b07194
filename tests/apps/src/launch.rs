//! Installs applications, starts them under anywarp, and reads anywarp's log.

use crate::Options;
use anyhow::{Context, Result, ensure};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

pub struct Run {
    pub output: String,
    pub log: String,
}

impl Options {
    /// Where the application or model `name` lies. It is installed if need be.
    pub fn installed(&self, name: &str) -> Result<PathBuf> {
        let mut command = Command::new(&self.installer);
        // What a stand-in for a GPU preloads is not meant for package managers.
        command.args(["install", name]).env_remove("LD_PRELOAD");
        let done = command.stderr(Stdio::inherit()).output()?;
        ensure!(done.status.success(), "cannot install {name}");
        Ok(String::from_utf8(done.stdout)?.trim_end_matches('\n').into())
    }

    /// The words that go before a program to run it on the device.
    pub fn launcher(&self) -> Vec<PathBuf> {
        let mut words = Vec::new();
        let mut kind = self.device.strip_suffix("-cpu").unwrap_or(&self.device);
        if let Some(gpusim) = &self.gpusim {
            words.extend([gpusim.clone(), self.device.clone().into()]);
            kind = "amd";
        }
        words.push(self.anywarp.clone());
        words.extend(["run", "--device", kind, "--"].map(Into::into));
        words
    }

    /// Not for a simulated GPU, which has libraries of its own to preload.
    pub fn preloaded(&self, program: &Path) -> Command {
        let lib = self.anywarp.with_file_name("../lib");
        let names = ["libcuda.so.1", "libcublas.so.12", "libcublas.so.13"];
        let paths = names.map(|name| lib.join(name).into_os_string());
        let mut command = Command::new(program);
        command.env("LD_PRELOAD", paths.join(OsStr::new(":")));
        command.env("ANYWARP_LOG", "info").env("ANYWARP_DEVICE", &self.device);
        command
    }

    pub fn under_anywarp(&self, program: &Path) -> Command {
        let words = self.launcher();
        let mut command = Command::new(&words[0]);
        command.env("ANYWARP_LOG", "info").args(&words[1..]).arg(program);
        command
    }
}

/// Runs a program, which must succeed, with its standard error in `log_path`.
pub fn run(command: &mut Command, log_path: &Path) -> Result<Run> {
    let log = fs::File::create(log_path)?;
    let done = command.stdin(Stdio::null()).stderr(log).output().context("cannot start it")?;
    let [output, log]: [String; 2] =
        [done.stdout, fs::read(log_path)?].map(|b| String::from_utf8_lossy(&b).into());
    ensure!(done.status.success(), "{}: {}; see {}", done.status, cause(&log), log_path.display());
    Ok(Run { output, log })
}

/// The last line, unless that is only the end of a compiler's list of passes.
fn cause(log: &str) -> &str {
    if log.contains("submit a bug report to https://software.intel.com") {
        return "the compiler in Intel's OpenCL runtime crashed";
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
