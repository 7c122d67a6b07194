//! The variables with which a developer looks into the compiler process.

use std::{fs, process::Command};
use tempfile::TempDir;

const KERNEL: &str = ".version 8.0\n.target sm_80\n.address_size 64
.entry k(.param .u64 out) { .reg .b64 p; ld.param.u64 p, [out]; st.global.u32 [p], 1; }";

/// Returns the folder that it ran in, and its standard error.
fn compile(target: &str, variables: &[(&str, &str)]) -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("k.ptx"), KERNEL).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_anywarp"));
    command.current_dir(&folder).args(["compile", "k.ptx", "--target", target]);
    let done = command.envs(variables.iter().copied()).output().unwrap();
    assert!(done.status.success(), "{done:?}");
    (folder, String::from_utf8(done.stderr).unwrap())
}

/// How often the timers say that a stage ran.
fn runs(table: &str, stage: &str) -> Option<u32> {
    let row = table.lines().find_map(|line| line.strip_suffix(&format!("  {stage}")))?;
    row.split_whitespace().last()?.parse().ok()
}

#[test]
fn the_timers_cover_the_passes_and_llvm() {
    for target in ["cpu", "gfx1100", "spirv"] {
        let table = compile(target, &[("ANYWARP_TIME_PASSES", "1")]).1;
        for stage in ["inline", "origins", "emit", "LLVM: generate code"] {
            assert_eq!(runs(&table, stage), Some(1), "{stage} in\n{table}");
        }
        assert!(runs(&table, "simplify") > Some(1) && runs(&table, "LLVM: optimise").is_some());
    }
    assert_eq!(compile("cpu", &[("ANYWARP_TIME_PASSES", "0")]).1, "");
}

#[test]
fn a_variable_switches_the_verifier_on() {
    let verifies = |value| {
        let table = compile("cpu", &[("ANYWARP_TIME_PASSES", "1"), ("ANYWARP_VERIFY", value)]).1;
        runs(&table, "verifier").is_some()
    };
    assert_eq!([verifies("1"), verifies("0")], [true, cfg!(debug_assertions)]);
}

#[test]
fn a_dump_has_the_ir_after_each_pass_that_changes_it() {
    let (folder, _) = compile("cpu", &[("ANYWARP_DUMP", "k")]);
    let text = fs::read_to_string(folder.path().join("k.passes.txt")).unwrap();
    assert!(
        text.starts_with("// after inline\nb0:") && text.contains("// after origins\n"),
        "{text}"
    );
    assert!(!text.contains("// after warp_primitives"), "{text}");
}
