//! Runs a command for a limited time.

use anyhow::{Context, Result, bail};
use std::{
    fs::{self, File},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

/// Whether it succeeded. Both its outputs go to `log`.
pub fn run(command: &mut Command, log: &Path, seconds: u64) -> Result<bool> {
    let log = File::create(log)?;
    // It stays in our process group, so that Ctrl-C reaches all that it starts.
    command.stdin(Stdio::null()).stderr(log.try_clone()?).stdout(log);
    let (mut child, start) = (command.spawn().context("cannot start it")?, Instant::now());
    while start.elapsed().as_secs() < seconds {
        if let Some(status) = child.try_wait()? {
            return Ok(status.success());
        }
        thread::sleep(Duration::from_millis(20));
    }
    kill_tree(child.id() as i32);
    child.wait()?;
    bail!("it did not finish in {seconds} s")
}

fn kill_tree(process: i32) {
    let signal = |number| {
        // SAFETY: the call has no preconditions.
        unsafe { libc::kill(process, number) }
    };
    // Stopped, it starts no more children and reaps none, so their numbers stay theirs.
    signal(libc::SIGSTOP);
    let parent_of = |stat: String| stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Ok(child) = entry.file_name().to_string_lossy().parse()
            && fs::read_to_string(entry.path().join("stat")).ok().and_then(parent_of)
                == Some(process)
        {
            kill_tree(child);
        }
    }
    signal(libc::SIGKILL);
}
