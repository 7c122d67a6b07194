//! Module variables and their initialisers.

use crate::{addresses, immediates, module};
use anywarp_ptx::ir::Space;
use anywarp_ptx::{Global, Relocation};

#[test]
fn initialisers_become_bytes() {
    let module = module(
        ".global .s16 open[] = {1, -2}, partial[4] = {3};
         .global .u8 rows[][2] = {{1}, {2}, {3}};
         .global .v2 .f32 vector = {1.0, 0f40000000};
         .global .attribute(.managed) .align 32 .u32 zero;",
    );
    let found: Vec<_> = module
        .variables()
        .iter()
        .map(|v| (&*v.name, v.size, v.align, v.managed, &*v.initial))
        .collect();
    let expected: [(_, _, _, _, &[u8]); 5] = [
        ("open", 4, 2, false, &[1, 0, 0xfe, 0xff]),
        ("partial", 8, 2, false, &[3, 0]),
        // As ptxas lays it out.
        ("rows", 6, 1, false, &[1, 2, 3]),
        ("vector", 8, 8, false, &[0, 0, 0x80, 0x3f, 0, 0, 0, 0x40]),
        ("zero", 4, 32, true, &[]),
    ];
    assert_eq!(found, expected);
}

#[test]
fn addresses_become_relocations() {
    let module = module(
        ".shared .u32 not_listed;
         .const .u32 c[4];
         .global .u64 pointers[3] = {c, 7, generic(c)+4};
         .global .u8 packed[3] = {0xFF00(0x1234), 0xFF(pointers), 0xFF0000(generic(c)+1)};",
    );
    let [_, pointers, packed] = module.variables() else { panic!("{:?}", module.variables()) };
    let [first, second] = [0, 1].map(Global::Variable);
    let plain = Relocation { offset: 0, target: first, addend: 0, generic: false, byte: None };
    assert_eq!(
        pointers.relocations,
        [plain, Relocation { offset: 16, addend: 4, generic: true, ..plain }]
    );
    assert_eq!(pointers.initial[8], 7);
    assert_eq!(packed.initial[0], 0x12);
    assert_eq!(
        packed.relocations,
        [
            Relocation { offset: 1, target: second, byte: Some(0), ..plain },
            Relocation { offset: 2, addend: 1, generic: true, byte: Some(2), ..plain },
        ]
    );
}

#[test]
fn const_variables_share_one_block() {
    let module = module(
        ".const .u8 a[3]; .global .u8 g; .const .align 16 .u8 b[5];
         .entry k() { .reg .b64 d; mov.u64 d, b[2]; }",
    );
    assert_eq!((module.variables()[2].const_offset, module.const_bytes()), (16, 21));
    let program = module.kernel("k").unwrap().program;
    assert_eq!((addresses(&program), immediates(&program)), (vec![(Space::Const, 16)], vec![2]));
}
