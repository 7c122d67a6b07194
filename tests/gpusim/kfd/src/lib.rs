//! A mock of AMD's kernel driver, KFD, under the real HIP runtime. See `docs/gpusim.md`.
//!
//! The library is preloaded, and takes over the few C functions through which ROCm reaches the
//! driver. Kernels run on the instruction emulator, in the program's own address space.

mod abi;
mod buffers;
mod events;
mod faults;
mod hooks;
mod ioctl;
mod machine;
mod memory;
mod packets;
mod pci;
mod queues;
mod store;
mod svm;
mod topology;
mod trace;
mod visits;

use std::{fmt::Display, io::Write};

/// The status with which the simulation ends a process (`EX_SOFTWARE`).
const FAILURE: i32 = 70;

/// An `errno` value.
type Errno = i32;

fn say(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("gpusim: {line}\n").as_bytes());
}

fn fail(cause: impl Display) -> ! {
    say(cause);
    // SAFETY: takes no pointers. Exit handlers must not run: they would wait for the GPU.
    unsafe { libc::_exit(FAILURE) }
}

/// The clock of the system and of every GPU, in nanoseconds.
fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
