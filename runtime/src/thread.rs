//! The kernel's name for the calling thread.

/// glibc has had a function for this only since 2.30, and releases run on older ones.
pub fn id() -> libc::pid_t {
    // SAFETY: the call takes nothing.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}
