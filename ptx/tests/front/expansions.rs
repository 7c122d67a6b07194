//! Instructions that become several operations, judged by what they compute.

use crate::{REGISTERS, module};
use anywarp_interpreter::{Interpreter, Launch};

/// Runs `body` in one thread, and returns what it leaves in `%r0`.
fn run(items: &str, body: &str) -> u32 {
    let module = module(&format!(
        "{items} .entry k(.param .u64 out) {{ {REGISTERS} {body}
         ld.param.u64 %d8, [out]; st.global.u32 [%d8], %r0; }}"
    ));
    let kernel = module.kernel("k").unwrap_or_else(|error| panic!("{error}"));
    let mut interpreter = Interpreter::new(&module);
    let out = interpreter.allocate(vec![0; 4]);
    let params = out.to_le_bytes().into();
    let launch =
        Launch { grid: [1; 3], block: [1; 3], dynamic_shared_bytes: 8, params, step_limit: 10_000 };
    interpreter.launch(&kernel, &launch).unwrap_or_else(|error| panic!("{body}: {error}"));
    u32::from_le_bytes(*interpreter.memory(out, 4).unwrap().first_chunk().unwrap())
}

fn assert_results(cases: &[(&str, u32)]) {
    for &(body, expected) in cases {
        let found = run("", body);
        assert_eq!(found, expected, "{body} gave {found:#x}");
    }
}

#[test]
fn integer_arithmetic() {
    assert_results(&[
        ("mov.u32 %r0, 5; mad.lo.s32 %r0, %r0, 3, %r0;", 20),
        ("mad.wide.s16 %r0, -300, 300, 1;", -89_999i32 as u32),
        ("mad.hi.sat.s32 %r0, 0x40000000, 8, 0x7fffffff;", 0x7fff_ffff),
        ("mad24.lo.u32 %r0, 0xff000002, 3, 1;", 7),
        ("sad.s32 %r0, -2, 3, 10;", 15),
        ("cnot.b32 %r0, 0;", 1),
        ("min.relu.s32 %r0, -4, 9;", 0),
        ("add.u16x2 %r0, 0x0001ffff, 0x00010001;", 0x0002_0000),
        ("min.relu.s16x2 %r0, 0x0005ffff, 0x00070001;", 0x0005_0000),
        ("lop3.or.b32 _|%p1, 1, 1, 1, 0x80, %p2; selp.u32 %r0, 7, 8, %p1;", 7),
    ]);
}

#[test]
fn carry_chains() {
    assert_results(&[
        ("add.cc.u32 %r1, -1, 1; addc.u32 %r1, 0, 0; addc.u32 %r0, 4, 0;", 5),
        ("sub.cc.u32 %r1, 0, 1; subc.cc.u32 %r1, 0, 0; subc.u32 %r0, 4, 0;", 3),
        ("sub.cc.u32 %r1, 1, 1; subc.u32 %r0, 4, 0;", 4),
        ("mad.lo.cc.u32 %r1, -1, 1, 1; madc.hi.u32 %r0, -1, 4, 0;", 4),
        // Mixed chains see the hardware's flag.
        ("add.cc.u32 %r1, 0, 0; subc.u32 %r0, 0, 0;", u32::MAX),
        ("sub.cc.u32 %r1, 2, 1; addc.u32 %r0, 0, 0;", 1),
    ]);
}

#[test]
fn comparisons() {
    const BOTH: &str = "selp.u32 %r1, 1, 0, %p1; selp.u32 %r2, 2, 0, %p2; or.b32 %r0, %r1, %r2;";
    assert_results(&[
        (&format!("setp.lt.and.s32 %p1|%p2, 2, 1, !%p3; {BOTH}"), 2),
        (&format!("setp.lo.xor.u32 %p1|%p2, 1, -1, %p1; {BOTH}"), 1),
        (&format!("mov.b32 %r3, 0x3c000000; setp.gt.f16x2 %p1|%p2, %r3, %r4; {BOTH}"), 2),
        ("set.ne.f32.s32 %r0, 1, 2;", 0x3f80_0000),
        ("set.gtu.s32.f32 %r0, 0f7fc00000, 1.0;", u32::MAX),
        ("mov.b32 %r3, 0x3c000000; set.eq.u32.f16x2 %r0, %r3, %r4;", 0xffff),
        ("mov.b32 %r3, 0x3f800000; set.gt.bf16x2.bf16x2 %r0, %r3, %r4;", 0x3f80_0000),
        ("slct.u32.f32 %r0, 1, 2, -0.0;", 1),
        ("slct.u32.s32 %r0, 1, 2, -1;", 2),
    ]);
}

