//! The kernel's name for the calling thread.

/// glibc has had a function for this only since 2.30, and releases run on older ones.
pub fn id() -> libc::pid_t {
    // SAFETY: the call takes nothing.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

pub fn is_alive(id: libc::pid_t) -> bool {
    // SAFETY: the signal 0 is never sent.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, 0) == 0 }
}
