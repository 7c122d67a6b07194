//! The size of the code for `calls.cu`, which follows that of its source.

use crate::{programs, run, trial};
use anyhow::{Result, ensure};
use anywarp_harness::suite::Trial;
use std::{fs, process::Command};

/// Each kernel with a target, and about twice the kilobytes that it takes.
const LIMITS: [(&str, &str, u64); 4] = [
    ("twenty_classes", "cpu", 300),
    ("twenty_classes", "gfx1100", 60),
    ("twenty_classes", "spirv", 200),
    ("many_paths", "gfx1100", 100),
];

pub fn trials() -> Vec<Trial> {
    vec![trial("calls::code_is_small", code_is_small)]
}

fn code_is_small() -> Result<()> {
    let (program, folder) = (programs::calls().build()?, run::scratch_folder()?);
    for (kernel, target, limit) in LIMITS {
        let code = folder.path().join(format!("{kernel}.{target}"));
        let mut command = Command::new(run::dist()?.join("bin/anywarp"));
        command.arg("compile").arg(&program).args(["--kernel", kernel, "--target", target]);
        run::succeed(command.arg("-o").arg(&code))?;
        let kilobytes = fs::metadata(code)?.len() / 1000;
        ensure!(kilobytes <= limit, "{kernel} takes {kilobytes} kB on {target}, not {limit}");
    }
    Ok(())
}
