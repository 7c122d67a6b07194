//! `anywarp doctor`, `inspect`, `env` and `run --trace`.

use crate::build::{CUDA_12, CUDA_13, Recipe};
use crate::loading::copy_folder;
use crate::{portability, run, trial};
use anyhow::{Context, Result, ensure};
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial("doctor::names_each_problem_and_its_remedy", doctor_names_problems),
        trial("inspect::program_that_runs", inspect_program_that_runs),
        trial("inspect::program_without_ptx", inspect_program_without_ptx),
        trial(
            "inspect::follows_libraries_and_names_what_is_lacking",
            inspect_names_what_is_lacking,
        ),
        trial("env::is_enough_for_a_shell", env_is_enough_for_a_shell),
        trial("trace::saves_failing_kernels", trace_saves_failing_kernels),
        trial("trace::replaces_no_file", trace_replaces_no_file),
    ];
    for device in Device::each() {
        let prefix = run::prefix(device);
        trials
            .push(trial(format!("{prefix}doctor::tries_the_device"), move || doctor_tries(device)));
        trials.push(trial(format!("{prefix}trace::has_calls_and_times"), move || {
            trace_has_calls(device)
        }));
    }
    trials
}

fn anywarp(device: Device, arguments: &[&str]) -> Result<Command> {
    let mut command = run::anywarp(device)?;
    command.args(arguments);
    Ok(command)
}

fn answer(command: &mut Command, code: i32) -> Result<Value> {
    let output = run::output(command.arg("--json"))?;
    ensure!(
        output.code == Some(code),
        "it ended with {:?}:\n{}{}",
        output.code,
        output.stdout,
        output.stderr
    );
    Ok(serde_json::from_str(&output.stdout)?)
}

fn doctor_tries(device: Device) -> Result<()> {
    // The machine's own GPUs may have problems.
    let report: Value =
        serde_json::from_str(&run::output(&mut anywarp(device, &["doctor", "--json"])?)?.stdout)?;
    let kind = report["kinds"]
        .as_array()
        .and_then(|all| all.iter().find(|it| it["name"] == device.kind()))
        .context("no such kind")?;
    let found = &kind["devices"][0];
    ensure!(
        found["kernel"] == "ok"
            && found["gemm"] == "ok"
            && found["blas"].is_string()
            && found["convolution"].is_string(),
        "{report:#}"
    );
    ensure!(
        !device.is_gpu() || kind["libraries"][0].is_string(),
        "the driver is not named: {report:#}"
    );
    Ok(())
}

fn doctor_names_problems() -> Result<()> {
    let says = |command: &mut Command, words: &str| {
        let problems = answer(command, 1)?["problems"].to_string();
        ensure!(problems.contains(words), "{problems}");
        Ok(())
    };
    says(
        anywarp(Device::CPU, &["doctor"])?.env("ANYWARP_CACHE_DIR", "/dev/null/cache"),
        "set ANYWARP_CACHE_DIR",
    )?;
    says(
        anywarp(Device::CPU, &["doctor"])?.env("ANYWARP_CPU_BLAS", "/no/such/blas"),
        "a GEMM failed",
    )?;
    says(anywarp(Device::CPU, &["doctor"])?.env("ANYWARP_CC", "eight"), "like 8.6")?;
    let scratch = run::scratch_folder()?;
    let copy = scratch.path().join("dist");
    copy_folder(&run::dist()?, &copy)?;
    fs::remove_file(copy.join("lib/libcublasLt.so.13"))?;
    says(Command::new(copy.join("bin/anywarp")).arg("doctor"), "libcublasLt.so.13 is missing")
}

fn inspect_program_that_runs() -> Result<()> {
    let program = portability::recipe(CUDA_12).build()?;
    let report = answer(anywarp(Device::CPU, &["inspect"])?.arg(&program), 0)?;
    let code = &report["files"][0]["code"];
    ensure!(
        report["verdict"] == "yes" && report["libraries"]["libcublas.so.12"] == "replaced",
        "{report:#}"
    );
    ensure!(
        code["kernels"].as_u64() >= Some(2) && code["kernels"] == code["supported_kernels"],
        "{report:#}"
    );
    ensure!(answer(&mut anywarp(Device::CPU, &["inspect", "sh"])?, 0)?["verdict"] == "no_cuda");
    Ok(())
}

