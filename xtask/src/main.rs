//! Set-up, tests, benchmarks and packaging. See `docs/testing.md`.

mod bindings;
mod dist;
mod fuzz;
mod gpusim;
mod image;
mod kernels;
mod package;
mod process;
mod setup;
mod suites;
mod tasks;
mod toolchain;

use anyhow::{Result, bail};
use std::{ffi::OsString, process::ExitCode};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

Each command installs what it needs.

  demo                       Build an example with nvcc and run it under anywarp
  test [FILTER ...]          Check formatting and lints, then run the tests
  test --quick [FILTER ...]  The unit tests, the CPU device and a sample on each other device
  test --device amd          The same, with this machine's AMD GPU for the simulated ones
  test --device intel        The same, with this machine's Intel GPU
  dist                       Build target/dist
  dist --release             The same with the bridges to oneMKL, as a release has it
  package                    Build a release's tarball and wheel in target/package
  image [STAGE] [--base IMAGE | --bootstrap] [-- BUILDAH OPTION ...]
                             Build a container image and run a CUDA program in it; STAGE is anywarp,
                             rocm, intel or ml. --bootstrap makes the base with debootstrap
  gpusim                     Build target/gpusim, the simulated AMD GPUs
  on DEVICE -- PROGRAM ...   Run a program under target/dist; DEVICE is cpu, intel-cpu (Intel's
                             CPU runtime), a simulated GPU such as gfx1100 (several: with commas
                             between), or another of the devices in docs/testing.md
  bench [OPTION ...]         Time kernels beside PoCL and Intel's CPU runtime (see bench --help)
  apps [--device DEVICE] [CHECK ...]
                             Run applications under anywarp and check their results; DEVICE is cpu,
                             amd, intel, intel-cpu or a simulated GPU. `--list` names the checks
  matrix [OPTION ...]        Run every suite and application on every device (see matrix --help)
  install APPLICATION        Install what a check of `apps` uses, and print where it lies
  fuzz TARGET MINUTES        Fuzz a reader with cargo-fuzz; TARGET is ptx, fatbin, cubin or cache
  coverage                   Rewrite docs/coverage.md, the list of what is implemented
  kernels                    Compile kernels/, anywarp's own device code, to its checked-in PTX
  bindings [INTERFACE ...]   Regenerate the declarations of NVIDIA's and AMD's C interfaces";

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    match dispatch(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(arguments: &[OsString]) -> Result<()> {
    let Some((command, rest)) = arguments.split_first() else {
        bail!("no command given\n\n{USAGE}");
    };
    match (command.to_str(), rest) {
        (Some("demo"), []) => tasks::demo(),
        (Some("test"), filters) => suites::test(filters),
        (Some("image"), arguments) => image::run(arguments),
        (Some("matrix"), options) => suites::matrix(options),
        (Some("package"), []) => package::build().map(|package| {
            println!("{}\n{}", package.tarball.display(), package.wheel.display());
        }),
        (Some("dist"), []) => dist::build().map(|dist| println!("{}", dist.root.display())),
        (Some("dist"), [flag]) if flag == "--release" => tasks::release(),
        (Some("gpusim"), []) => gpusim::build().map(|launcher| println!("{}", launcher.display())),
        (Some("on"), [device, dashes, program @ ..]) if dashes == "--" && !program.is_empty() => {
            tasks::on(device, program)
        }
        (Some("bench"), options) => tasks::bench(options),
        (Some("apps"), [flag, device, options @ ..]) if flag == "--device" => {
            tasks::apps(device, options)
        }
        (Some("apps"), options) => tasks::apps("cpu".as_ref(), options),
        (Some("install"), [name]) => setup::applications::install(&name.to_string_lossy())
            .map(|path| println!("{}", path.display())),
        (Some("fuzz"), [target, minutes]) => fuzz::run(target, minutes),
        (Some("coverage"), []) => tasks::coverage(),
        (Some("kernels"), []) => kernels::compile(),
        (Some("bindings"), names) => bindings::generate(names),
        (Some("help" | "--help" | "-h"), []) => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("cannot understand `{}`\n\n{USAGE}", arguments.join(" ".as_ref()).display()),
    }
}
