//! Builds the programs in `programs/` and `examples/` with nvcc, and runs them.

mod build;
mod cache;
mod checking;
mod coverage;
mod elf;
mod idioms;
mod images;
mod instructions;
mod jit;
mod loading;
mod onemkl;
mod opencl;
mod portability;
mod precompile;
mod probe;
mod programs;
mod quirks;
mod redirection;
mod rocblas;
mod run;
mod sanitizers;
mod tools;

use anyhow::{Result, anyhow};
use libtest_mimic::{Arguments, Completion, Trial};
use std::path::PathBuf;
use std::{env, fmt, process::ExitCode};

fn main() -> ExitCode {
    let trials = [
        instructions::trials(),
        programs::trials(),
        probe::trials(),
        idioms::trials(),
        portability::trials(),
        loading::trials(),
        redirection::trials(),
        quirks::trials(),
        jit::trials(),
        cache::trials(),
        checking::trials(),
        sanitizers::trials(),
        tools::trials(),
        precompile::trials(),
        coverage::trials(),
        images::trials(),
        rocblas::trials(),
        opencl::trials(),
        onemkl::trials(),
    ];
    let arguments = Arguments::from_args();
    let _ = std::fs::remove_dir_all(run::shared_binaries());
    coverage::forget_calls(&arguments);
    let first = libtest_mimic::run(&arguments, trials.into_iter().flatten().collect());
    let last = coverage::last_trial(&arguments).map(|it| libtest_mimic::run(&arguments, vec![it]));
    last.filter(|_| !first.has_failed()).unwrap_or(first).exit_code()
}

/// As an error, ends a test without failing it.
#[derive(Debug)]
struct Skipped(String);

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "skipped: {}", self.0)
    }
}

fn trial(name: impl Into<String>, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || match test() {
        Ok(()) => Ok(Completion::Completed),
        Err(error) if error.is::<Skipped>() => Ok(Completion::ignored_with(error.to_string())),
        Err(error) => Err(format!("{error:#}").into()),
    })
}

/// A path that `cargo xtask test` provides.
fn setting(name: &str) -> Result<PathBuf> {
    let unset = || anyhow!(Skipped(format!("{name} is not set; `cargo xtask test` sets it")));
    env::var_os(name).map(PathBuf::from).ok_or_else(unset)
}
