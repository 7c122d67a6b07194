//! A missing fence, or too narrow a scope, leaves a reader with stale data.

use std::sync::LazyLock;

use anywarp_gpusim_emulator::Generation;

use crate::support::*;

// As in `kernels/caches.c`.
const DATA: usize = 0;
const SEEN: usize = 192;

#[repr(align(128))]
struct Cells([u32; 256]);

impl Cells {
    fn new() -> Cells {
        Cells(std::array::from_fn(|index| (index == DATA).into()))
    }
}

static PROGRAMS: LazyLock<[Program; 7]> =
    LazyLock::new(|| GPUS.map(|target| Program::new("caches.c", target, &[])));

/// Whether the kernel's reader sees the store, when it and the writer make up `groups` workgroups.
fn sees_the_store(program: &Program, target: Target, kernel: &str, groups: u32) -> bool {
    let mut cells = Cells::new();
    let items = 2 * target.lanes as u32 / groups;
    program.run(kernel, groups, items as u16, &[buffer(&mut cells.0)]);
    match cells.0[SEEN..][..2] {
        [1, 1] => false,
        [1, 2] => true,
        ref other => panic!("{target:?}: {kernel} saw {other:?}"),
    }
}

#[test]
fn another_workgroups_store_needs_the_devices_scope() {
    let stale = "plain flat beside_own_store wave_load workgroup_load wave_fence workgroup_fence \
        scalar_after_fence";
    let fresh = "device_load system_load volatile_load atomic device_fence system_fence \
        scalar_invalidated";
    for (program, target) in PROGRAMS.iter().zip(GPUS) {
        for (kernels, sees) in [(stale, false), (fresh, true)] {
            for kernel in kernels.split(' ') {
                // gfx11 has one bit for both scopes.
                let sees = sees || (kernel == "workgroup_load" && target.arch == GFX1100.arch);
                assert_eq!(
                    sees_the_store(program, target, kernel, 2),
                    sees,
                    "{target:?}: {kernel}"
                );
            }
        }
    }
}

#[test]
fn another_waves_store_needs_the_workgroups_scope_on_rdna() {
    for (program, target) in PROGRAMS.iter().zip(GPUS) {
        let has_one_unit = target.arch.generation() == Generation::Gfx9;
        for (kernel, sees) in [
            ("plain", has_one_unit),
            ("wave_load", has_one_unit),
            ("wave_fence", has_one_unit),
            ("workgroup_load", true),
            ("workgroup_fence", true),
            ("scalar_after_fence", false),
        ] {
            assert_eq!(sees_the_store(program, target, kernel, 1), sees, "{target:?}: {kernel}");
        }
    }
    let on_one_unit = Program::new("caches.c", GFX1030, &["-mcumode"]);
    assert!(sees_the_store(&on_one_unit, GFX1030, "plain", 1));
}

#[test]
fn a_wave_sees_its_own_stores() {
    for program in PROGRAMS.iter() {
        let mut cells = Cells::new();
        program.run("own_stores", 1, 1, &[buffer(&mut cells.0)]);
        assert_eq!([cells.0[DATA], cells.0[31], cells.0[32]], [22, 0x0303_0000, 0x0303]);
    }
}

#[test]
fn lines_outlast_a_dispatch_until_a_packets_acquire_fence() {
    for target in [GFX906, GFX1030] {
        let (mut program, mut cells) = (Program::new("caches.c", target, &[]), Cells::new());
        // Enough workgroups to reach every compute unit.
        program.run("copy", 16, 1, &[buffer(&mut cells.0)]);
        cells.0[DATA] = 2;
        for (acquires, seen) in [(false, 1), (true, 2)] {
            program.acquires = acquires;
            program.run("copy", 1, 1, &[buffer(&mut cells.0)]);
            assert_eq!(cells.0[SEEN..][..2], [seen; 2], "{target:?}");
        }
    }
}
