//! A thread's rounding and flushing, which the program may have changed.

/// The rounding and flushing that Rust code assumes.
const DEFAULT_MXCSR: u32 = 0x1F80;

/// The bits of MXCSR that only record exceptions.
const MXCSR_FLAGS: u32 = 0x3F;

/// A new thread inherits its parent's rounding and flushing, and a host callback may change them.
pub fn reset() {
    set(DEFAULT_MXCSR);
}

/// For work on a thread of the program's, whose mode and flags stay as they are.
pub fn with_default<T>(work: impl FnOnce() -> T) -> T {
    let before = get();
    if before & !MXCSR_FLAGS != DEFAULT_MXCSR {
        reset();
    }
    let result = work();
    // Setting it takes far longer than reading it.
    if get() != before {
        set(before);
    }
    result
}

fn get() -> u32 {
    let mut mode = 0;
    // SAFETY: it only writes the number.
    unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack)) };
    mode
}

fn set(mode: u32) {
    // SAFETY: it is the mode that Rust code assumes, or the program's own on the way back to it.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &mode, options(nostack, readonly)) };
}
