//! The list of instructions.

use crate::try_kernel;
use anywarp_ptx::instructions;

#[test]
fn only_these_instructions_are_refused() {
    let refused = instructions().filter(|(_, implemented)| !implemented).map(|(name, _)| name);
    assert_eq!(refused.collect::<Vec<_>>(), ["tcgen05", "wgmma"]);
}

#[test]
fn a_refusal_names_its_instruction() {
    for (name, _) in instructions().filter(|(_, implemented)| !implemented) {
        let error = try_kernel(&format!("{name} %r1;")).unwrap_err();
        let opcode = name.split('.').next().unwrap();
        assert!(error.cause().contains(&format!("`{opcode}")), "{error}");
    }
}
