//! What is refused, how that is reported, and how far a fault reaches.

use crate::{PREAMBLE, module, try_kernel};
use anywarp_ptx::ErrorKind::{self, Invalid, NotFound, Unsupported};
use anywarp_ptx::{Global, Module};

fn assert_refused(kind: ErrorKind, cases: &[(&str, &str)]) {
    for (body, cause) in cases {
        let error = try_kernel(body).expect_err(body);
        assert_eq!(error.kind, kind, "{error}");
        assert!(error.cause().contains(cause), "{error}");
        assert_eq!(error.position().map(|position| position.line), Some(5), "{error}");
    }
}

#[test]
fn an_error_is_one_line_with_kernel_position_and_instruction() {
    let error =
        try_kernel("/* one\ntwo */ ret;\n\t@%p1 add.s32 %r1,\n  %r2,\t%r9; ret;").unwrap_err();
    assert_eq!(
        error.to_string(),
        "invalid PTX in kernel k at line 7:2, `@%p1 add.s32 %r1, %r2, %r9`: `%r9` is not declared"
    );
}

#[test]
fn what_is_not_ptx_is_invalid() {
    assert_refused(
        Invalid,
        &[
            ("frobnicate.b32 %r1;", "unknown instruction `frobnicate`"),
            ("add.s32 %r1, %r2;", "too few operands"),
            ("add.s32 %r1, %r2, %r3, %r4;", "too many operands"),
            ("add.s32 %r1, %r2, %d1;", "`%d1` is .b64, where .s32 is needed"),
            ("add.s32 %r1, %r2, %f1;", "`%f1` is .f32"),
            ("add.f32 %f1, %f1, 1;", "integer constant"),
            ("add.s32 %r1, %r1, 1.5;", "floating-point constant"),
            ("add.s32 1, %r1, %r1;", "expected a register"),
            ("add.ftz.s32 %r1, %r1, 1;", "`.ftz`"),
            ("add.ftz.ftz.f32 %f1, %f1, %f1;", "`.ftz`"),
            ("add.sat.f64 %d1, %d1, %d1;", "do not go together"),
            ("add.cc.sat.s32 %r1, %r1, 1;", "`.sat`"),
            ("mul.s32 %r1, %r1, 1;", "`.lo` or `.hi` or `.wide`"),
            ("fma.f32 %f1, %f1, %f1, %f1;", "rounding"),
            ("cvt.s32.f32 %r1, %f1;", "`.rzi`"),
            ("setp.lt.b32 %p1, %r1, 0;", "comparison"),
            ("ld.global.u64 %r1, [%d1];", "`%r1` is .b32"),
            ("ld.global.v4.u32 {%r1, %r2}, [%d1];", "vector of 4"),
            ("ld.shared.u32 %r1, [out];", "another state space"),
            ("ld.acquire.u32 %r1, [%d1];", "scope"),
            ("st.param.u64 [out], 0;", "read-only"),
            ("bar.sync 16;", "0 to 15"),
            ("mov.u32 %r1, %envreg32;", "not declared"),
            ("setmaxnreg.inc.sync.aligned.u32 20;", "multiple of 8"),
            (".local .u32 x<1025>;", "limit of 1024"),
            (".shared .u32 x<2>; ld.u32 %r1, [x2];", "`x2` is not declared"),
            ("mma.sp.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f1};", "this shape"),
            ("mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.b1.f32 {%f1};", "this shape"),
            (
                "mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 \
                 {%r1, %r1}, {%r1, %r1}, {%r1, %r1}, {%r1, %r1}, %r1, 4;",
                "below 4",
            ),
            ("pmevent 16;", "below 16"),
            ("cvt.rn.e4m3x2.f32 %h1, %f1, %f2;", "`.satfinite`"),
            ("alloca.u32 %r1, 4, 3;", "power of two"),
            (".global .u8 v; .global .u8 v;", "declared twice"),
            ("{ .const .u8 v = 1; } ld.const.u8 %r1, [v];", "`v` is not declared"),
            ("bra nowhere;", "`nowhere` is not defined"),
            ("{ inner: ret; } bra inner;", "`inner` is not defined"),
            ("{ .reg .b32 x; } mov.b32 x, 0;", "`x` is not declared"),
            ("a: a: ret;", "defined twice"),
            (".reg .b32 %r3;", "declared twice"),
            ("@%r1 ret;", "where .pred is needed"),
            ("mov.u32 %r1, 1 / 0;", "division by zero"),
            ("mov.u32 %r1, 09;", "not a number"),
            ("mov.u32 %r1, 1 ret;", "expected `;`"),
        ],
    );
}

