//! `libanywarp-loader.so`, which `anywarp run` preloads into every process. It has no constructor,
//! and does nothing until a program asks the dynamic loader for something of NVIDIA's.
//!
//! `LD_AUDIT` could redirect too, but glibc then sizes static thread storage before it has seen a
//! program's libraries, and those that use ThreadSanitizer, for one, no longer start.

/// A label that is exported under a version that is not the default. `dlsym` does not see those,
/// and programs probe with it to learn whether NVIDIA's library is loaded.
macro_rules! versioned {
    ($($part:expr),+) => {
        concat!(
            ".globl \"", $($part,)+ "\"\n.type \"", $($part,)+ "\", @function\n\"", $($part,)+ "\":"
        )
    };
}

mod hooks;
mod redirect;
mod refused;
mod system;
mod wrappers;
