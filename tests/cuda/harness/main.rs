//! Builds the programs in `programs/` and `examples/` with nvcc, and runs them.

mod blas;
mod build;
mod cache;
mod calls;
mod checking;
mod collective;
mod coverage;
mod cupti;
mod dnn;
mod dpas;
mod elf;
mod fft;
mod hipblaslt;
mod host_only;
mod idioms;
mod images;
mod jit;
mod loading;
mod onemkl;
mod opencl;
mod own_gemm;
mod placement;
mod portability;
mod precompile;
mod probe;
mod programs;
mod quick;
mod quirks;
mod redirection;
mod rocblas;
mod rocm;
mod run;
mod sanitizers;
mod selftest;
mod tiers;
mod tools;

use anywarp_harness::suite::{self, Arguments, trial};
use anywarp_harness::{Skipped, setting};
use std::process::ExitCode;

fn main() -> ExitCode {
    let trials = [
        selftest::trials(),
        programs::trials(),
        probe::trials(),
        host_only::trials(),
        idioms::trials(),
        portability::trials(),
        loading::trials(),
        redirection::trials(),
        quirks::trials(),
        calls::trials(),
        jit::trials(),
        cache::trials(),
        tiers::trials(),
        checking::trials(),
        sanitizers::trials(),
        tools::trials(),
        precompile::trials(),
        coverage::trials(),
        images::trials(),
        blas::trials(),
        rocblas::trials(),
        hipblaslt::trials(),
        own_gemm::trials(),
        rocm::trials(),
        placement::trials(),
        fft::trials(),
        dnn::trials(),
        collective::trials(),
        cupti::trials(),
        opencl::trials(),
        dpas::trials(),
        onemkl::trials(),
    ];
    let (arguments, mut trials) =
        (Arguments::from_args(), Vec::from_iter(trials.into_iter().flatten()));
    trials.push(quick::SAMPLE.is_current(&trials));
    coverage::forget_calls(&arguments);
    let first = suite::run(&arguments, quick::SAMPLE.select(trials, &arguments));
    let last = coverage::last_trial(&arguments).map(|it| suite::run(&arguments, vec![it]));
    last.filter(|_| !first.has_failed()).unwrap_or(first).exit_code()
}
