//! Which checks and devices there are, and the command behind each cell.

use crate::{Options, matrix};
use anyhow::{Context, Result, bail, ensure};
use anywarp_harness::Device;
use std::{env, path::Path, process::Command};

pub const SUITES: &str = "suites";
pub const SELFTEST: &str = "selftest";
const PTX_SUITE: &str = "suites/ptx";
const CUDA_SUITE: &str = "suites/cuda";

/// The CPU device, the GPUs that this machine has, and the simulated ones.
pub fn devices(options: &Options) -> Vec<matrix::Device> {
    let is_present = |device: Device| {
        let mut probe = Command::new(options.anywarp());
        let probe = probe.args(["run", "--device", device.kind(), "--", "true"]).output();
        probe.is_ok_and(|output| output.status.success())
    };
    let is_column = |&device: &Device| {
        device == Device::CPU || device.is_simulated() || (device.is_gpu() && is_present(device))
    };
    let column = |it: Device| matrix::Device {
        name: it.name.into(),
        simulated: it.is_simulated(),
        reported: None,
    };
    Device::all().filter(is_column).map(column).collect()
}

/// The checks that `device` runs.
pub fn names(options: &Options, device: &str) -> Result<Vec<String>> {
    let listing = applications(options, device, &options.output).arg("--list").output()?;
    ensure!(listing.status.success(), "{}", String::from_utf8_lossy(&listing.stderr));
    let listed = String::from_utf8(listing.stdout)?;
    let parts = anywarp_selftest::PARTS.map(|part| format!("{SELFTEST}/{part}"));
    let own = [PTX_SUITE, CUDA_SUITE].map(String::from).into_iter().chain(parts);
    // The first line is a heading.
    Ok(own.chain(listed.lines().skip(1).map(String::from)).collect())
}

pub fn application_of(check: &str) -> &str {
    match check.split('/').next().unwrap_or(check) {
        "plain" | "cuda12" | "cuda13" | "kernels" => "llama.cpp",
        other => other,
    }
}

/// Whether the check launches none of the kernels that it judges.
pub fn only_compiles(check: &str) -> bool {
    check.starts_with("kernels/") || check.ends_with("/gfx1100")
}

pub fn command(options: &Options, check: &str, device: &str, logs: &Path) -> Result<Command> {
    if let Some((SELFTEST, part)) = check.split_once('/') {
        let mut command = Device::named(device)?.command(options.anywarp())?;
        command.args([SELFTEST, part]);
        return Ok(command);
    }
    if application_of(check) != SUITES {
        let mut command = applications(options, device, logs);
        command.args(["--exact", check]);
        return Ok(command);
    }
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    let harness = if check == PTX_SUITE { "run" } else { "cuda" };
    command.args(["test", "--release", "--workspace", "--test", harness, "--"]);
    if device != "cpu" && !Device::named(device)?.is_simulated() {
        command.env("ANYWARP_TEST_DEVICE", device);
    }
    let simulated = Device::all().filter(|device| device.is_simulated());
    match (check, device) {
        (PTX_SUITE, "cpu") => command.arg("cpu-"),
        (_, "cpu") => command.args(simulated.map(|gpu| format!("--skip={}::", gpu.name))),
        _ => command.arg(format!("{device}::")),
    };
    Ok(command)
}

fn applications(options: &Options, device: &str, logs: &Path) -> Command {
    let mut command = Command::new(&options.apps);
    command.arg("--anywarp").arg(options.anywarp()).arg("--installer").arg(&options.installer);
    command.arg("--output").arg(logs).args(["--device", device]);
    command
}

/// What a passing check verified, from its output. The error is the reason for a failure.
pub fn judge(check: &str, succeeded: bool, output: &str) -> Result<String> {
    let after = |start: &str| output.lines().find_map(|line| line.strip_prefix(start));
    let last = output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no output");
    if let Some((SELFTEST, part)) = check.split_once('/') {
        ensure!(succeeded, "{}", after("FAILED ").unwrap_or(last));
        let totals = after(&format!("{part}: ")).and_then(|line| line.split(" (").next());
        return totals.map(String::from).context("it reported no result");
    }
    if application_of(check) != SUITES {
        ensure!(succeeded, "{}", after(&format!("FAILED  {check}: ")).unwrap_or(last));
        let detail = |word: &str| {
            let text = after(&format!("{word:7} {check}: "))?;
            Some(text.rsplit_once(" (").map_or(text, |(detail, _time)| detail).to_owned())
        };
        if let Some(reason) = detail("xfail") {
            bail!("Expected: {reason}");
        }
        let surprise = detail("XPASS").map(|reason| format!("It was expected to fail: {reason}"));
        return surprise.or(detail("ok")).context("it reported no result");
    }
    let failed = |line: &str| {
        let name = line.strip_prefix("test ")?.strip_suffix("... FAILED")?;
        Some(name.trim().to_owned())
    };
    let failures: Vec<String> = output.lines().filter_map(failed).collect();
    ensure!(failures.is_empty(), "{} failed, the first {}", failures.len(), failures[0]);
    ensure!(succeeded, "{last}");
    // cargo prints such a line for each harness of that name.
    let totals = || output.lines().filter_map(|line| line.strip_prefix("test result: ok. "));
    let count = |what| -> u32 {
        let parts = totals().flat_map(|line| line.split("; "));
        parts.filter_map(|part| part.strip_suffix(what)?.parse::<u32>().ok()).sum()
    };
    ensure!(count(" passed") > 0, "no test ran");
    Ok(format!("{} tests pass, {} skipped", count(" passed"), count(" ignored")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expected_failure_is_no_pass() {
        let judged = |output| judge("a/b", true, output).map_err(|error| error.to_string());
        assert_eq!(judged("xfail   a/b: a race (1.0 s)"), Err("Expected: a race".into()));
        let flagged = "It was expected to fail: a race";
        assert_eq!(judged("XPASS   a/b: a race (1.0 s)"), Ok(flagged.into()));
    }

    #[test]
    fn a_part_of_the_selftest_gives_its_totals_or_its_first_failure() {
        let judged = |ok, output| judge("selftest/atomics", ok, output).map_err(|e| e.to_string());
        assert_eq!(judged(true, "Testing\natomics: 4 passed (1 s)\nNo"), Ok("4 passed".into()));
        assert_eq!(judged(false, "FAILED atomics/a: b\nSome"), Err("atomics/a: b".into()));
    }

    #[test]
    fn a_suite_passes_only_if_tests_ran_and_none_failed() {
        let judged =
            |succeeded, output| judge(PTX_SUITE, succeeded, output).map_err(|e| e.to_string());
        let good =
            "test result: ok. 0 passed\ntest result: ok. 7 passed; 0 failed; 2 ignored; 0 measured";
        assert_eq!(judged(true, good), Ok("7 tests pass, 2 skipped".into()));
        let empty = "test result: ok. 0 passed; 0 failed; 9 ignored; 0 measured";
        assert_eq!(judged(true, empty), Err("no test ran".into()));
        let bad = "test a::b   ... FAILED\ntest a::c ... ok\ntest result: FAILED. 1 passed";
        assert_eq!(judged(false, bad), Err("1 failed, the first a::b".into()));
        assert_eq!(judged(false, "error: no compiler\n\n"), Err("error: no compiler".into()));
    }
}