#[test]
fn ptx_that_we_lack_is_unsupported() {
    assert_refused(
        Unsupported,
        &[
            ("cp.async.bulk.tensor.3d.global.shared::cta.im2col_no_offs;", "`.im2col_no_offs`"),
            ("wgmma.fence.sync.aligned;", "`wgmma`"),
            ("tex.2dms.v4.f32.s32 {%f1, %f2, %f3, %f4}, [%d1, {%r1}];", "multi-sample"),
            ("cvt.rs.f16x2.f32 %r1, %f1, %f2, %r2;", "`.rs`"),
            ("alloca.u32 %r1, 4, 8192;", "alignment"),
            ("tensormap.replace.tile.elemtype.b1024.b32 [%d1], 13;", "`.elemtype`"),
            ("mov.f64 %d1, 0f3f800000;", "`0d`"),
        ],
    );
}

#[test]
fn a_fault_fails_only_the_kernels_that_use_it() {
    let cases = [
        (".entry bad() { wgmma.fence.sync.aligned; }", Unsupported),
        (".entry bad() { $#! \u{e9} \"{ \n }", Invalid),
        (".entry bad() { { ret; }", Invalid),
        (".entry bad() { ret; } ret; }", Invalid),
        (".entry bad(.param .u65 x) { ret; }", Invalid),
        (".entry bad(.param .u64 x { ret; }", Invalid),
        (".entry bad()", Invalid),
        (".entry bad() { ret; } .entry bad() { exit; }", Invalid),
        (".func f() { nonsense; } .entry bad() { call f; }", Invalid),
        (".extern .func f(); .entry bad() { call f; }", Invalid),
        (
            ".extern .func cudaLaunchDeviceV2(); .entry bad() { call cudaLaunchDeviceV2; }",
            Unsupported,
        ),
        (
            ".global .texref t = {width = 4}; .entry bad() { .reg .b64 d; mov.u64 d, t; }",
            Unsupported,
        ),
        (".global .u8 v[1] = {1, 2}; .entry bad() { st.u8 [v], 0; }", Invalid),
        (".extern .global .u8 v[]; .global .u64 p = v; .entry bad() { st.u8 [p], 0; }", Invalid),
    ];
    for (faulty, kind) in cases {
        let module = module(&format!(
            ".entry before() {{ ret; }}\n{faulty}\n.global .u8 g;\n.entry after() {{ st.u8 [g], 1; }}"
        ));
        assert_eq!(module.kernel_names().collect::<Vec<_>>(), ["before", "bad", "after"]);
        let error = module.kernel("bad").expect_err(faulty);
        assert_eq!(error.kind, kind, "{error}");
        assert!(error.to_string().contains("kernel bad at line 5:"), "{error}");
        module.kernel("before").expect(faulty);
        let after = module.kernel("after").expect(faulty);
        let g = module.variables().iter().position(|variable| variable.name == "g");
        assert_eq!(after.globals, [Global::Variable(g.expect(faulty))]);
    }
}

#[test]
fn a_module_needs_a_sound_top_level() {
    let refusal = |text: &str| Module::parse(vec![text.into()]).unwrap_err().kind;
    assert_eq!(refusal(""), Invalid);
    assert_eq!(refusal(".version 8.0 .entry k() {}"), Invalid);
    assert_eq!(refusal(&format!("{PREAMBLE}int main() {{}}")), Invalid);
    assert_eq!(refusal(".version 8.0 .target sm_80 .address_size 32"), Invalid);
    assert_eq!(refusal(".version 1.4 .target sm_13, map_f64_to_f32"), Invalid);
    assert_eq!(module(".func f() {}").kernel("f").unwrap_err().kind, NotFound);
}

#[test]
fn damaged_text_gives_an_error_or_a_verified_program() {
    let sample = include_str!("sample.ptx");
    let (mut accepted, mut refused) = (0, 0);
    let mut load = |text: String| match Module::parse(vec![text]).and_then(|m| m.kernel("sample")) {
        Ok(_) => accepted += 1,
        Err(error) => {
            assert_eq!(error.to_string().lines().count(), 1);
            refused += 1;
        }
    };
    for at in 0..sample.len() {
        load(sample[..at].into());
        for other in ["", "{", "}", "(", ")", "\"", "/*", ";", ".", "9", "[", "\u{20ac}"] {
            load(format!("{}{other}{}", &sample[..at], &sample[at + 1..]));
        }
    }
    assert!(accepted > 0 && refused > accepted);
}
