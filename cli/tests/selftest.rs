//! That `anywarp selftest` fails when it should, and what its report holds.

use anywarp_contract::{Request, Response, protocol};
use anywarp_harness::cases::{self, setting};
use anywarp_harness::{Device, process};
use anywarp_ptx::ir::{IntegerOp, MemoryOp, Op, Program, Scope};
use anywarp_selftest::report::Report;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::{fs::PermissionsExt, net::UnixStream};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs, time::Duration};
use tempfile::TempDir;

/// Makes this program a compiler in front of the real one, whose path follows.
const MISCOMPILE: &str = "--miscompile";

/// Compiles each `neg` of integers as `abs`, and each fence as the block's.
fn miscompile(real: &str) -> io::Result<()> {
    let mut client = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut compiler, theirs) = UnixStream::pair()?;
    Command::new(real).arg(protocol::SUBCOMMAND).stdin(OwnedFd::from(theirs)).spawn()?;
    client.write_all(&protocol::encode(&protocol::read::<String>(&compiler)?))?;
    loop {
        let mut request: Request = protocol::read(&client)?;
        let mut program = Program::from_bytes(&request.program).unwrap();
        let blocks = program.functions.iter_mut().flat_map(|function| &mut function.blocks);
        for instruction in blocks.flat_map(|block| &mut block.instructions) {
            match &mut instruction.op {
                Op::Integer(op @ IntegerOp::Neg, _) => *op = IntegerOp::Abs,
                Op::Memory(MemoryOp::Fence(_, scope)) => *scope = Scope::Block,
                _ => {}
            }
        }
        request.program = program.to_bytes();
        compiler.write_all(&protocol::encode(&request))?;
        client.write_all(&protocol::encode(&protocol::read::<Response>(&compiler)?))?;
    }
}

/// An installation whose command is `bin/real`, and whose compiler runs `script` in its place.
fn with_compiler(script: &str) -> TempDir {
    let (dist, copy) = (setting("ANYWARP_TEST_DIST"), TempDir::with_prefix("Ann Other").unwrap());
    let [bin, real, compiler] = ["bin", "bin/real", "bin/anywarp"].map(|it| copy.path().join(it));
    fs::create_dir(bin).unwrap();
    for (from, to) in [(dist.join("lib"), copy.path()), (dist.join("bin/anywarp"), &real)] {
        assert!(Command::new("cp").arg("-a").arg(from).arg(to).status().unwrap().success());
    }
    let start = format!("real='{}'\n[ $1 = {} ]", real.display(), protocol::SUBCOMMAND);
    fs::write(&compiler, format!("#!/bin/sh\n{start} || exec \"$real\" \"$@\"\n{script}\n"))
        .unwrap();
    fs::set_permissions(compiler, fs::Permissions::from_mode(0o755)).unwrap();
    copy
}

fn selftest(device: Device, anywarp: &Path, arguments: &[&str]) -> process::Output {
    let mut command = device.command(anywarp).unwrap_or_else(|error| cases::end(error));
    process::output(command.arg("selftest").args(arguments), Duration::from_secs(300)).unwrap()
}

fn a_planted_miscompile_fails() {
    let me = env::current_exe().unwrap();
    let planted =
        with_compiler(&format!("exec 3<&0\n'{}' {MISCOMPILE} \"$real\" <&3 &", me.display()));
    for device in [Device::CPU, Device::simulated_amd("gfx1100"), Device::INTEL_CPU] {
        let arguments = ["instructions/integer/neg.", "instructions/integer/abs.", "--json"];
        let output = selftest(device, &planted.path().join("bin/real"), &arguments);
        assert_eq!(output.status.code(), Some(1), "{}", output.stderr);
        assert!(
            output.stderr.contains("FAILED instructions/integer/neg.s32: "),
            "{}",
            output.stderr
        );
        let report: Report = serde_json::from_str(&output.stdout).unwrap();
        let part = &report.findings.parts[0];
        assert!(part.passed > 0 && part.failures.iter().all(|it| it.check.contains("/neg.")));
        assert_eq!(report.device.simulated, device.is_simulated());
    }
    let (gpu, check) = (Device::simulated_amd("gfx942"), "ordering/blocks by fences");
    let output = selftest(gpu, &planted.path().join("bin/real"), &[check]);
    assert!(output.stdout.contains(&format!("FAILED {check}: value ")), "{}", output.stdout);
}

fn a_report_has_no_paths() {
    let broken = with_compiler("exit 3");
    let output = selftest(Device::CPU, &broken.path().join("bin/real"), &["atomics", "--json"]);
    assert!(!output.status.success() && output.stderr.contains("Ann Other"), "{}", output.stderr);
    assert!(
        output.stdout.contains("\"failed\": 4") && !output.stdout.contains("Ann"),
        "{}",
        output.stdout
    );
}

fn the_checks_go_on_after_a_crash() {
    let crashing = with_compiler("mkdir \"$real.once\" && kill -KILL $PPID\nexec \"$real\" \"$@\"");
    let output = selftest(Device::CPU, &crashing.path().join("bin/real"), &["atomics"]);
    for line in ["FAILED atomics/device: its process ended", "atomics: 3 passed, 1 failed"] {
        assert!(!output.status.success() && output.stdout.contains(line), "{}", output.stdout);
    }
}

fn an_unknown_name_is_refused() {
    let anywarp = setting("ANYWARP_TEST_DIST").join("bin/anywarp");
    let output = selftest(Device::CPU, &anywarp, &["atomics", "atomic/s"]);
    assert!(!output.status.success() && output.stderr.contains("`atomic/s`"), "{}", output.stderr);
}

fn main() -> ExitCode {
    if let [flag, real] = &Vec::from_iter(env::args().skip(1))[..]
        && flag == MISCOMPILE
    {
        return miscompile(real).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    cases::run(&[
        ("selftest::a_planted_miscompile_fails", a_planted_miscompile_fails),
        ("selftest::a_report_has_no_paths", a_report_has_no_paths),
        ("selftest::the_checks_go_on_after_a_crash", the_checks_go_on_after_a_crash),
        ("selftest::an_unknown_name_is_refused", an_unknown_name_is_refused),
    ])
}
