//! Runs a program for a limited time, and leaves none of its descendants behind.

use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use wait_timeout::ChildExt;

/// A program in a process group of its own, all of which is killed on drop.
///
/// Ctrl-C does not reach such a group, and neither does the killing of a group that this process is
/// in. So the group's leader is a shell that waits for the end of a pipe and then kills the group.
/// The pipe also ends when this process dies, in whatever way.
pub struct Group {
    program: Child,
    leader: Child,
}

impl Group {
    /// The program gets no standard input, since it cannot read the terminal from its group.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut leader = Command::new("/bin/sh")
            .args(["-c", "read -r _; kill -s KILL 0"])
            .env_clear()
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .context("cannot start /bin/sh")?;
        match command.stdin(Stdio::null()).process_group(leader.id() as i32).spawn() {
            Ok(program) => Ok(Self { program, leader }),
            Err(error) => {
                leader.wait()?;
                Err(error).context(format!("cannot start {}", command.get_program().display()))
            }
        }
    }

    /// `None` if the program is still running after that time.
    pub fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        Ok(self.program.wait_timeout(limit)?)
    }

    /// A program that is still running after that time is killed, which is an error.
    pub fn finish(mut self, limit: Duration) -> Result<ExitStatus> {
        self.wait(limit)?.with_context(|| format!("it did not finish in {} s", limit.as_secs()))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the pipe. The program itself may have left the group.
        let _ = self.leader.wait();
        let _ = self.program.kill().and_then(|()| self.program.wait());
    }
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// The error of a time-out includes what the program has written.
pub fn output(command: &mut Command, limit: Duration) -> Result<Output> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let group = Group::spawn(command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?))?;
    match (group.finish(limit), contents(stdout)?, contents(stderr)?) {
        (Ok(status), stdout, stderr) => {
            Ok(Output { status, stdout, stderr: crate::rocm::without_count_of_signals(&stderr) })
        }
        (Err(error), stdout, stderr) => bail!("{command:?}: {error}\n{stdout}{stderr}"),
    }
}

fn contents(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{self, BufRead, BufReader, PipeReader};

    /// A shell with a child of its own. The pipe ends only when both are gone.
    fn family(script: &str) -> (Group, BufReader<PipeReader>) {
        let (reader, writer) = io::pipe().unwrap();
        let script = format!("(sleep 60; echo survived) & echo started; {script}");
        let group = Group::spawn(Command::new("sh").args(["-c", &script]).stdout(writer)).unwrap();
        let mut reader = BufReader::new(reader);
        reader.read_line(&mut String::new()).unwrap();
        (group, reader)
    }

    #[test]
    fn a_time_out_kills_the_whole_group() {
        let (group, rest) = family("wait");
        assert_eq!(
            group.finish(Duration::ZERO).unwrap_err().to_string(),
            "it did not finish in 0 s"
        );
        assert_eq!(io::read_to_string(rest).unwrap(), "");
    }

    #[test]
    fn nothing_outlives_a_program_that_ends() {
        let (group, rest) = family("exit 3");
        assert_eq!(group.finish(Duration::from_secs(60)).unwrap().code(), Some(3));
        assert_eq!(io::read_to_string(rest).unwrap(), "");
    }

    /// The kernel closes a dying process's descriptors, and nothing else of ours runs.
    #[test]
    fn the_group_ends_with_the_process_that_started_it() {
        let (mut group, rest) = family("wait");
        drop(group.leader.stdin.take());
        assert_eq!(io::read_to_string(rest).unwrap(), "");
    }

    #[test]
    fn a_missing_program_is_named() {
        let error = output(&mut Command::new("/no/such/program"), Duration::ZERO).err().unwrap();
        assert_eq!(error.to_string(), "cannot start /no/such/program");
    }
}
