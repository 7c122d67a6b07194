//! The process that keeps LLVM away from applications. See [`anywarp_contract::protocol`].

use anyhow::{Context, Result};
use anywarp_contract::{CompileError, Request, Response, protocol};
use std::{
    cell::Cell,
    io::{self, ErrorKind, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    panic, thread,
};

/// Some passes, LLVM's and ours, recurse as deep as a kernel is long. Unused pages cost nothing.
const STACK_BYTES: usize = 256 << 20;

thread_local! {
    static LAST_PANIC: Cell<String> = const { Cell::new(String::new()) };
}

#[derive(clap::Args)]
pub struct Options {
    /// Go on as no child of this process, until it ends
    #[arg(long, value_name = "PID")]
    detach_from: Option<libc::pid_t>,
    /// The most address space to use
    #[arg(long, value_name = "BYTES")]
    memory_cap: Option<u64>,
}

pub fn serve(options: &Options) -> Result<()> {
    // A pipe inherited from the application would not reach its end while we held it.
    // SAFETY: nothing in this process owns a descriptor above the standard three yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    // SAFETY: the call takes only numbers. Linux before 5.3 gives -1, which `poll` passes over.
    let client =
        options.detach_from.map(|pid| unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) });
    // SAFETY: this is still the only thread.
    match client.map(|_| unsafe { libc::fork() }) {
        Some(..0) => return Err(io::Error::last_os_error()).context("the compiler cannot detach"),
        Some(1..) => return Ok(()),
        Some(0) | None => {}
    }
    for (resource, cap) in [(libc::RLIMIT_AS, options.memory_cap), (libc::RLIMIT_CORE, Some(0))] {
        let Some(limit) = cap.map(|cap| libc::rlimit { rlim_cur: cap, rlim_max: cap }) else {
            continue;
        };
        // SAFETY: the pointer is valid. It fails only if the limit is already lower.
        unsafe { libc::setrlimit(resource, &limit) };
    }
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // The client reports a panic, on one line with the kernel's name.
    panic::set_hook(Box::new(|panic| LAST_PANIC.set(panic.to_string().replace('\n', " "))));
    thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let error = answer(socket).err().filter(|error| !client_left(error));
        error.iter().for_each(|error| {
            eprintln!("anywarp: the compiler cannot talk to its client: {error}")
        });
        leave(error.is_some().into())
    })?;
    await_departure(client.unwrap_or(-1) as i32);
    leave(0)
}

/// Waits until the client shuts the socket or ends. Its forked children may hold the socket open.
fn await_departure(client: i32) {
    let mut requests = [(libc::STDIN_FILENO, 0), (client, libc::POLLIN)]
        .map(|(fd, events)| libc::pollfd { fd, events, revents: 0 });
    // SAFETY: there are two requests.
    while unsafe { libc::poll(requests.as_mut_ptr(), 2, -1) } <= 0 {}
}

fn leave(status: i32) -> ! {
    // SAFETY: LLVM's destructors must not run while the other thread compiles.
    unsafe { libc::_exit(status) }
}

fn answer(mut socket: UnixStream) -> io::Result<()> {
    socket.write_all(&protocol::encode(&protocol::BUILD_ID))?;
    loop {
        let request: Request = protocol::read(&socket)?;
        let response: Response = panic::catch_unwind(|| anywarp_translate::compile(&request))
            .unwrap_or_else(|_| Err(CompileError::Bug(LAST_PANIC.take())));
        socket.write_all(&protocol::encode(&response))?;
    }
}

fn client_left(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | BrokenPipe | ConnectionReset)
}
