//! Workgroups, memory and scheduling, against values computed here.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::support::Argument::Value;
use crate::support::*;

static PROGRAMS: LazyLock<Vec<Program>> = LazyLock::new(|| {
    // With these, float atomics are instructions and not loops.
    let flags = ["-fatomic-ignore-denormal-mode", "-fno-atomic-fine-grained-memory"];
    let optimised = TARGETS.map(|target| Program::new("groups.c", target, &flags));
    // Unoptimised code keeps everything in scratch, and scalars in the lanes of vector registers.
    let plain = [GFX906, GFX942, GFX1010, GFX1100, GFX1201]
        .map(|target| Program::new("groups.c", target, &["-O0"]));
    let preloading =
        Program::new("groups.c", GFX942, &["-mllvm", "-amdgpu-kernarg-preload-count=8"]);
    optimised.into_iter().chain(plain).chain([preloading]).collect()
});

#[test]
fn every_work_item_runs_once_with_its_ids() {
    for program in PROGRAMS.iter() {
        let mut out = vec![0u32; 12 * 9 * 14];
        program.launch("ids", [12, 9, 14], [5, 4, 6], &[buffer(&mut out)]).unwrap();
        let expected = (0..12 * 9 * 14).map(|n| (n % 12) | (n / 12 % 9) << 8 | (n / 108) << 16);
        assert_eq!(out, expected.collect::<Vec<u32>>());
    }
}

#[test]
fn a_tiled_product_is_exact() {
    const N: usize = 48;
    let matrix = |seed| (0..N * N).map(move |n| (random(seed + n as u64) % 64) as f32 - 32.0);
    let (mut a, mut b): (Vec<_>, Vec<_>) = (matrix(0).collect(), matrix(1 << 20).collect());
    let expected: Vec<f32> =
        (0..N * N).map(|n| (0..N).map(|k| a[n / N * N + k] * b[k * N + n % N]).sum()).collect();
    for program in PROGRAMS.iter() {
        let mut c = vec![0f32; N * N];
        let arguments = [buffer(&mut c), buffer(&mut a), buffer(&mut b), Value(N as u64)];
        program.run("multiply", 9, 256, &arguments);
        assert_eq!(c, expected);
    }
}

#[test]
fn every_size_reaches_every_kind_of_memory() {
    let input: Vec<u64> = (0..6 * 96).map(random).collect();
    let expected: Vec<_> = (0..6 * 96).map(|n| input[((n / 6) ^ 1) * 6 + n % 6]).collect();
    for program in PROGRAMS.iter() {
        let mut out = vec![0u64; input.len()];
        program.run("pieces", 1, 96, &[buffer(&mut out), buffer(&mut input.clone())]);
        assert_eq!(out, expected);
    }
}

fn check_atomics(cells: [u64; 14], items: u64) {
    let sum: u64 = (0..items).sum();
    let expected = [
        sum,
        0u64.wrapping_sub(sum * 0x1_0000_0001),
        items - 101,
        101u64.wrapping_sub(items),
        (1 << 61) - 1,
        (0..items).fold(0, |all, n| all ^ (n * n)),
        (1.5 * items as f32).to_bits().into(),
        (sum as f64).to_bits(),
        ((items - 1) as f32).to_bits().into(),
        items % 7,
        (7 - items % 7) % 7,
    ];
    assert_eq!(cells[..11], expected);
    assert_eq!([cells[11] + cells[12], cells[13]], [sum, 3 * items]);
}

#[test]
fn atomics_lose_nothing() {
    for program in PROGRAMS.iter() {
        let mut cells = [0; 14];
        program.run("global_atomics", 20, 100, &[buffer(&mut cells)]);
        check_atomics(cells, 2000);
        program.run("lds_atomics", 1, 200, &[buffer(&mut cells)]);
        check_atomics(cells, 200);
    }
}

#[test]
fn a_wave_may_wait_for_a_later_wave() {
    for program in PROGRAMS.iter() {
        let mut order = [9u32; 4];
        program.run("waves_in_reverse", 1, 256, &[buffer(&mut order)]);
        assert_eq!(order, [3, 2, 1, 0]);
    }
}

#[test]
fn a_workgroup_may_wait_for_all_the_others() {
    for program in PROGRAMS.iter() {
        let mut seen = [0u32; 40];
        program.run("grid_barrier", 40, 1, &[buffer(&mut seen), buffer(&mut [0u32]), Value(40)]);
        assert_eq!(seen, [40; 40]);
    }
}

#[test]
fn a_wave_may_wait_for_the_host() {
    for program in PROGRAMS.iter() {
        let mailbox = [AtomicU32::new(0)];
        std::thread::scope(|scope| {
            let kernel = scope.spawn(|| program.run("ask_host", 1, 1, &[shared(&mailbox)]));
            while !kernel.is_finished()
                && mailbox[0].compare_exchange(1, 2, SeqCst, SeqCst).is_err()
            {
                std::thread::yield_now();
            }
        });
        assert_eq!(mailbox[0].load(SeqCst), 3);
    }
}

#[test]
fn what_was_never_written_is_poison() {
    for program in &PROGRAMS[..TARGETS.len()] {
        let mut out = [0u32; 3];
        program.run("unwritten", 1, 1, &[buffer(&mut out)]);
        assert_eq!(out, [0x7ff7_dead; 3]);
    }
}

#[test]
fn instructions_are_counted_for_each_wave() {
    for (program, target) in PROGRAMS.iter().zip(TARGETS) {
        let counts = program.run("count_down", 1000, 128, &[]);
        assert_eq!(counts.waves, 128_000 / target.lanes as u64);
        // A move, eleven times round the loop, and the end.
        assert_eq!(counts.wave_instructions, 24 * counts.waves);
    }
}

#[test]
fn the_mode_register_sets_rounding_and_flushing() {
    for program in &PROGRAMS[..TARGETS.len()] {
        let mut out = [9f32; 6];
        program.run("modes", 1, 1, &[buffer(&mut out), buffer(&mut [1f32, 1e-10, 1e-40])]);
        assert_eq!(out, [1f32.next_up(), 1f32.next_down(), (-1f32).next_up(), 1.0, 1e-40, 0.0]);
    }
}

#[test]
fn beyond_a_buffer_loads_give_zero_and_stores_are_dropped() {
    for program in PROGRAMS.iter() {
        let mut out = [9u32; 12];
        program.run("buffers", 1, 32, &[buffer(&mut out), buffer(&mut [1u32, 2, 3, 4, 5, 6, 7])]);
        assert_eq!(out, [4, 3, 6, 5, 0, 0, 0, 0, 0, 0, 9, 9]);
    }
}
