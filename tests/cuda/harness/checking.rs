//! `anywarp run --check`.

use crate::build::{CUDA_12, CUDA_13, Recipe, source};
use crate::{programs, run, trial};
use anyhow::{Context, Result, ensure};
use anywarp_harness::suite::Trial;
use std::fs;
use std::process::Command;

/// Each case of `checked.cu`, with what its report must say beside the source line.
const FAULTS: [(&str, &[&str]); 9] = [
    (
        "past_the_end",
        &[
            "read of 4 bytes",
            "read_one_too_many",
            "block (1,0,0), thread (36,0,0)",
            "0 bytes after the 400-byte",
        ],
    ),
    ("freed", &["read of 4 bytes", "400-byte allocation", "which was freed"]),
    ("freed_in_order", &["400-byte allocation", "which was freed"]),
    ("host_memory", &["is in no allocation"]),
    ("before_the_start", &["write of 4 bytes", "thread (0,1,0)", "4 bytes before the 1024-byte"]),
    ("misaligned", &["read_words", "thread (3,0,0)", "not a multiple of 4"]),
    ("atomic", &["atomic update", "thread (25,0,0)"]),
    ("shared", &["thread (31,0,0)", "offset 128 is outside the block's 128 bytes of shared"]),
    ("local", &["look_up", "bytes of local memory"]),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial("check::correct_program_passes", correct_program_passes),
        trial("check::without_line_information", without_line_information),
        trial("check::debug_build", debug_build),
        trial("check::is_only_for_the_cpu", is_only_for_the_cpu),
    ];
    trials.extend(FAULTS.map(|(case, words)| {
        trial(format!("check::{case}"), move || is_reported(&recipe(&["-lineinfo"]), case, words))
    }));
    // These reach every space, and most kinds of access.
    for (group, recipe) in [
        ("check::language", programs::kernels(CUDA_13, "language.cu")),
        ("check::language_debug", programs::kernels(CUDA_12, "language.cu").compile(&["-G"])),
    ] {
        trials.extend(programs::trials_of(group, &recipe, |recipe, case| {
            programs::passes(&mut checked(recipe)?, case)
        }));
    }
    trials
}

fn recipe(flags: &[&'static str]) -> Recipe {
    Recipe::new(CUDA_12, "checked.cu").compile(&["-arch=compute_80"]).compile(flags)
}

fn checked(recipe: &Recipe) -> Result<Command> {
    let mut command = Command::new(run::dist()?.join("bin/anywarp"));
    command.args(["run", "--check", "--"]).arg(recipe.build()?);
    Ok(command)
}

/// `checked.cu:N`, for the line whose comment names `mark`.
fn place_of(mark: &str) -> Result<String> {
    let text = fs::read_to_string(source("checked.cu"))?;
    let is_marked = |line: &str| {
        line.split_once(";  // ").is_some_and(|it| it.1.split(", ").any(|it| it == mark))
    };
    Ok(format!("checked.cu:{}", 1 + text.lines().position(is_marked).context("no line is marked")?))
}

/// The report, from a run that must fail although the program itself returns 0.
fn report(recipe: &Recipe, case: &str) -> Result<String> {
    let output = run::output(checked(recipe)?.arg(case))?;
    let error = if case == "misaligned" {
        "cudaErrorMisalignedAddress\n"
    } else {
        "cudaErrorIllegalAddress\n"
    };
    ensure!(
        (output.code, &*output.stdout) == (Some(86), error),
        "{}{}",
        output.stdout,
        output.stderr
    );
    let reports =
        Vec::from_iter(output.stderr.lines().filter(|it| it.starts_with("anywarp: invalid")));
    ensure!(reports.len() == 1, "it wrote:\n{}", output.stderr);
    Ok(reports[0].to_owned())
}

fn is_reported(recipe: &Recipe, case: &str, words: &[&str]) -> Result<()> {
    let report = report(recipe, case)?;
    let mut places = vec![place_of(case)?];
    if case == "before_the_start" {
        places.push(place_of("inlined_from")?);
    }
    for word in places.iter().map(String::as_str).chain(words.iter().copied()) {
        ensure!(report.contains(word), "`{word}` is not in: {report}");
    }
    Ok(())
}

fn correct_program_passes() -> Result<()> {
    let recipe = recipe(&["-lineinfo"]);
    ensure!(run::succeed_quietly(checked(&recipe)?.arg("correct"))? == "cudaSuccess\n");
    // Unchecked, the faults go unnoticed.
    ensure!(
        run::succeed_quietly(run::command(&recipe.build()?)?.arg("past_the_end"))?
            == "cudaSuccess\n"
    );
    Ok(())
}

fn without_line_information() -> Result<()> {
    let report = report(&recipe(&[]), "past_the_end")?;
    ensure!(report.contains("at PTX line") && report.contains("-lineinfo"), "{report}");
    Ok(())
}

/// Here every access has a generic address.
fn debug_build() -> Result<()> {
    let recipe = recipe(&["-G"]);
    run::succeed_quietly(checked(&recipe)?.arg("correct"))?;
    let mut faults =
        FAULTS.into_iter().filter(|(case, _)| ["past_the_end", "shared", "local"].contains(case));
    faults.try_for_each(|(case, words)| is_reported(&recipe, case, words))
}

fn is_only_for_the_cpu() -> Result<()> {
    let output = run::output(checked(&recipe(&[]))?.env("ANYWARP_DEVICE", "amd"))?;
    ensure!(
        output.code == Some(1) && output.stderr.contains("only on the CPU"),
        "{}",
        output.stderr
    );
    Ok(())
}
