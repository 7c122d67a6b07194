//! Rust's own harness cannot skip a test once it runs, and counts an early return as a pass. A test
//! target with `harness = false` lists its functions in [`main!`], and they may call [`skip`].

use libtest_mimic::{Arguments, Completion, Trial};
use std::panic::{catch_unwind, resume_unwind};
use std::{env, path::PathBuf, process::ExitCode};

struct Skipped(String);

/// Ends the test, which is counted as skipped.
pub fn skip(reason: &str) -> ! {
    resume_unwind(Box::new(Skipped(format!("skipped: {reason}"))))
}

/// A path that `cargo xtask test` provides. Without it the test is skipped.
pub fn setting(name: &str) -> PathBuf {
    let unset = || skip(&format!("{name} is not set; `cargo xtask test` sets it"));
    env::var_os(name).unwrap_or_else(unset).into()
}

pub fn run(tests: &[(&str, fn())]) -> ExitCode {
    let trial = |&(name, test): &(&str, fn())| {
        Trial::ignorable_test(name, move || match catch_unwind(test).map_err(|it| it.downcast()) {
            Ok(()) => Ok(Completion::Completed),
            Err(Ok::<Box<Skipped>, _>(reason)) => Ok(Completion::ignored_with(reason.0)),
            Err(Err(panic)) => resume_unwind(panic),
        })
    };
    libtest_mimic::run(&Arguments::from_args(), tests.iter().map(trial).collect()).exit_code()
}

/// A function that is left out gets the warning about dead code.
#[macro_export]
macro_rules! main {
    ($($test:path),+ $(,)?) => {
        // Without Rust's harness `#[test]` drops a function in silence. This makes it an error.
        #[allow(unused_imports)]
        use std::prelude::rust_2024::global_allocator as test;

        fn main() -> std::process::ExitCode {
            $crate::run(&[$((stringify!($test), $test)),+])
        }
    };
}
