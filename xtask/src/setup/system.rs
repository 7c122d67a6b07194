//! What must come from the system's own packages.

use crate::process::{Run, on_path};
use anyhow::{Context, Result, ensure};
use std::{env, fs, os::unix::fs::MetadataExt, path::Path, process::Command, sync::Mutex};

/// Where Debian puts LLVM 22, and so the default in `.cargo/config.toml`.
const DEBIAN_LLVM: &str = "/usr/lib/llvm-22";

const DEBIAN_LLVM_PACKAGES: [&str; 7] = [
    "llvm-22-dev",
    "libpolly-22-dev",
    "libzstd-dev",
    "zlib1g-dev",
    "libxml2-dev",
    "libz3-dev",
    "libffi-dev",
];

pub fn host_compiler() -> Result<()> {
    require("the GNU C++ compiler, g++", &["g++"], on_path("g++"))
}

/// What building anywarp and running nvcc need.
pub fn build_tools() -> Result<()> {
    host_compiler()?;
    let prefix = env::var_os("LLVM_SYS_221_PREFIX").unwrap_or(DEBIAN_LLVM.into());
    let packages: &[&str] = if prefix == DEBIAN_LLVM { &DEBIAN_LLVM_PACKAGES } else { &[] };
    require(
        "LLVM 22 with its static libraries, and set LLVM_SYS_221_PREFIX to its prefix",
        packages,
        Path::new(&prefix).join("bin/llvm-config").exists(),
    )
}

/// The emulator's disassembler, and the compiler of the native kernels that check it, with its sanitizers.
pub fn amd_tools() -> Result<()> {
    require(
        "LLVM 22's tools, clang and lld, as llvm-mc-22, clang-22 and ld.lld-22",
        &["llvm-22", "clang-22", "lld-22", "libclang-rt-22-dev"],
        ["llvm-mc-22", "clang-22", "ld.lld-22"].into_iter().all(on_path),
    )
}

pub fn python() -> Result<()> {
    require("Python 3.10 or later, or micromamba", &["python3-venv"], on_path("python3"))
}

/// Blender links them even where it opens no window.
pub fn desktop_libraries() -> Result<()> {
    let packages =
        ["libgl1", "libsm6", "libxfixes3", "libxi6", "libxkbcommon0", "libxrender1", "libxt6"];
    require("the libraries of X11 and OpenGL", &packages, true)
}

pub fn certificates() -> Result<()> {
    require("the public certificate authorities", &["ca-certificates"], true)
}

/// Installs `debian_packages` where there is apt. Elsewhere, `found` decides whether to go on.
pub fn require(what: &str, debian_packages: &[&str], found: bool) -> Result<()> {
    if debian_packages.is_empty() || !on_path("apt-get") {
        ensure!(found, "please install {what}");
        return Ok(());
    }
    // apt refuses to run twice at once.
    static APT: Mutex<()> = Mutex::new(());
    let _turn = APT.lock();
    let missing: Vec<&str> =
        debian_packages.iter().copied().filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("xtask: installing with apt-get: {}", missing.join(" "));
    // One unreachable source fails the update, yet the others may well have what we need.
    if let Err(error) = apt_get()?.arg("update").run_aside() {
        eprintln!("xtask: {error:#}; trying to install all the same");
    }
    apt_get()?
        .args(["install", "--yes", "--no-install-recommends"])
        .args(&missing)
        .run_aside()
        .with_context(|| format!("please install {what} (Debian 12: {})", missing.join(" ")))
}

fn is_installed(package: &str) -> bool {
    Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status}\n", package])
        .output()
        .is_ok_and(|output| {
            String::from_utf8_lossy(&output.stdout).lines().any(|state| state == "installed")
        })
}

fn apt_get() -> Result<Command> {
    let is_root = fs::metadata("/proc/self")?.uid() == 0;
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]);
    Ok(command)
}