fn inspect_program_without_ptx() -> Result<()> {
    let program = Recipe::new(CUDA_12, "no_ptx.cu")
        .compile(&["-gencode=arch=compute_80,code=sm_80"])
        .build()?;
    let output = run::output(anywarp(Device::CPU, &["inspect"])?.arg(program))?;
    let words = ["PTX: none", "sm_80", "without PTX: 1", "-gencode", "Will it run? No."];
    ensure!(
        output.code == Some(3) && words.iter().all(|it| output.stdout.contains(it)),
        "{}",
        output.stdout
    );
    Ok(())
}

fn lacking() -> Recipe {
    Recipe::new(CUDA_12, "lacking.cu")
        .compile(&["-arch=sm_80", "-Xcompiler=-fPIC"])
        .link(&["-lcuda", "-lcublas"])
}

fn inspect_names_what_is_lacking() -> Result<()> {
    let (library, scratch) = (lacking().link(&["--shared"]).build()?, run::scratch_folder()?);
    let (program, copy) = (scratch.path().join("program"), scratch.path().join("libkernels.so"));
    fs::copy(library, &copy)?;
    // The library has `main`.
    let flags =
        ["-xc", "/dev/null", "-lkernels", "-Wl,--allow-shlib-undefined,-rpath,$ORIGIN", "-L"];
    run::succeed(Command::new("cc").args(flags).arg(scratch.path()).arg("-o").arg(&program))?;
    let report = answer(anywarp(Device::CPU, &["inspect"])?.arg(&program), 3)?;
    let (file, code) = (&report["files"][0], &report["files"][0]["code"]);
    ensure!(
        report["verdict"] == "partly" && file["path"] == json!(copy.canonicalize()?),
        "{report:#}"
    );
    ensure!(
        file["lacking_functions"] == json!(["cuDestroyExternalMemory", "cublasUint8gemmBias"]),
        "{report:#}"
    );
    ensure!(code["ptx_targets"] == json!([80]) && code["supported_kernels"] == 2, "{report:#}");
    let causes = code["unsupported"].as_object().context("no causes")?;
    ensure!(
        causes
            .iter()
            .any(|(cause, kernels)| cause.contains("tex") && *kernels == json!(["samples"])),
        "{report:#}"
    );

    fs::remove_file(copy)?;
    let report = answer(anywarp(Device::CPU, &["inspect"])?.arg(&program), 3)?;
    ensure!(
        report["verdict"] == "no" && report["libraries"]["libkernels.so"] == "missing",
        "{report:#}"
    );
    Ok(())
}