#[test]
fn conversions_and_wider_registers() {
    assert_results(&[
        ("cvt.s8.s32 %r0, 0x180;", 0xffff_ff80),
        ("mov.b64 %d1, 0x12345; cvt.u32.u8 %r0, %d1;", 0x45),
        (
            ".local .u16 x; mov.b32 %r1, 0x18081; st.u16 [x], %r1; ld.v2.s8 {_, %r0}, [x];",
            0xffff_ff80,
        ),
        ("cvt.rn.relu.f16x2.f32 %r0, 1.0, -2.0;", 0x3c00_0000),
        ("cvt.pack.sat.s8.s32.b32 %r0, -200, 200, 0xaabbccdd;", 0xccdd_807f),
        ("cvt.pack.sat.u16.s32 %r0, 70000, -1;", 0xffff_0000),
        ("mov.b32 %r1, 3; mov.v2.b32 {%r1, %r0}, {%r0, %r1};", 3),
        ("max.abs.f32 %r0, 1.0, 0.5, -2.0;", 2f32.to_bits()),
        (
            "mov.b64 %d1, {1.0, 2.0}; mul.f32x2 %d1, %d1, %d1; mov.b64 {_, %r0}, %d1;",
            4f32.to_bits(),
        ),
    ]);
}

#[test]
fn video_instructions() {
    assert_results(&[
        ("vabsdiff4.u32.u32.u32 %r0, 0x01ff0510, 0x02000708, 0;", 0x01ff_0208),
        ("vabsdiff4.s32.s32.s32.add %r0, 0x80, 0x7f01, 1;", 129 + 127 + 1),
        ("vadd4.s32.s32.s32.sat %r0, 0x7f8001ff, 0x01ff01ff, 0;", 0x7f80_02fe),
        ("vsub2.u32.u32.u32.sat %r0.h1, 0x00010005, 0x00020001, 0xaaaabbbb;", 0xbbbb),
        ("vavrg2.s32.s32.s32 %r0, 0xfffd0003, 0, 0;", 0xfffe_0002),
        ("mov.b32 %r1, 0x04030201; vmax4.u32.u32.u32 %r0, %r1.b0124, 0, 0;", 0x0102_0300),
        ("vset4.u32.s32.gt %r0, 0x00010203, 0xff020202, 0;", 0x0100_0001),
    ]);
}

#[test]
fn control_flow_and_special_registers() {
    assert_results(&[
        ("@%p1 mov.b32 %r0, 1; @!%p1 add.u32 %r0, %r0, 2;", 2),
        ("t: .branchtargets L<3>; brx.idx 1, t; L0: trap; L2: trap; L1: mov.b32 %r0, 6;", 6),
        ("mov.u32 %r0, %lanemask_le;", 1),
        ("mov.u32 %r0, %lanemask_gt;", !1),
        ("mov.v4.u32 {_, %r0, _, _}, %ntid;", 1),
        (".shared .b8 s[32]; st.u8 [s], 0; mov.u32 %r0, %total_smem_size;", 40),
    ]);
}

#[test]
fn a_parameter_has_an_address() {
    let callee = ".func (.reg .b32 r) last(.param .b8 s[11]) {
        .reg .b64 a; mov.u64 a, s; cvta.local.u64 a, a; ld.u8 r, [a+10]; }";
    let body = ".param .b8 s[11]; st.param.u8 [s+10], 9; mov.u64 %d1, last;
        t: .calltargets last; call (%r0), %d1, (s), t;";
    assert_eq!(run(callee, body), 9);

    let body = "mov.u64 %d1, out; ld.param.u32 %r1, [%d1]; cvta.param.u64 %d1, %d1;
        ld.u32 %r2, [%d1]; ld.param.u32 %r3, [out]; set.eq.u32.u32 %r1, %r1, %r3;
        set.eq.u32.u32 %r2, %r2, %r3; and.b32 %r0, %r1, %r2;";
    assert_eq!(run("", body), u32::MAX);
}
