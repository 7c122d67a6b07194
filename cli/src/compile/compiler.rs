//! Compiles in a child process, so that one kernel's fatal error in LLVM spares the others.

use anyhow::{Context, Result, bail};
use anywarp_contract::{CompiledKernel, Request, Response, protocol};
use std::{
    io::{self, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Command},
};

#[derive(Default)]
pub struct Compiler {
    running: Option<(Child, UnixStream)>,
}

impl Compiler {
    pub fn compile(&mut self, request: &Request) -> Result<CompiledKernel> {
        let running = self.running.take().map_or_else(start, Ok);
        let (mut child, mut socket) = running.context("cannot start the compiler")?;
        let sent = socket.write_all(&protocol::encode(request));
        let Ok(response) = sent.and_then(|()| protocol::read::<Response>(&socket)) else {
            drop(socket);
            bail!("the compiler crashed ({})", child.wait()?);
        };
        self.running = Some((child, socket));
        Ok(response?)
    }
}

fn start() -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    // This name stays good, and the same build, even if the file is replaced meanwhile.
    let child = Command::new("/proc/self/exe")
        .arg(protocol::SUBCOMMAND)
        .stdin(OwnedFd::from(theirs))
        .spawn()?;
    protocol::read::<String>(&ours)?;
    Ok((child, ours))
}

impl Drop for Compiler {
    fn drop(&mut self) {
        if let Some((mut child, socket)) = self.running.take() {
            drop(socket);
            let _ = child.wait();
        }
    }
}
