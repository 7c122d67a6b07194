//! The parts whose rows are programs in `wide/`: the Python stacks, and Thrust.

use super::{Bench, Row, environment};
use crate::offline::succeed;
use anyhow::Result;
use sha2::{Digest, Sha256};
use std::{fs, path::Path, process::Command};

pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/wide");
/// The scripts share modules with the applications' checks.
const CHECKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../apps/python");

pub fn pytorch(bench: &Bench) -> Result<Vec<Row>> {
    python(bench, "pytorch", "pytorch")
}

pub fn cupy(bench: &Bench) -> Result<Vec<Row>> {
    python(bench, "cupy", "cupy")
}

pub fn triton(bench: &Bench) -> Result<Vec<Row>> {
    python(bench, "triton", "pytorch")
}

pub fn numba(bench: &Bench) -> Result<Vec<Row>> {
    python(bench, "numba", "numba")
}

pub fn jax(bench: &Bench) -> Result<Vec<Row>> {
    python(bench, "jax", "jax")
}

/// Runs `STACK_rows.py` with the Python of `stack` under anywarp, and with that of `peer` without.
fn python(bench: &Bench, stack: &str, peer: &str) -> Result<Vec<Row>> {
    let mut ours = bench.under_anywarp(bench.installed(stack)?.join("bin/python"));
    let mut peer = Command::new(bench.installed(peer)?.join("bin/python"));
    for (command, device) in [(&mut ours, "cuda"), (&mut peer, "cpu")] {
        command.arg("-B").arg(format!("{PROGRAMS}/{stack}_rows.py")).arg(device);
        command.env("PYTHONPATH", format!("{CHECKS}/_shared:{CHECKS}/{stack}"));
    }
    bench.race(&mut ours, bound(&mut peer))
}

/// Otherwise two threads of OpenMP may wake on one core, and spin there in turn for milliseconds.
fn bound(peer: &mut Command) -> &mut Command {
    peer.env("OMP_PROC_BIND", "true")
}

/// One source gives both sides. nvcc is slow with it, so the programs are kept.
pub fn thrust(bench: &Bench) -> Result<Vec<Row>> {
    let source = Path::new(PROGRAMS).join("thrust.cu");
    let digest = Sha256::digest(fs::read(&source)?);
    let build = |name: &str, compiler: &mut Command| -> Result<_> {
        let name = format!("thrust-{name}-{:x}", u32::from_le_bytes(digest[..4].try_into()?));
        let program = bench.options.fatbin.with_file_name(name);
        if !program.exists() {
            succeed(compiler.args(["-O3", "-std=c++20"]).arg(&source).arg("-o").arg(&program))?;
        }
        Ok(program)
    };
    let mut nvcc = Command::new(bench.installed("cuda")?.join("bin/nvcc"));
    let ours = build("cuda", nvcc.args(["-arch=compute_86", "--expt-relaxed-constexpr"]))?;
    let isa = if environment::is_avx2() { "haswell" } else { "native" };
    let peer =
        build(isa, Command::new("c++").args([&format!("-march={isa}"), "-fopenmp", "-x", "c++"]))?;
    bench.race(&mut bench.under_anywarp(ours), bound(&mut Command::new(peer)))
}
