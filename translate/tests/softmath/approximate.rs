//! The `.approx` functions against the bounds of the PTX ISA. `--nocapture` shows the worst errors.

use crate::results;
use anywarp_translate::ir::{Approximation, FloatMode, FloatOp, FloatType, Op};
use std::f64::consts::PI;

/// Every 1021st f32, and the neighbours of each power of two, of zero and of infinity.
fn sweep() -> Vec<u64> {
    let edges =
        (0..512u32).flat_map(|top| [-1, 0, 1].map(|step| (top << 23).wrapping_add_signed(step)));
    let mut all: Vec<u64> = (0..=u32::MAX).step_by(1021).chain(edges).map(u64::from).collect();
    all.resize(all.len().next_multiple_of(32), 0);
    all
}

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn ulp(exact: f64) -> f64 {
    let magnitude = (exact as f32).abs();
    f64::from(magnitude.next_up() - magnitude)
}

/// `bound` gives the error allowed for an operand and its exact result.
fn check(function: Approximation, exact: fn(f64) -> f64, bound: fn(f64, f64) -> f64) {
    let operands = [sweep()];
    for ftz in [false, true] {
        let flush = |x: f32| if ftz && x.is_subnormal() { 0_f32.copysign(x) } else { x };
        let mode = FloatMode { ftz, ..FloatMode::plain(FloatType::F32) };
        let op = Op::Float(FloatOp::Approx(function), mode);
        for (level, results) in results(op, &operands, |bits| single(bits).is_nan()) {
            let mut worst = 0_f64;
            for (&operand, &result) in operands[0].iter().zip(&results) {
                let (x, result) = (f64::from(flush(single(operand))), single(result));
                let exact = exact(x);
                let rounded = flush(exact as f32);
                let share = if rounded.is_nan() {
                    if result.is_nan() { 0.0 } else { f64::INFINITY }
                } else if exact == 0.0 || rounded.is_infinite() || rounded == 0.0 && ftz {
                    if result.to_bits() == rounded.to_bits() { 0.0 } else { f64::INFINITY }
                } else {
                    (f64::from(result) - exact).abs() / bound(x, exact)
                };
                assert!(share <= 1.0, "{op:?} of {x:e} at {level:?}: {result:e}, not {exact:e}");
                worst = worst.max(share);
            }
            println!("{function:?} ftz={ftz} {level:?}: {worst:.4} of the bound");
        }
    }
}

fn relative(exact: f64, log2: f64) -> f64 {
    exact.abs() * log2.exp2()
}

fn sine_bound(x: f64, _: f64) -> f64 {
    match x.abs() / PI {
        ..=2.0 => (-20.5_f64).exp2(),
        ..=100.0 => (-14.7_f64).exp2(),
        // Out here any number will do.
        _ => f64::INFINITY,
    }
}

pub fn rcp() {
    check(Approximation::Rcp, f64::recip, |_, exact| ulp(exact));
}

pub fn sqrt() {
    check(Approximation::Sqrt, f64::sqrt, |_, exact| relative(exact, -23.0));
}

pub fn rsqrt() {
    check(Approximation::Rsqrt, |x| x.sqrt().recip(), |_, exact| relative(exact, -22.9));
}

pub fn sin() {
    check(Approximation::Sin, f64::sin, sine_bound);
}

pub fn cos() {
    check(Approximation::Cos, f64::cos, sine_bound);
}

pub fn lg2() {
    let bound = |x, exact| relative(if 0.5 < x && x < 2.0 { 1.0 } else { exact }, -22.0);
    check(Approximation::Lg2, f64::log2, bound);
}

pub fn ex2() {
    check(Approximation::Ex2, f64::exp2, |_, exact| 2.0 * ulp(exact));
}

pub fn tanh() {
    check(Approximation::Tanh, f64::tanh, |_, exact| relative(exact, -11.0));
}
