//! Lines on standard error, as `ANYWARP_LOG` allows, and in the files that settings name.

use std::fmt::Arguments;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Off,
    Error,
    Info,
    Debug,
}

static LEVEL: LazyLock<Level> =
    LazyLock::new(|| match crate::settings::variable("ANYWARP_LOG").as_deref() {
        Some("off") => Level::Off,
        None | Some("error") => Level::Error,
        Some("info") => Level::Info,
        Some("debug") => Level::Debug,
        Some(other) => {
            write(format_args!("ANYWARP_LOG is `{other}`, not off, error, info or debug"));
            Level::Error
        }
    });

pub(crate) fn start() {
    LazyLock::force(&LEVEL);
}

pub fn error(message: Arguments) {
    if !crate::process::is_forked() {
        crate::journal::record(&one_line(message));
    }
    if *LEVEL >= Level::Error {
        write(message);
    }
}

/// For what the user asked to be told, or is waiting for.
pub fn notice(message: Arguments) {
    if *LEVEL >= Level::Error {
        write(message);
    }
}

/// Runs `work`, and gives the notice if that keeps someone at a terminal waiting.
pub(crate) fn if_slow<T>(message: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    const PATIENCE: Duration = Duration::from_secs(2);
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (done, is_done) = mpsc::channel::<()>();
    let watch = move || {
        if is_done.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            notice(format_args!("{}", message()));
        }
    };
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, watch);
        let _done = done;
        work()
    })
}

pub fn info(message: Arguments) {
    if *LEVEL >= Level::Info {
        write(message);
    }
}

pub fn debug(message: Arguments) {
    if is_debug() {
        write(message);
    }
}

pub fn is_debug() -> bool {
    *LEVEL >= Level::Debug
}

fn write(message: Arguments) {
    let line = format!("anywarp: {}\n", one_line(message));
    // Rust's `stderr` takes a lock, which a forked child may find held.
    // SAFETY: the buffer is valid for its length.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// A file that several processes add lines to. It is opened for each line, since the program may
/// close descriptors that it does not know.
pub struct File(Option<PathBuf>);

impl File {
    pub fn named_by(variable: &str) -> Self {
        // The program may change its folder.
        Self(std::env::var_os(variable).and_then(|path| std::path::absolute(path).ok()))
    }

    pub(crate) fn at(path: Option<PathBuf>) -> Self {
        Self(path)
    }

    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub fn append(&self, line: &str) {
        let Some(path) = &self.0 else { return };
        let file = std::fs::File::options().create(true).append(true).open(path);
        let line = one_line(format_args!("{line}")) + "\n";
        if let Err(cause) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
            error(format_args!("cannot write {}: {cause}", path.display()));
        }
    }
}

/// Messages quote the program's own strings.
fn one_line(message: Arguments) -> String {
    message.to_string().replace(char::is_control, " ")
}