fn env_is_enough_for_a_shell() -> Result<()> {
    let scratch = run::scratch_folder()?;
    let copy = scratch.path().join("it's \"100%\" \\ odd");
    copy_folder(&run::dist()?, &copy)?;
    let launcher = copy.join("bin/anywarp");
    // Twice, as a profile may be read.
    let script = "eval \"$(\"$0\" env --device cpu)\" && eval \"$(\"$0\" env)\" && exec \"$@\"";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(&launcher).arg(portability::recipe(CUDA_12).build()?);
    portability::check(shell.env("ANYWARP_DEVICE", "nonsense"))?;
    for (format, start, end) in [
        ("plain", "LD_LIBRARY_PATH=/", r#"it's "100%" \ odd/lib"#),
        ("fish", "set -gx LD_LIBRARY_PATH '/", r#"it\'s "100%" \\ odd/lib'"#),
        ("systemd", "Environment=\"LD_LIBRARY_PATH=/", r#"it's \"100%%\" \\ odd/lib""#),
    ] {
        let text = run::succeed_quietly(
            Command::new(&launcher).args(["env", "--format", format]).env_remove("LD_LIBRARY_PATH"),
        )?;
        ensure!(text.lines().any(|line| line.starts_with(start) && line.ends_with(end)), "{text}");
    }
    Ok(())
}

fn files_named(folder: &Path, start: &str) -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(folder)?
        .flatten()
        .filter(|it| it.file_name().to_string_lossy().starts_with(start));
    Ok(files.map(|file| file.path()).collect())
}

fn trace_has_calls(device: Device) -> Result<()> {
    let program =
        Recipe::new(CUDA_13, "../../../examples/saxpy_gemm.cu").link(&["-lcublas"]).build()?;
    let scratch = run::scratch_folder()?;
    let log = run::succeed(
        anywarp(device, &["run", "--trace", "--"])?.arg(program).current_dir(&scratch),
    )?
    .stderr;
    let read = |start| -> Result<String> {
        Ok(fs::read_to_string(
            files_named(&scratch.path().join("anywarp-trace"), start)?.first().context(start)?,
        )?)
    };
    let calls = read("calls-")?;
    for words in [
        &["cuMemAlloc_v2(", "bytes=", "= CUDA_SUCCESS -> 0x"][..],
        &["cuLaunchKernel(", "grid_y=1"],
        &["cublasSgemm_v2(", "m=256", "= CUBLAS_STATUS_SUCCESS"],
        &["name=\"_Z5saxpy"],
    ] {
        ensure!(
            calls.lines().any(|line| words.iter().all(|it| line.contains(it))),
            "{words:?} is not in:\n{calls}"
        );
    }
    let events: Vec<Value> = serde_json::from_str(&read("trace-")?)?;
    let saxpy = |category: &str| {
        let is_it = |it: &&Value| {
            it["cat"] == category && it["name"].as_str().is_some_and(|name| name.contains("saxpy"))
        };
        let event = events.iter().find(is_it)?;
        event["ts"].as_f64().zip(event["dur"].as_f64().filter(|&time| time > 0.0))
    };
    let (compiled, ran) =
        saxpy("compile").zip(saxpy("kernel")).context("the kernel is not on the timeline")?;
    ensure!(compiled.0 < ran.0, "it ran at {ran:?}, before its compilation at {compiled:?}");
    let summary = read("summary-")?;
    ensure!(
        summary.contains(" 1  _Z5saxpy") && summary.lines().all(|line| log.contains(line)),
        "{summary}{log}"
    );
    Ok(())
}

fn trace_saves_failing_kernels() -> Result<()> {
    let scratch = run::scratch_folder()?;
    let flag = format!("--trace={}", scratch.path().join("new").display());
    let log =
        run::succeed(anywarp(Device::CPU, &["run", &flag, "--"])?.arg(lacking().build()?))?.stderr;
    ensure!(
        ["samples", "traps"].iter().all(|it| log.contains(&format!("PTX of kernel {it} is saved"))),
        "{log}"
    );
    let saved = files_named(&scratch.path().join("new"), "failed-")?;
    ensure!(saved.len() == 2, "{saved:?}");
    // The saved file alone shows the same fault, at the same place.
    let again = run::output(
        anywarp(Device::CPU, &["compile", "--target=cpu", "--kernel=samples"])?.arg(&saved[0]),
    )?
    .stderr;
    let fault = again
        .lines()
        .find_map(|line| Some(&line[line.find(" at line ")?..]))
        .context("it compiled")?;
    ensure!(log.contains(fault), "{again}{log}");
    Ok(())
}

fn trace_replaces_no_file() -> Result<()> {
    let (scratch, program) = (run::scratch_folder()?, lacking().build()?);
    let script = "for it in calls-$$.txt trace-$$.2.json failed-$$.3-1.ptx; do echo mine >$it; done; exec \"$0\"";
    let words = ["run", "--trace=.", "--", "sh", "-c", script];
    run::succeed(anywarp(Device::CPU, &words)?.arg(program).current_dir(&scratch))?;
    let files = files_named(scratch.path(), "")?;
    let kept = files.iter().filter(|it| fs::read(it).is_ok_and(|bytes| bytes == b"mine\n"));
    ensure!((kept.count(), files.len()) == (3, 8), "{files:?}");
    Ok(())
}
