//! llama.cpp built for CUDA, beside Debian's build with its code for this processor.

use super::{Bench, Row, environment};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, os::unix::fs::symlink};

/// SmolLM2's rows are too short for most K-quants, so the last one is padded to rows of 1,536.
const MODELS: [&str; 4] = ["Q8_0", "Q4_K_M", "f16", "wide_Q4_K_M"];

/// Each with the arguments of `llama-bench` for it, and its tokens.
const PHASES: [(&str, [&str; 4], u32); 2] =
    [("prompt", ["-p", "128", "-n", "0"], 128), ("generation", ["-p", "0", "-n", "32"], 32)];

pub fn rows(bench: &Bench) -> Result<Vec<Row>> {
    let (ours, debian) = (bench.installed("llama")?, bench.installed("llama-rocm")?);
    let libraries = debian.join("usr/lib/x86_64-linux-gnu");
    // ggml takes the best of the back ends in its working folder.
    let back_ends = tempfile::tempdir()?;
    let prefix = if environment::is_avx2() { "libggml-cpu-haswell" } else { "libggml-cpu-" };
    for entry in fs::read_dir(libraries.join("ggml/backends0"))? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            symlink(entry.path(), back_ends.path().join(entry.file_name()))?;
        }
    }
    let threads = std::thread::available_parallelism()?.to_string();
    let command = |is_peer: bool, tool: &str, model: &Path| {
        let mut command = bench.under_anywarp(ours.join("bin").join(tool));
        // The steady state of a kernel that runs this often.
        command.env("ANYWARP_TIER", "unrolled");
        if is_peer {
            command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
            command.arg("--library-path").arg(format!("{0}/llama:{0}", libraries.display()));
            command.arg(debian.join("usr/bin").join(tool)).current_dir(&back_ends);
            command.env("OMP_PROC_BIND", "true");
        }
        command.arg("-m").arg(model).args(["-t", &threads]);
        command
    };
    let mut rows = Vec::new();
    for name in MODELS {
        let size = |tokens| format!("SmolLM2-135M, {name}, {tokens} tokens");
        let phases = Vec::from_iter(PHASES.iter().filter(|it| bench.is_chosen(it.0, &size(it.2))));
        if phases.is_empty() {
            continue;
        }
        let model = bench.installed(name)?;
        for is_peer in [false, true] {
            let checked = check(command(is_peer, "llama-completion", &model), is_peer);
            checked.with_context(|| {
                format!("{name}, {}", ["anywarp", "the peer"][usize::from(is_peer)])
            })?;
        }
        for &(what, arguments, tokens) in phases {
            // The peer gets the better of its two kinds of attention.
            let [seconds, peer_seconds] = bench.in_turns(|side| {
                let mut command = command(side == 1, "llama-bench", &model);
                command.args(arguments).args(["-fa", ["1", "0,1"][side], "-r", "3", "-o", "json"]);
                best_seconds(&output(&mut command)?.0)
            })?;
            let (what, size, peer) = (what.into(), size(tokens), "Its CPU build".into());
            rows.push(Row { what, size, held_out: false, seconds, peer, peer_seconds });
        }
    }
    Ok(rows)
}

fn output(command: &mut Command) -> Result<(String, String)> {
    let done = command.stdin(Stdio::null()).output()?;
    let [stdout, stderr] = [done.stdout, done.stderr].map(|it| String::from_utf8_lossy(&it).into());
    ensure!(done.status.success(), "{command:?} failed:\n{stderr}");
    Ok((stdout, stderr))
}

/// It must read a prompt of 128 tokens, and go on counting.
fn check(mut command: Command, is_peer: bool) -> Result<()> {
    let count = |to: u32| String::from_iter((2..to).map(|number| format!("{number}, ")));
    command.args(["-p", &count(36), "-n", "15", "--temp", "0", "-c", "512", "-fa", "on"]);
    let (text, log) = output(command.args(["-no-cnv", "--no-warmup", "--verbose"]))?;
    ensure!(text.trim() == count(40).trim(), "it wrote {text:?}");
    ensure!(is_peer || log.contains("offloaded 31/31 layers"), "some layers ran on the CPU");
    Ok(())
}

fn best_seconds(json: &str) -> Result<f64> {
    let runs: Vec<Value> = serde_json::from_str(json)?;
    let samples = runs.iter().filter_map(|it| it["samples_ns"].as_array()).flatten();
    Ok(samples.filter_map(Value::as_u64).min().context("it gave no time")? as f64 * 1e-9)
}
