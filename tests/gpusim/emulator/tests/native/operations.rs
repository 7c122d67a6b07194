//! Compares each operation of `kernels/operations.h` with the same source compiled for the host.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use crate::support::*;

const CASES: usize = 16384;
/// A wave for each case is slow, so the scalar unit gets only the first few.
const SCALAR_CASES: usize = 256;

struct Operation {
    name: String,
    result: String,
    inputs: Vec<u64>,
    expected: Vec<u64>,
}

/// The bits in one element of a type such as `f16x2`, and those in its fraction if it is a float.
fn shape(ty: &str) -> (u32, Option<u32>) {
    let bits = ty[1..].split('x').next().unwrap().parse().unwrap();
    let fraction = [(16, 10), (32, 23), (64, 52)].into_iter().find(|(width, _)| *width == bits);
    (bits, fraction.filter(|_| ty.starts_with('f')).map(|(_, fraction)| fraction))
}

/// A value that is often at an edge of its type.
fn element(ty: &str, seed: u64) -> u64 {
    let (bits, fraction) = shape(ty);
    let (choice, noise) = (random(seed), random(!seed));
    let pick = |options: &[u64], digit: u32| {
        options[(choice >> (8 * digit)) as usize % 251 % options.len()]
    };
    let (all, sign) = (u64::MAX >> (64 - bits), 1 << (bits - 1));
    let Some(fraction) = fraction else {
        let short = noise >> (choice >> 58);
        return pick(&[0, 1, all, sign, sign - 1, noise, noise, noise, short, short, !short], 0)
            & all;
    };
    let (top, ones) = ((sign - 1) >> fraction, (1 << fraction) - 1);
    let (any, near_one) = (choice >> 40, top / 2 + (choice >> 40) % 24 - 8);
    let exponent = pick(&[0, 1, top - 1, top, top / 2, any, any, any, near_one, near_one], 0) & top;
    let mantissa = pick(&[0, 1, ones, noise << (fraction - 3), noise, noise, noise], 1) & ones;
    (noise & sign) | exponent << fraction | mantissa
}

fn input(ty: &str, seed: u64) -> u64 {
    let (bits, _) = shape(ty);
    (0..64 / bits).map(|n| element(ty, 8 * seed + u64::from(n)) << (n * bits)).sum()
}

/// Makes all NaNs alike.
fn canonical(ty: &str, value: u64) -> u64 {
    let (bits, Some(fraction)) = shape(ty) else { return value };
    let all = u64::MAX >> (64 - bits);
    let is_nan = |shift: &u32| (value >> shift) & (all >> 1) > all >> 1 >> fraction << fraction;
    (0..64).step_by(bits as usize).filter(is_nan).fold(value, |value, shift| value | all << shift)
}

static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["-shared", "-fPIC", "-mfma", "-mf16c", "-lm"];
    // SAFETY: the library has no initialisers, and these are the types of its symbols.
    unsafe {
        let host = libloading::Library::new(clang("operations.c", &flags, folder.path())).unwrap();
        let apply = host.get::<extern "C" fn(u32, u64, u64, u64) -> u64>(b"on_host").unwrap();
        let list = CStr::from_ptr(*host.get::<*const c_char>(b"operations").unwrap());
        let describe = |(number, line): (u32, &str)| {
            let words: Vec<_> = line.split(' ').collect();
            let inputs: Vec<_> = (0..3 * CASES as u64).map(|seed| input(words[2], seed)).collect();
            let expected = inputs.chunks(3).map(|x| apply(number, x[0], x[1], x[2])).collect();
            Operation { name: words[0].into(), result: words[1].into(), inputs, expected }
        };
        (0..).zip(list.to_str().unwrap().lines()).map(describe).collect()
    }
});

fn agree_with_the_host(target: Target, flags: &[&str]) {
    let program = Program::new("operations.c", target, flags);
    let mut failures = Vec::new();
    assert!(OPERATIONS.len() > 250);
    for (number, operation) in (0..).zip(OPERATIONS.iter()) {
        let Operation { name, result, inputs, expected } = operation;
        for (kernel, cases, items) in [("per_lane", CASES, 128), ("per_wave", SCALAR_CASES, 1)] {
            let (mut outputs, mut inputs) = (vec![0u64; cases], inputs.clone());
            let arguments = [buffer(&mut outputs), buffer(&mut inputs), Argument::Value(number)];
            if let Err(fault) =
                program.launch(kernel, [cases as u32, 1, 1], [items, 1, 1], &arguments)
            {
                failures.push(format!("{name} {kernel}: {fault}"));
                continue;
            }
            let differs =
                |&n: &usize| canonical(result, outputs[n]) != canonical(result, expected[n]);
            if let Some(n) = (0..cases).find(differs) {
                let (inputs, got, wanted) = (&inputs[3 * n..][..3], outputs[n], expected[n]);
                failures.push(format!("{name} {kernel}: {inputs:x?} gave {got:x}, not {wanted:x}"));
            }
        }
    }
    assert!(failures.is_empty(), "{target:?}:\n{}", failures.join("\n"));
}

#[test]
fn gfx1100() {
    agree_with_the_host(GFX1100, &[]);
}

#[test]
fn gfx1100_wave64_with_whole_registers_for_halves() {
    let flags = ["-Xclang", "-target-feature", "-Xclang", "-real-true16"];
    agree_with_the_host(GFX1100_WAVE64, &flags);
}

#[test]
fn gfx1201() {
    agree_with_the_host(GFX1201, &[]);
}

#[test]
fn gfx942() {
    agree_with_the_host(GFX942, &[]);
}

#[test]
fn gfx906() {
    agree_with_the_host(GFX906, &[]);
}

#[test]
fn gfx90a() {
    agree_with_the_host(GFX90A, &[]);
}

#[test]
fn gfx1010() {
    agree_with_the_host(GFX1010, &[]);
}

#[test]
fn gfx1030() {
    agree_with_the_host(GFX1030, &[]);
}
