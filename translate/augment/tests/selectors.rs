//! Which parameters are built into a kernel.

use anywarp_augment::{Selection, Selectors};
use anywarp_ptx::Module;
use anywarp_ptx::ir::{Operand::Imm, Program};

/// After `start`, the kernel compares `%r1` with `cases` constants.
fn ladder(start: &str, cases: u32) -> Program {
    let tests: String =
        (100..100 + cases).map(|it| format!("setp.eq.s32 %p1, %r1, {it};")).collect();
    let text = format!(
        ".version 8.8\n.target sm_86\n.address_size 64\n.entry k(.param .align 8 .b8 all[16]) {{
         .reg .pred %p<3>; .reg .b32 %r<4>; .reg .b64 %d1; {start} {tests} }}"
    );
    Module::parse(vec![text]).unwrap().kernel("k").unwrap().program
}

fn params(words: [u32; 4]) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

#[test]
fn only_the_compared_word_is_built_in() {
    let start = "mov.b64 %d1, all; ld.param.v2.u32 {%r2, %r3}, [%d1+8]; min.u32 %r1, %r3, 24;";
    let mut program = ladder(start, 16);
    let selectors = Selectors::find(&program);
    let selection = selectors.read(&params([27, 28, 29, 30]), &[]);
    assert_eq!(selection, selectors.read(&params([1, 2, 3, 30]), &[]));
    assert_eq!(selectors.read(&params([1, 2, 3, 33]), &[]), Selection::default());
    assert_eq!(selection.values(), [(12, 30)].into());
    assert_eq!(selectors.select(&[(0, 1), (12, 30)].into()), selection);

    selectors.build_in(&selection, &mut program);
    anywarp_ptx::verify(&program).unwrap();
    let is_used =
        |&value: &u64| program.kernel().instructions().any(|it| it.src.contains(&Imm(value)));
    let found: Vec<u64> = (27..=30).filter(is_used).collect();
    assert_eq!(found, [30]);
}

#[test]
fn a_byte_can_be_a_selector() {
    let selectors = Selectors::find(&ladder("ld.param.v2.s8 {%r2, %r1}, [all+4];", 16));
    let read = |word| selectors.read(&params([0, word, 0, 0]), &[]);
    assert_eq!(read(0x0700), read(0xff07ff));
    assert_ne!(read(0x0700), read(0x0800));
}

#[test]
fn other_parameters_are_not_selectors() {
    for (start, cases) in [
        ("ld.param.u32 %r1, [all];", 15),
        ("ld.param.u32 %r2, [all]; mov.u32 %r3, %tid.x; add.u32 %r1, %r2, %r3;", 16),
        ("mov.b64 %d1, all; @%p2 add.u64 %d1, %d1, 4; ld.param.u32 %r1, [%d1];", 16),
    ] {
        let selection = Selectors::find(&ladder(start, cases)).read(&params([1; 4]), &[]);
        assert_eq!(selection, Selection::default(), "{start}");
    }
}
