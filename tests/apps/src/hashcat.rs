//! hashcat tests its own kernels, and then finds a word of ours from the hash that OpenSSL made.

use crate::Options;
use crate::launch::{kernels_in, run};
use anyhow::{Context, Result, ensure};
use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

const WORD: &str = "anywarp";

#[derive(Clone, Copy)]
pub struct Hash {
    pub name: &'static str,
    mode: &'static str,
}

pub const HASHES: [Hash; 2] = [Hash { name: "md5", mode: "0" }, Hash { name: "sha1", mode: "100" }];

impl Hash {
    pub fn recovers(self, options: &Options) -> Result<String> {
        let scratch = tempfile::tempdir_in(&options.output)?;
        let folder = scratch.path();
        fs::write(folder.join("words"), format!("apple\n{WORD}\nzebra\n"))?;
        let hash = self.of_word(folder)?;
        let mut command =
            options.under_anywarp(&lay_out(&options.installed("hashcat")?, folder)?)?;
        command.current_dir(folder).env("LD_LIBRARY_PATH", options.installed("nvrtc")?);
        // With no other back end to fall back on.
        command.args(["--backend-ignore-opencl", "--backend-ignore-hip", "-m", self.mode]);
        let log = options.output.join(format!("hashcat-{}-{}.log", self.name, options.device));
        let done = run(command.args([&hash, "words"]), &log)?;
        ensure!(done.output.contains("Finished self-test"), "it ran no self-test");
        ensure!(
            !(done.output.clone() + &done.log).contains("self-test failed"),
            "self-test failed"
        );
        ensure!(done.output.contains(&format!("{hash}:{WORD}")), "it did not find the word");
        let kernels = kernels_in(&done.log).len();
        ensure!(kernels > 0, "no kernel ran");
        Ok(format!("the self-test passes and the word is found, with {kernels} kernels"))
    }

    fn of_word(self, folder: &Path) -> Result<String> {
        let file = folder.join("word");
        fs::write(&file, WORD)?;
        let done = Command::new("openssl")
            .args(["dgst", "-r", &format!("-{}", self.name)])
            .arg(file)
            .output()?;
        let line = String::from_utf8(done.stdout)?;
        Ok(line.split_whitespace().next().context("openssl gave no hash")?.to_owned())
    }
}

/// Outside `/usr`, hashcat keeps its kernels, caches and results beside its program.
fn lay_out(usr: &Path, folder: &Path) -> Result<PathBuf> {
    for entry in fs::read_dir(usr.join("share/hashcat"))? {
        let entry = entry?;
        symlink(entry.path(), folder.join(entry.file_name()))?;
    }
    let program = folder.join("hashcat");
    fs::copy(usr.join("bin/hashcat"), &program)?;
    Ok(program)
}
