//! A process that runs checks, and the command's end of it.
//!
//! Drivers print what they like, so the two talk over a socket that is the worker's standard input.
//! Each message is a line of JSON: first the [`Setup`], then a check's index and its [`Answer`].

use crate::check::{self, Outcome};
use crate::session::Session;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::{ffi::OsString, fs, io, time::Duration};
use tempfile::NamedTempFile;

/// Only there to end a hang.
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
pub struct Setup {
    /// Where anywarp's libraries are. Without it, the loader finds NVIDIA's.
    pub folder: Option<OsString>,
    pub prefixes: Vec<String>,
    pub nominal_gflops: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub outcome: Outcome,
    /// Whether the worker's context still works.
    pub is_usable: bool,
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(socket: &mut BufReader<UnixStream>) -> io::Result<T> {
    let line = socket.lines().next().ok_or(ErrorKind::UnexpectedEof)??;
    Ok(serde_json::from_str(&line)?)
}

/// The worker's side.
pub fn serve() -> Result<()> {
    let mut socket = BufReader::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let setup: Setup = receive(&mut socket)?;
    let checks = check::chosen(&setup.prefixes);
    let session = Session::open(setup)?;
    while let Ok(index) = receive::<usize>(&mut socket) {
        let outcome = (checks[index].run)(&session);
        let outcome = outcome.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")));
        send(socket.get_ref(), &Answer { outcome, is_usable: session.clean_up() })?;
    }
    Ok(())
}

pub struct Worker {
    process: Child,
    socket: BufReader<UnixStream>,
    log: NamedTempFile,
    /// How much of the log earlier checks have written.
    log_start: usize,
}

#[derive(Debug)]
pub struct Hang;

impl std::fmt::Display for Hang {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "it did not finish in {} s", TIME_LIMIT.as_secs())
    }
}

impl Worker {
    /// `command` calls [`serve`].
    pub fn start(mut command: Command, setup: &Setup) -> Result<Self> {
        let ((socket, theirs), log) = (UnixStream::pair()?, NamedTempFile::new()?);
        socket.set_read_timeout(Some(TIME_LIMIT))?;
        send(&socket, setup)?;
        // The check of `printf` reads the output back.
        command.stdin(OwnedFd::from(theirs)).stdout(tempfile::tempfile()?).stderr(log.reopen()?);
        let process = command.spawn().context("cannot start a worker")?;
        Ok(Self { process, socket: BufReader::new(socket), log, log_start: 0 })
    }

    /// After an error the worker is of no further use.
    pub fn ask(&mut self, index: usize) -> Result<Answer> {
        self.log_start = self.log.as_file().metadata()?.len() as usize;
        match send(self.socket.get_ref(), &index).and_then(|()| receive(&mut self.socket)) {
            Ok(answer) => Ok(answer),
            Err(error) if error.kind() == ErrorKind::WouldBlock => bail!(Hang),
            Err(_) => bail!("its process ended ({})", self.process.wait()?),
        }
    }

    /// The first few lines that were logged during the last check.
    pub fn logged(&self) -> Vec<String> {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(log.get(self.log_start..).unwrap_or_default());
        log.lines().take(3).map(String::from).collect()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
