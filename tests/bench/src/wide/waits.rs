//! How long programs wait for the compiler with an empty cache. The peers here are limits.

use super::{Bench, Row};
use crate::offline::succeed;
use anyhow::{Context, Result, ensure};
use std::{path::Path, process::Command, process::Stdio, time::Instant};
use tempfile::TempDir;

const CHECKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../apps/python");

const LONGEST: &str = "The longest wait for one kernel";
const ALL: &str = "All waits";
const FIRST_TOKEN: &str = "To the first token";

const KERNEL_SECONDS: f64 = 1.5;
const OPINFO_SECONDS: f64 = 40.0;
const FIRST_TOKEN_SECONDS: f64 = 1.5;
const GPU_SECONDS: f64 = 3.0;

pub fn rows(bench: &Bench) -> Result<Vec<Row>> {
    let (mut rows, is_chosen) = (Vec::new(), |what, size| bench.is_chosen(what, size));
    if is_chosen(LONGEST, "llama.cpp") {
        let waits = waits(&mut llama(bench)?)?;
        rows.push(against_limit(LONGEST, "llama.cpp", longest(&waits), KERNEL_SECONDS));
    }
    if is_chosen(FIRST_TOKEN, "llama.cpp") {
        rows.push(first_token(bench)?);
    }
    if is_chosen(ALL, "llama.cpp for gfx1100") {
        rows.push(against_limit(ALL, "llama.cpp for gfx1100", for_gpu(bench)?, GPU_SECONDS));
    }
    if is_chosen(LONGEST, "OpInfo") || is_chosen(ALL, "OpInfo") {
        let mut python = bench.under_anywarp(bench.installed("pytorch")?.join("bin/python"));
        python.arg("-B").arg(format!("{CHECKS}/pytorch/opinfo_f32.py")).env("APPS_DEVICE", "cpu");
        let waits = waits(python.env("PYTHONPATH", format!("{CHECKS}/_shared")))?;
        rows.push(against_limit(LONGEST, "OpInfo", longest(&waits), KERNEL_SECONDS));
        rows.push(against_limit(ALL, "OpInfo", waits.iter().sum(), OPINFO_SECONDS));
    }
    Ok(rows)
}

fn against_limit(what: &str, size: &str, seconds: f64, peer_seconds: f64) -> Row {
    let (what, size, peer) = (what.into(), size.into(), "The target".into());
    Row { what, size, held_out: false, seconds, peer, peer_seconds }
}

fn longest(waits: &[f64]) -> f64 {
    waits.iter().copied().fold(0.0, f64::max)
}

fn llama(bench: &Bench) -> Result<Command> {
    let mut command = bench.under_anywarp(bench.installed("llama")?.join("bin/llama-completion"));
    command.arg("-m").arg(bench.installed("Q8_0")?).stdin(Stdio::null());
    command
        .args(["-ngl", "99", "-p", "1, 2, 3,", "-n", "1", "--temp", "0", "-c", "512", "-no-cnv"]);
    Ok(command)
}

/// Runs it as a user would, with this cache. Gives what it wrote to each of its two streams.
fn run(command: &mut Command, cache: &Path) -> Result<[String; 2]> {
    let output = command.env_remove("ANYWARP_TIER").env("ANYWARP_CACHE_DIR", cache).output()?;
    let streams =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    ensure!(output.status.success(), "{command:?} failed:\n{}", streams[1]);
    Ok(streams)
}

/// The seconds for which each first launch waits. They come one after another, so that their sum is
/// also processor time on a machine that does nothing else.
fn waits(command: &mut Command) -> Result<Vec<f64>> {
    command.env("ANYWARP_LOG", "info").env("CUDA_LAUNCH_BLOCKING", "1");
    let [_, log] = run(command, TempDir::new()?.path())?;
    let seconds = |line: &str| {
        let (_, time) =
            line.split_once("anywarp: kernel ")?.1.strip_suffix(" ms")?.rsplit_once(' ')?;
        time.parse().ok().map(|milliseconds: f64| milliseconds / 1e3)
    };
    let waits = Vec::from_iter(log.lines().filter(|it| it.contains(" block ")).filter_map(seconds));
    ensure!(!waits.is_empty(), "{command:?} launched no kernel");
    Ok(waits)
}

/// The warm cache has the optimised form of every kernel.
fn first_token(bench: &Bench) -> Result<Row> {
    let (warm, mut command) = (TempDir::new()?, llama(bench)?);
    let expected =
        command.env("ANYWARP_TIER", "optimised").env("ANYWARP_CACHE_DIR", warm.path()).output()?;
    let [seconds, warm_seconds] = bench.in_turns(|contender| {
        let (empty, start) = (TempDir::new()?, Instant::now());
        let [text, _] = run(&mut command, [&empty, &warm][contender].path())?;
        ensure!(text.as_bytes() == expected.stdout, "the token differs: {text}");
        Ok(start.elapsed().as_secs_f64())
    })?;
    let row = against_limit(FIRST_TOKEN, "llama.cpp", seconds, warm_seconds + FIRST_TOKEN_SECONDS);
    Ok(Row { peer: format!("A warm cache, and {FIRST_TOKEN_SECONDS} s"), ..row })
}

/// With no such GPU at hand, this is one compiler's time for the kernels that the CPU device is
/// given. In a run some of them are compiled side by side.
fn for_gpu(bench: &Bench) -> Result<f64> {
    let folder = TempDir::new()?;
    let record = folder.path().join("used.jsonl");
    run(llama(bench)?.env("ANYWARP_RECORD", &record), folder.path()).context("recording")?;
    let [seconds] = bench.in_turns(|_| {
        let (cache, start) = (TempDir::new()?, Instant::now());
        let mut command = Command::new(bench.options.dist.join("bin/anywarp"));
        command.args(["precompile", "-j1", "--target=gfx1100", "--used"]).arg(&record);
        succeed(command.env("ANYWARP_CACHE_DIR", cache.path()))?;
        Ok(start.elapsed().as_secs_f64())
    })?;
    Ok(seconds)
}
