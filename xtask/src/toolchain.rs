//! What anywarp is built with: this machine's own tools, or a release's.

use crate::{
    process::{cargo, target_folder},
    setup::{portable, system},
};
use anyhow::Result;
use std::{env, path::PathBuf, process::Command};

pub struct Toolchain {
    /// Where cargo builds.
    pub target: PathBuf,
    /// conda-forge's compilers and LLVM, for a release.
    prefix: Option<PathBuf>,
}

impl Toolchain {
    pub fn system() -> Result<Self> {
        Ok(Self { target: target_folder()?, prefix: None })
    }

    /// What it builds needs no LLVM, and no newer C library than [`portable::GLIBC`].
    pub fn portable() -> Result<Self> {
        Ok(Self { target: target_folder()?.join("portable"), prefix: Some(portable::prefix()?) })
    }

    /// `cc`, `c++` or one of the binutils.
    pub fn tool(&self, name: &str) -> PathBuf {
        let prefixed = |prefix: &PathBuf| prefix.join(format!("bin/x86_64-conda-linux-gnu-{name}"));
        self.prefix.as_ref().map_or(name.into(), prefixed)
    }

    pub fn cargo_build(&self) -> Result<Command> {
        let mut command = cargo(&["build", "--release"])?;
        let Some(prefix) = &self.prefix else {
            system::build_tools()?;
            return Ok(command);
        };
        // Panic messages name source files, and the builder's folders are no one else's business.
        let home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or(env::home_dir().map(|home| home.join(".cargo"))).unwrap_or_default();
        let flags = format!("-Cstrip=debuginfo\x1f--remap-path-prefix={}=cargo", home.display());
        command
            .arg("--locked")
            .env("CARGO_TARGET_DIR", &self.target)
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_ENCODED_RUSTFLAGS", flags)
            .env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", self.tool("cc"))
            .envs(
                [("CC", "cc"), ("CXX", "c++"), ("AR", "ar")]
                    .map(|(name, it)| (name, self.tool(it))),
            )
            .env_remove("CFLAGS")
            .env("LLVM_SYS_221_PREFIX", prefix);
        Ok(command)
    }
}
