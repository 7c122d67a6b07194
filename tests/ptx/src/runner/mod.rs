//! The things that take a job: the interpreter, the devices, and `ptxas`.

pub mod device;
pub mod driver;
pub mod interpreter;

use crate::job::{architecture_of, target_of};
use anyhow::{Context, Result, ensure};
use anywarp_harness::store::{Key, Store};
use std::path::Path;
use std::process::Command;

/// Asks NVIDIA's assembler, in the toolkit at `toolkit`, whether the text is valid PTX. A text
/// that it has accepted before is not put to it again.
pub fn assemble(toolkit: &Path, ptx: &str) -> Result<()> {
    let own = architecture_of(ptx).filter(|_| target_of(ptx) >= Some(90));
    let target = format!("--gpu-name=sm_{}", own.unwrap_or("90"));
    let (store, mut key) = (Store::shared()?, Key::default());
    if store.read("ptxas", key.add_folder(toolkit)?.add(&target).add(ptx)).is_some() {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("case.ptx"), ptx)?;
    let output = Command::new(toolkit.join("bin/ptxas"))
        .args([&target, "--opt-level=0", "case.ptx"])
        .current_dir(&folder)
        .output()
        .context("cannot start ptxas")?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "ptxas: {}\n{log}", output.status);
    store.write("ptxas", &key, &[])
}
