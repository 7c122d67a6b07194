//! Programs built with AddressSanitizer, by each compiler and with each form of its runtime.

use crate::build::{CUDA_12, Recipe};
use crate::{run, trial};
use anyhow::{Result, ensure};
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A name, and the command that links the program.
const BUILDS: [(&str, &[&str]); 4] = [
    ("gcc_shared", &["g++"]),
    ("gcc_static", &["g++", "-static-libasan"]),
    ("clang_shared", &["clang++-22", "-shared-libasan"]),
    ("clang_static", &["clang++-22"]),
];

/// Each starts `"$@"`, given anywarp's folder as `$0`.
const LAUNCHER: &str = r#"exec "$0/bin/anywarp" run -- "$@""#;
const ENV: &str = r#"eval "$("$0/bin/anywarp" env)" && exec "$@""#;
pub const PRELOAD: &str =
    r#"LD_PRELOAD="$0/lib/libcuda.so.1${LD_PRELOAD:+:$LD_PRELOAD}" exec "$@""#;

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::from(BUILDS.map(|(name, linker)| {
        trial(format!("sanitizers::{name}"), move || {
            runs(Device::CPU, linker, &[LAUNCHER, ENV, PRELOAD])
        })
    }));
    trials.push(trial("sanitizers::options_of_the_programs_own", options_of_the_programs_own));
    trials.extend(Device::gpus().map(|device| {
        let name = format!("{}::sanitizers::gcc_shared", device.name);
        trial(name, move || runs(device, BUILDS[0].1, &[LAUNCHER]))
    }));
    trials
}

fn build(folder: &Path, linker: &[&str]) -> Result<PathBuf> {
    let (program, recipe) = (folder.join("program"), Recipe::new(CUDA_12, "sanitized.cu"));
    let mut command = Command::new(linker[0]);
    command.args(&linker[1..]).arg("-fsanitize=address").args(recipe.objects()?);
    command.arg(CUDA_12.libraries()?.join("libcudart_static.a")).arg("-o").arg(&program);
    if linker.contains(&"-shared-libasan") {
        let mut ask = Command::new(linker[0]);
        let runtime = ask.arg("-print-file-name=libclang_rt.asan-x86_64.so").output()?.stdout;
        let runtime = PathBuf::from(String::from_utf8(runtime)?);
        command.arg(format!("-Wl,-rpath,{}", runtime.with_file_name("").display()));
    }
    let linked = command.output()?;
    ensure!(linked.status.success(), "{}", String::from_utf8_lossy(&linked.stderr));
    Ok(program)
}

fn under(device: Device, way: &str, program: &Path) -> Result<Command> {
    let mut command = device.command("sh")?;
    command.args(["-c", way]).arg(run::dist()?).arg(program).env_remove("ASAN_OPTIONS");
    command.env("CUDA_VISIBLE_DEVICES", "0");
    Ok(command)
}

fn runs(device: Device, linker: &[&str], ways: &[&str]) -> Result<()> {
    let folder = run::scratch_folder()?;
    let program = build(folder.path(), linker)?;
    for way in ways {
        let stdout = run::succeed_quietly(under(device, way, &program)?.arg("parent"))?;
        ensure!(stdout == "child: 4950\nparent: 4950\n", "{way}: {stdout}");
    }
    let said = run::output(under(device, ways[0], &program)?.arg("overflow"))?.stderr;
    ensure!(said.contains("heap-buffer-overflow"), "the sanitizer is not at work: {said}");
    Ok(())
}

/// CUDA programs often define this function, which hides libcuda's.
fn options_of_the_programs_own() -> Result<()> {
    let folder = run::scratch_folder()?;
    let program =
        build(folder.path(), &["g++", "-Wl,--defsym=__asan_default_options=own_options"])?;
    for way in [LAUNCHER, ENV] {
        let mut command = under(Device::CPU, way, &program)?;
        let output = run::output(command.arg("overflow").env("ASAN_OPTIONS", "print_summary=0"))?;
        let said = output.stderr;
        ensure!(said.contains("heap-buffer-overflow") && !said.contains("SUMMARY"), "{said}");
        ensure!(output.code == Some(42), "the program's options were lost");
    }
    Ok(())
}
