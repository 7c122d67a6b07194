//! The interpreter reports what PTX leaves undefined, so that no run-test relies on it unnoticed.

use anywarp_augment::BUILT_IN;
use anywarp_interpreter::{Fault, Interpreter, Launch};
use anywarp_ptx::Module;
use anywarp_ptx::ir::Space;

/// Runs `code` in two warps. `buffer` points at 16 bytes, and `low` is true in half of each warp.
fn fault(code: &str) -> Fault {
    let text = format!(
        ".version 8.0\n.target sm_86\n.address_size 64
        .const .u32 constant;
        .extern .func (.param .b64 block) malloc(.param .b64 bytes);
        .extern .func free(.param .b64 block);
        .func endless() {{ call endless; ret; }}
        .entry faulty(.param .u64 p_buffer) {{
            .reg .u32 v, w; .reg .u64 buffer, at; .reg .pred low;
            .shared .u32 tile[4]; .local .u32 slot[4];
            ld.param.u64 buffer, [p_buffer]; mov.u32 v, %laneid; setp.lt.u32 low, v, 16;
            {code}
            ret;
        }}"
    );
    let module = Module::parse_with(vec![text], BUILT_IN).unwrap();
    let mut interpreter = Interpreter::new(&module);
    let params = interpreter.allocate(vec![0; 16]).to_le_bytes().to_vec();
    let (grid, block) = ([1, 1, 1], [64, 1, 1]);
    let launch = Launch { grid, block, dynamic_shared_bytes: 0, params, step_limit: 1_000_000 };
    interpreter.launch(&module.kernel("faulty").unwrap(), &launch).expect_err(code).fault
}

#[test]
fn every_space_is_bounded() {
    for (code, expected) in [
        ("ld.global.u32 v, [buffer+16];", Space::Global),
        ("st.u8 [buffer+-1], v;", Space::Global),
        ("mov.u64 at, 0; atom.add.u32 v, [at], 1;", Space::Global),
        ("st.shared.u32 [tile+16], v;", Space::Shared),
        ("cvta.local.u64 at, slot; ld.u32 v, [at+16];", Space::Local),
        ("mov.u64 at, constant; ld.const.u32 v, [at+4096];", Space::Const),
        ("mov.u64 at, p_buffer; ld.param.u32 v, [at+8];", Space::Param),
    ] {
        assert!(
            matches!(fault(code), Fault::OutOfBounds { space, .. } if space == expected),
            "{code}"
        );
    }
}

#[test]
fn an_access_is_aligned_to_its_whole_size() {
    assert!(matches!(fault("st.global.u32 [buffer+2], v;"), Fault::Misaligned { bytes: 4, .. }));
    let vector = fault("ld.global.v2.u32 {v, w}, [buffer+4];");
    assert!(matches!(vector, Fault::Misaligned { bytes: 8, .. }));
}

#[test]
fn constants_are_read_only() {
    assert_eq!(
        fault("cvta.const.u64 at, constant; st.u32 [at], v;"),
        Fault::ReadOnly(Space::Const)
    );
}

#[test]
fn waits_that_cannot_end_are_deadlocks() {
    assert_eq!(fault("bar.sync 0, 96;"), Fault::Deadlock);
    assert_eq!(fault("@low barrier.sync 0; @!low barrier.sync 1;"), Fault::Deadlock);
    assert_eq!(fault("@low bar.warp.sync -1; barrier.sync 0;"), Fault::Deadlock);
}

#[test]
fn bad_synchronisation_operands_are_undefined() {
    for code in ["bar.warp.sync 1;", "mov.u32 v, 16; bar.sync v;", "mov.u32 v, 33; bar.sync 0, v;"]
    {
        assert!(matches!(fault(code), Fault::Undefined(_)), "{code}");
    }
}

#[test]
fn endless_programs_are_stopped() {
    assert_eq!(fault("AGAIN: bra AGAIN;"), Fault::StepLimit);
    assert_eq!(fault("call endless;"), Fault::StackOverflow);
}

#[test]
fn freeing_what_is_not_allocated_traps() {
    for code in
        ["call free, (buffer);", "call (at), malloc, (8); call free, (at); call free, (at);"]
    {
        assert_eq!(fault(code), Fault::Trap, "{code}");
    }
}

#[test]
fn a_breakpoint_without_a_debugger_traps() {
    assert_eq!(fault("brkpt;"), Fault::Trap);
}
