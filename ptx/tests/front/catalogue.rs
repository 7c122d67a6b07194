//! The list of instructions.

use crate::try_kernel;
use anywarp_ptx::instructions;

#[test]
fn only_these_instructions_are_refused() {
    let clusters = "getctarank mapa red.async st.async";
    let later = "cp.reduce.async.bulk st.bulk tcgen05 tensormap";
    let lists = [clusters, later, "wgmma"];
    let mut expected: Vec<_> = lists.iter().flat_map(|list| list.split(' ')).collect();
    expected.sort_unstable();
    let refused = instructions().filter(|(_, implemented)| !implemented).map(|(name, _)| name);
    assert_eq!(refused.collect::<Vec<_>>(), expected);
}

#[test]
fn a_refusal_names_its_instruction() {
    for (name, _) in instructions().filter(|(_, implemented)| !implemented) {
        let error = try_kernel(&format!("{name} %r1;")).unwrap_err();
        let opcode = name.split('.').next().unwrap();
        assert!(error.cause().contains(&format!("`{opcode}")), "{error}");
    }
}
