//! `anywarp run --check`: stays behind the program, to fail it for faults that it ignored.

use std::{
    fs, io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitCode},
    sync::atomic::{AtomicI32, Ordering::Relaxed},
};

const FOUND_FAULTS: u8 = 86;

static CHILD: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: libc::c_int) {
    // SAFETY: the call takes only numbers, and the handler is installed once there is a child.
    unsafe { libc::kill(CHILD.load(Relaxed), signal) };
}

fn block_signals(how: libc::c_int) {
    // SAFETY: the set is plain data, and only this thread's mask changes.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(how, &all, std::ptr::null_mut());
    }
}

/// An error means that the program could not be started.
pub fn supervise(command: &mut Command) -> io::Result<ExitCode> {
    // Every process of the program appends its findings.
    let own_log = tempfile::Builder::new().prefix("anywarp-check").tempfile()?;
    let given = std::env::var_os("ANYWARP_CHECK_LOG").filter(|path| !path.is_empty());
    let log = std::path::absolute(given.unwrap_or_else(|| own_log.path().into()))?;
    let findings =
        || fs::read(&log).map_or(0, |text| text.iter().filter(|&&it| it == b'\n').count());
    let before = findings();
    // Signals wait until they can be passed on.
    block_signals(libc::SIG_BLOCK);
    // SAFETY: both calls may be made between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            block_signals(libc::SIG_UNBLOCK);
            Ok(())
        })
    };
    let mut child = command.env("ANYWARP_CHECK_LOG", &log).spawn()?;
    CHILD.store(child.id() as i32, Relaxed);
    // SAFETY: the handler only calls `kill`. A terminal sends its own signals to both processes.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::signal(libc::SIGINT, libc::SIG_IGN);
        libc::signal(libc::SIGQUIT, libc::SIG_IGN);
        libc::signal(libc::SIGTERM, pass_on as *const () as usize);
        libc::signal(libc::SIGHUP, pass_on as *const () as usize);
    }
    block_signals(libc::SIG_UNBLOCK);
    let status = child.wait()?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
    let found = findings().saturating_sub(before);
    if found == 0 {
        return Ok(code.into());
    }
    eprintln!(
        "anywarp: the check found {found} invalid access{}",
        if found == 1 { "" } else { "es" }
    );
    Ok(if code == 0 { FOUND_FAULTS } else { code }.into())
}
