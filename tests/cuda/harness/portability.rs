//! One program, built in every way, prints the same.

use crate::build::{CUDA_12, CUDA_13, Recipe, Toolkit};
use crate::{elf, run, trial};
use anyhow::{Context, Result, ensure};
use anywarp_harness::suite::Trial;
use std::process::Command;

const EXPECTED: &str = "trace -2452.0, tiles 109, table 6\nhost: trace -2452.0\npassed: pipeline\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Compression {
    None,
    Lz4,
    Zstd,
}

/// A name, nvcc's flags, and the compression that they must cause.
type Variant = (&'static str, &'static [&'static str], Option<Compression>);

const VARIANTS: [Variant; 7] = [
    ("default", &[], None),
    ("lineinfo", &["-lineinfo"], None),
    ("debug", &["-G"], None),
    ("uncompressed", &["--no-compress"], Some(Compression::None)),
    ("lz4", &["-Xfatbin=-compress-all", "--compress-mode=speed"], Some(Compression::Lz4)),
    ("zstd", &["-Xfatbin=-compress-all", "--compress-mode=size"], Some(Compression::Zstd)),
    ("per_thread", &["--default-stream=per-thread"], None),
];

pub fn recipe(toolkit: Toolkit) -> Recipe {
    Recipe::new(toolkit, "portable.cu").link(&["-lcublas"])
}

/// Runs a command for that program.
pub fn check(command: &mut Command) -> Result<()> {
    let stdout = run::succeed_quietly(command.arg("pipeline"))?;
    ensure!(stdout == EXPECTED, "it printed:\n{stdout}instead of:\n{EXPECTED}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (linkage, cudart) in [("static", "--cudart=static"), ("shared", "--cudart=shared")] {
        for toolkit in [CUDA_12, CUDA_13] {
            for (variant, flags, compression) in VARIANTS {
                let name = format!("portable::cuda{}_{linkage}_{variant}", toolkit.major);
                trials.push(trial(name, move || {
                    let recipe = recipe(toolkit).compile(flags).link(&[cudart]);
                    if let Some(expected) = compression {
                        let found =
                            ptx_compression(&elf::section(&recipe.objects()?[0], ".nv_fatbin")?)?;
                        ensure!(found == expected, "nvcc compressed the PTX as {found:?}");
                    }
                    let program = recipe.build()?;
                    let needed = elf::Dynamic::read(&program)?.needed;
                    let is_shared = needed.contains(&format!("libcudart.so.{}", toolkit.major));
                    ensure!(is_shared == (linkage == "shared"), "the program needs {needed:?}");
                    check(&mut run::command(&program)?)
                }));
            }
        }
    }
    trials
}

/// Reads the flags of the first PTX entry, without the help of the code under test.
fn ptx_compression(fatbin: &[u8]) -> Result<Compression> {
    const PTX: u32 = 1;
    let word = |at: usize| -> Result<u32> {
        Ok(u32::from_le_bytes(fatbin.get(at..at + 4).context("the fatbin has no PTX")?.try_into()?))
    };
    let mut entry = 16;
    while word(entry)? & 0xffff != PTX {
        entry += (word(entry + 4)? + word(entry + 8)?) as usize;
    }
    Ok(match word(entry + 40)? {
        flags if flags & 0x2000 != 0 => Compression::Lz4,
        flags if flags & 0x8000 != 0 => Compression::Zstd,
        _ => Compression::None,
    })
}
