//! A compiler's process, which keeps LLVM or a driver's compiler, and their crashes, out of the
//! application.
//!
//! It detaches itself, so the application has no child that its own `wait` would meet. It ends when
//! its socket is shut or the application is gone.

use crate::settings::Caps;
use crate::{Error, Result, Status, fail, log};
use anywarp_contract::protocol;
use anywarp_device::{Descriptor, driver_compiler};
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

const LOADER_VARIABLES: [&str; 3] = ["LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT"];

/// A copy, since no thread of ours may read the program's while that changes it.
pub type Environment = Vec<(OsString, OsString)>;

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// Runs anywarp's own compiler.
    Translator { environment: &'a [(OsString, OsString)] },
    /// Runs a GPU's driver, which may need the loader's variables too.
    Driver { environment: &'a [(OsString, OsString)] },
}

impl Role<'_> {
    pub fn translators_environment() -> Environment {
        std::env::vars_os()
            .filter(|(name, _)| LOADER_VARIABLES.iter().all(|it| name != it))
            .collect()
    }
}

pub struct Process {
    socket: Descriptor,
    /// What errors call it.
    name: &'static str,
    caps: Caps,
}

impl Process {
    pub fn start(executable: &Path, role: Role, caps: Caps) -> Result<Self> {
        let unusable = |cause: String| {
            let message = format!("cannot use the compiler {}: {cause}", executable.display());
            Error::new(Status::JitCompilerNotFound, message)
        };
        let process =
            Self::spawn(executable, role, caps).map_err(|error| unusable(error.to_string()))?;
        let greeting = protocol::read::<String>(&process);
        let build = greeting.map_err(|error| unusable(process.explain(error)))?;
        if build != protocol::BUILD_ID {
            let ours = protocol::BUILD_ID;
            return Err(unusable(format!("it is build {build}, but this library is {ours}")));
        }
        Ok(process)
    }

    fn spawn(executable: &Path, role: Role, caps: Caps) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(caps.time))?;
        socket.set_write_timeout(Some(caps.time))?;
        let socket = Descriptor::new(socket)?;
        // Without a `pre_exec` this is `posix_spawn`, which is safe in a threaded application.
        let mut command = Command::new(executable);
        let (subcommand, name, environment) = match role {
            Role::Translator { environment } => (protocol::SUBCOMMAND, "the compiler", environment),
            Role::Driver { environment } => {
                (driver_compiler::SUBCOMMAND, driver_compiler::NAME, environment)
            }
        };
        command.arg(subcommand).env_clear().envs(environment.to_vec());
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        command.arg(format!("--detach-from={}", std::process::id()));
        command.arg(format!("--memory-cap={}", caps.memory_bytes));
        command.stderr(if log::is_debug() { Stdio::inherit() } else { Stdio::null() });
        // An application that handles Ctrl-C must not lose its compiler to it.
        command.process_group(0);
        // The application may ignore SIGCHLD, or reap the child first.
        let _ = command.spawn()?.wait();
        Ok(Self { socket, name, caps })
    }

    /// An idle compiler says nothing, so anything to read is the end.
    pub fn is_running(&self) -> bool {
        self.socket.get().is_ok_and(|socket| {
            let mut request =
                libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: there is one request.
            unsafe { libc::poll(&mut request, 1, 0) };
            request.revents == 0
        })
    }

    /// After an error the process is of no further use.
    pub fn ask<Answer: DeserializeOwned>(&self, request: &[u8]) -> Result<Answer> {
        match self.send(request).and_then(|()| protocol::read(self)) {
            Ok(answer) => Ok(answer),
            Err(error) => fail!(Unknown, "{} failed: {}", self.name, self.explain(error)),
        }
    }

    /// Ends it, and with it any thread's wait for its answer. Closing would not do, as a forked
    /// child may hold a copy.
    pub fn stop(&self) {
        if let Ok(socket) = self.socket.get() {
            // SAFETY: the call takes only numbers.
            unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR) };
        }
    }

    fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (socket, start) = (self.socket.get()?.as_raw_fd(), bytes.as_ptr().cast());
            // SAFETY: the buffer is valid for its length.
            let sent = unsafe { libc::send(socket, start, bytes.len(), libc::MSG_NOSIGNAL) };
            match usize::try_from(sent).map_err(|_| io::Error::last_os_error()) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn explain(&self, error: io::Error) -> String {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                format!(
                    "it gave no answer in {} s (ANYWARP_COMPILE_SECONDS)",
                    self.caps.time.as_secs()
                )
            }
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => {
                format!(
                    "it crashed, was killed, or needed over {} MiB (ANYWARP_COMPILE_MEMORY)",
                    self.caps.memory_bytes >> 20
                )
            }
            _ => format!("its answer is unreadable ({error})"),
        }
    }
}

/// The program may close the descriptor, and take its number, between any two reads.
impl Read for &Process {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.get()?.read(buffer)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}
