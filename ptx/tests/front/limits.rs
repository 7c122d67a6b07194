//! Small files that ask for a great deal are refused by name, and those within the limits are read.

use super::{PREAMBLE, kernel, module, try_kernel};
use anywarp_ptx::Module;
use anywarp_ptx::limits::*;

#[track_caller]
fn assert_over(error: anywarp_ptx::Error, limit: usize, what: &str) {
    assert!(error.cause().contains(&format!("limit of {limit} {what}")), "{error}");
    assert!(error.position().is_some(), "{error}");
}

fn repeated(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

#[test]
fn nesting() {
    let nested = |depth| format!("{} ret; {}", "{".repeat(depth), "}".repeat(depth));
    kernel(&nested(NESTING - 1));
    assert_over(try_kernel(&nested(1_000_000)).unwrap_err(), NESTING, "levels");
    let sum = format!("mov.u32 %r0, {}1{};", "(".repeat(100_000), ")".repeat(100_000));
    assert!(try_kernel(&sum).unwrap_err().cause().contains("nested too deeply"));
}

#[test]
fn registers() {
    kernel(".reg .b32 %many<4000000000>; mov.u32 %many3999999999, 1;");
    let vectors = repeated(REGISTERS / 8 + 1, |n| format!(".reg .v8 .b32 v{n};"));
    assert_over(try_kernel(&vectors).unwrap_err(), REGISTERS, "registers");
    let ranges = repeated(RANGES, |n| format!(".reg .b32 %r{n}_<9>;"));
    assert_over(try_kernel(&ranges).unwrap_err(), RANGES, "ranges");
}

#[test]
fn instructions_that_one_statement_multiplies() {
    let calls = "call f, (p);".repeat(1000);
    let text = format!(
        ".func f(.param .b8 p[32000]) {{ ret; }} .entry k() {{ .param .b8 p[32000]; {calls} }}"
    );
    assert!(module(&text).kernel("k").unwrap_err().cause().contains("over the limit"));
    let jumps = format!(
        "L0: list: .branchtargets {}L0; {}",
        "L0,".repeat(2000),
        "brx.idx %r0, list;".repeat(2000)
    );
    assert_over(try_kernel(&jumps).unwrap_err(), INSTRUCTIONS, "instructions");
}

#[test]
fn declarations() {
    let refusal = |text: String| Module::parse(vec![format!("{PREAMBLE}{text}")]).unwrap_err();
    assert_over(refusal(".func f();".repeat(ITEMS + 1)), ITEMS, "functions and variables");
    assert_over(refusal(".entry k() {\n".repeat(100_000)), BROKEN_ITEMS, "broken");
}

#[test]
fn addresses_in_initialisers() {
    let table = "a,".repeat(RELOCATIONS / 4);
    let text = format!(
        ".global .u32 a; .global .u32 t[] = {{{table}a}}; .entry k() {{ .reg .u64 r; mov.u64 r, t; }}"
    );
    assert_over(module(&text).kernel("k").unwrap_err(), RELOCATIONS, "addresses");
}
