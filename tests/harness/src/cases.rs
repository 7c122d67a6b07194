//! Rust's own harness cannot skip a test once it runs, and counts an early return as a pass. A test
//! target with `harness = false` lists its functions in [`main!`](crate::main), and they may call [`skip`].

use crate::Skipped;
use crate::suite::{self, Arguments, trial};
use anyhow::{Error, Result, anyhow};
use std::panic::{catch_unwind, resume_unwind};
use std::{path::PathBuf, process::ExitCode};

/// Ends the test, which is counted as skipped.
pub fn skip(reason: &str) -> ! {
    end(anyhow!(Skipped(reason.into())))
}

/// Ends the test as failed or, if that is what the error says, as skipped.
pub fn end(error: Error) -> ! {
    resume_unwind(Box::new(error))
}

/// A path that `cargo xtask test` provides. Without it the test is skipped.
pub fn setting(name: &str) -> PathBuf {
    crate::setting(name).unwrap_or_else(|error| end(error))
}

fn outcome(test: fn()) -> Result<()> {
    catch_unwind(test).map_err(|it| *it.downcast().unwrap_or_else(|panic| resume_unwind(panic)))
}

pub fn run(tests: &[(&str, fn())]) -> ExitCode {
    let trials = tests.iter().map(|&(name, test)| trial(name, move || outcome(test)));
    suite::run(&Arguments::from_args(), trials.collect()).exit_code()
}

/// A function that is left out gets the warning about dead code.
#[macro_export]
macro_rules! main {
    ($($test:path),+ $(,)?) => {
        // Without Rust's harness `#[test]` drops a function in silence. This makes it an error.
        #[allow(unused_imports)]
        use std::prelude::rust_2024::global_allocator as test;

        fn main() -> std::process::ExitCode {
            $crate::cases::run(&[$((stringify!($test), $test)),+])
        }
    };
}
