//! Files from other releases of Debian, unpacked into the cache and never installed.

use super::{installed, system};
use crate::dist::copy;
use crate::process::{Run, workspace};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The include folder of Debian 13's rocBLAS, which does not change. Of the supported versions only
/// the unstable release has headers, and `cargo xtask bindings` checks that the two agree.
pub fn rocblas_headers() -> Result<PathBuf> {
    Ok(unpacked("rocblas-headers", "trixie", &["librocblas-dev"], &[])?.join("usr/include"))
}

pub fn unstable_rocblas_headers() -> Result<PathBuf> {
    Ok(unpacked("rocblas-headers-sid", "sid", &["librocblas-dev"], &[])?.join("usr/include"))
}

/// A library folder with rocBLAS, its kernels for gfx1100, and the C library that it needs.
pub fn rocblas() -> Result<PathBuf> {
    let packages = ["librocblas4", "libroctx64-4", "libc6"];
    let other_gpus = ["*gfx[89]*", "*gfx10*", "*gfx110[1-9]*", "*gfx115*", "*gfx12*"];
    Ok(unpacked("rocblas", "sid", &packages, &other_gpus)?.join("usr/lib/x86_64-linux-gnu"))
}

/// The same three for rocFFT, which compiles its kernels as it runs.
pub fn rocfft_headers() -> Result<PathBuf> {
    Ok(unpacked("rocfft-headers", "trixie", &["librocfft-dev"], &[])?.join("usr/include"))
}

pub fn unstable_rocfft_headers() -> Result<PathBuf> {
    Ok(unpacked("rocfft-headers-sid", "sid", &["librocfft-dev"], &[])?.join("usr/include"))
}

pub fn rocfft() -> Result<PathBuf> {
    let packages = ["librocfft0", "libsqlite3-0", "libc6"];
    Ok(unpacked("rocfft", "sid", &packages, &[])?.join("usr/lib/x86_64-linux-gnu"))
}

/// Intel's offline compiler for its GPUs. Only the unstable release has one that knows Battlemage.
/// That needs its own C library, so what is returned is a script that starts it under its loader.
/// The GPU driver lies in the same folder.
pub fn ocloc() -> Result<PathBuf> {
    let compiler = ["intel-ocloc", "libigc2", "libigdfcl2"];
    let driver = ["intel-opencl-icd", "libigdgmm12"];
    let packages =
        [&compiler[..], &driver, &["libc6", "libgcc-s1", "libstdc++6", "zlib1g"]].concat();
    let script = unpacked("ocloc", "sid", &packages, &["*/gconv", "*/share"])?.join("ocloc");
    copy(&workspace().join("tests/ocloc/ocloc"), &script)?;
    Ok(script)
}

/// The `usr` folder of hashcat 6.2.6. Installing it would bring an OpenCL driver along.
pub fn hashcat() -> Result<PathBuf> {
    system::require(
        "hashcat's libraries and OpenSSL",
        &["libminizip1", "libxxhash0", "openssl"],
        true,
    )?;
    Ok(unpacked("hashcat", "bookworm", &["hashcat", "hashcat-data"], &[])?.join("usr"))
}

/// A minimal Debian 12, which also trusts the certificate authorities that were added to this machine.
pub fn bare_root() -> Result<PathBuf> {
    const ADDED_AUTHORITIES: &str = "usr/local/share/ca-certificates";
    installed("debian-root", &["bookworm"], |root| {
        let mirror = mirror().context("apt's sources have no Debian archive")?;
        system::require("debootstrap", &["debootstrap"], true)?;
        let mut debootstrap = Command::new("debootstrap");
        debootstrap.args(["--variant=minbase", "bookworm"]).arg(root).arg(mirror).run_aside()?;
        fs::remove_dir_all(root.join("var/cache/apt/archives"))?;
        let (ours, theirs) = (Path::new("/").join(ADDED_AUTHORITIES), root.join(ADDED_AUTHORITIES));
        if ours.exists() {
            Command::new("cp").arg("-rLT").args([ours, theirs]).run_aside()?;
        }
        Ok(())
    })
}

/// Whether this machine's apt has a Debian archive to download from.
pub fn is_known() -> bool {
    mirror().is_some()
}

/// It goes by the sources alone, since a fresh container has no package lists yet.
fn mirror() -> Option<String> {
    let release = fs::read_to_string("/etc/os-release").ok()?;
    release.lines().find(|line| *line == "ID=debian")?;
    let codename = release.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="))?;
    let output = Command::new("apt-get")
        .args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Component: main"])
        .arg(format!("Release: {codename}"))
        .output();
    let sources = String::from_utf8(output.ok()?.stdout).ok()?;
    // Other publishers use the release's name too, but seldom the archive's usual folder.
    let usual = sources.lines().find(|source| source.ends_with("/debian/"));
    usual.or(sources.lines().next()).map(str::to_owned)
}

/// Downloads through an apt configuration of its own, so the system's stays as it is.
fn unpacked(name: &str, release: &str, packages: &[&str], left_out: &[&str]) -> Result<PathBuf> {
    installed(name, &[&[release], packages].concat(), |folder| {
        let mirror = mirror().context("apt's sources have no Debian archive")?;
        system::require("Debian's archive keys", &["debian-archive-keyring"], true)?;
        let apt = folder.join("apt");
        for part in ["lists/partial", "none", "packages"] {
            fs::create_dir_all(apt.join(part))?;
        }
        let source = format!("deb [arch=amd64 signed-by={KEYRING}] {mirror} {release} main\n");
        fs::write(apt.join("sources.list"), source)?;
        fs::write(apt.join("status"), "")?;
        apt_get(&apt).args(["update", "--error-on=any"]).run_aside()?;
        apt_get(&apt).arg("download").args(packages).run_aside()?;
        for package in fs::read_dir(apt.join("packages"))? {
            unpack(&package?.path(), folder, left_out)?;
        }
        Ok(fs::remove_dir_all(apt)?)
    })
}

fn apt_get(folder: &Path) -> Command {
    let mut command = Command::new("apt-get");
    for (option, path) in [
        ("Etc::SourceList", "sources.list"),
        ("Etc::SourceParts", "none"),
        ("State::Lists", "lists"),
        ("State::status", "status"),
        ("Cache", "."),
    ] {
        command.arg("-o").arg(format!("Dir::{option}={}", folder.join(path).display()));
    }
    command.args(["--quiet", "-o", "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false"]);
    command.args(["-o", "Acquire::Languages=none"]).current_dir(folder.join("packages"));
    command
}

fn unpack(package: &Path, folder: &Path, left_out: &[&str]) -> Result<()> {
    let (reader, writer) = std::io::pipe()?;
    let mut dpkg =
        Command::new("dpkg-deb").arg("--fsys-tarfile").arg(package).stdout(writer).spawn()?;
    let excluded = left_out.iter().map(|pattern| format!("--exclude={pattern}"));
    let outcome = Command::new("tar").arg("-xC").arg(folder).args(excluded).stdin(reader).run();
    ensure!(dpkg.wait()?.success(), "cannot read {}", package.display());
    outcome
}
