//! Each kind of fault stops a dispatch, and says where.

use anywarp_gpusim_emulator::FaultKind::{Access, Dispatch, Register, Trap, Unsupported};

use crate::support::Argument::Value;
use crate::support::*;

#[test]
fn faults_name_the_cause_and_the_instruction() {
    for target in GPUS {
        let program = Program::new("faults.c", target, &[]);
        let mut cases = vec![
            ("global_store", 8, Access, "outside mapped memory, in `global_store"),
            ("global_load", 8, Access, "outside mapped memory, in `global_load"),
            ("scalar_load", 8, Access, "outside mapped memory, in `s_load"),
            ("lds", 8, Access, "outside the 32 bytes of LDS, in `ds_"),
            ("scratch", 12, Access, "bytes of scratch, in `"),
            ("misaligned_atomic", 8, Access, "misaligned atomic"),
            ("jump", 8, Access, "a jump to 0x20"),
            ("trap", 8, Trap, "in `s_trap 2` at 0x"),
            ("opcode", 8, Unsupported, "unknown opcode `v_cubeid_f32`"),
            ("modifier", 8, Unsupported, "unknown modifier `clamp`, in `v_sad_u8"),
            ("garbage", 8, Unsupported, "in `.long 0xffffffff`"),
            ("vector_register", 8, Register, "v99 is beyond"),
        ];
        if target.lanes == 64 {
            cases.push(("scalar_register", 8, Register, "s99 is beyond"));
        }
        for (kernel, index, kind, message) in cases {
            program.run(kernel, 1, 1, &[buffer(&mut [0u32; 8]), Value(7)]);
            let fault = program
                .launch(kernel, [1; 3], [1; 3], &[buffer(&mut [0u32; 8]), Value(index)])
                .expect_err(kernel);
            assert_eq!(fault.kind, kind, "{target:?}: {fault}");
            assert!(fault.to_string().contains(message), "{target:?}: {fault}");
        }
        let oversized = program.launch("trap", [2048, 1, 1], [1025, 1, 1], &[]).unwrap_err();
        assert_eq!(oversized.kind, Dispatch);
    }
}

#[test]
fn changed_code_is_decoded_again() {
    let mut program = Program::new("faults.c", GFX1100, &[]);
    let mut out = [0u32];
    program.run("global_store", 1, 1, &[buffer(&mut out), Value(0)]);
    assert_eq!(out, [0x1234_5678]);
    let entry = program.symbol("global_store");
    *program.image[entry..].iter_mut().find(|word| **word == 0x1234_5678).unwrap() = 0xabcd;
    program.run("global_store", 1, 1, &[buffer(&mut out), Value(0)]);
    assert_eq!(out, [0xabcd]);
}
