//! The processes that keep LLVM and drivers' compilers away from applications.
//! See [`anywarp_contract::protocol`].

use anyhow::{Context, Result};
use anywarp_contract::{CompileError, Request, Response, protocol};
use anywarp_runtime::driver_compiler::Builder;
use serde::{Serialize, de::DeserializeOwned};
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
    /// The most memory to use
    #[arg(long, value_name = "BYTES")]
    memory_cap: Option<u64>,
}

pub fn translate(options: &Options) -> Result<()> {
    serve(options, (libc::RLIMIT_AS, options.memory_cap), |socket| {
        answer(socket, |request: Request| -> Response {
            panic::catch_unwind(|| anywarp_translate::compile(&request))
                .unwrap_or_else(|_| Err(CompileError::Bug(LAST_PANIC.take())))
        })
    })
}

pub fn build_with_driver(options: &Options) -> Result<()> {
    // A GPU's driver reserves far more addresses than it uses, so only writable memory counts.
    // The application's preloads are here too, and a sanitiser's has taken terabytes already.
    let cap = options.memory_cap.map(|cap| cap.saturating_add(writable_bytes().unwrap_or(0)));
    serve(options, (libc::RLIMIT_DATA, cap), |socket| {
        let mut builder = Builder::default();
        answer(socket, |build| builder.build(&build))
    })
}

fn writable_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.split_once("VmData:")?.1.split_whitespace().next()?;
    kilobytes.parse().ok().map(|it: u64| it << 10)
}

fn serve(
    options: &Options,
    memory_cap: (libc::__rlimit_resource_t, Option<u64>),
    converse: fn(UnixStream) -> io::Result<()>,
) -> Result<()> {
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
    // The thread that started this process may have blocked every signal.
    // SAFETY: zeros are the empty set.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut()) };
    for (resource, cap) in [memory_cap, (libc::RLIMIT_CORE, Some(0))] {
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
        // The client would wait for a thread that has unwound.
        let outcome = panic::catch_unwind(|| converse(socket)).unwrap_or_else(|_| leave(1));
        let error = outcome.err().filter(|error| !client_left(error));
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

fn answer<Question: DeserializeOwned, Answer: Serialize>(
    mut socket: UnixStream,
    mut respond: impl FnMut(Question) -> Answer,
) -> io::Result<()> {
    socket.write_all(&protocol::encode(&protocol::BUILD_ID))?;
    loop {
        let answer = respond(protocol::read(&socket)?);
        socket.write_all(&protocol::encode(&answer))?;
    }
}

fn client_left(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | BrokenPipe | ConnectionReset)
}
