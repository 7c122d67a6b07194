//! Correctly rounded operations against the host's own, run with its rounding mode switched.

use crate::{results, row_of};
use anywarp_contract::CpuLevel;
use anywarp_translate::ir::{
    Clamp, ConvertOp, FloatMode, FloatOp, FloatType, IntType, Op, Rounding,
};

/// In the order of their numbers in MXCSR.
const ROUNDINGS: [Rounding; 4] =
    [Rounding::NearestEven, Rounding::Down, Rounding::Up, Rounding::Zero];

const ROWS: usize = 1 << 18;

type Reference = fn(Rounding, &[u64]) -> u64;

/// Runs instructions that take operands from xmm0-2 or rax, and leave the result in xmm0.
macro_rules! host {
    ($($instruction:literal),+) => {
        |rounding, operands| {
            let number = ROUNDINGS.iter().position(|&other| other == rounding).unwrap() as u32;
            let modes = [0x1f80 | number << 13, 0x1f80];
            let operand = |index| operands.get(index).copied().unwrap_or(0);
            let result: u64;
            // SAFETY: the block restores the default mode, and `check` has seen the CPU's level.
            unsafe {
                std::arch::asm!(
                    "ldmxcsr [{modes}]", $($instruction,)+ "ldmxcsr [{modes} + 4]",
                    modes = in(reg) modes.as_ptr(),
                    inout("xmm0") operand(0) => result,
                    in("xmm1") operand(1),
                    in("xmm2") operand(2),
                    in("rax") operand(0),
                );
            }
            result
        }
    };
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((u128::from(self.0 ^ self.0 >> 29) * u128::from(limit)) >> 64) as u64
    }

    /// Often has long runs of zeros or ones, which make ties and carries.
    fn digits(&mut self, count: u32) -> u64 {
        let all = u64::MAX >> (64 - count);
        let [first, second] = [(); 2].map(|()| all >> self.below(count.into()));
        match self.below(6) {
            0 => 0,
            1 => first ^ second,
            2 => all ^ first ^ second,
            3 => self.below(all) & !first,
            4 => self.below(all) & first,
            _ => self.below(all),
        }
    }

    /// Often near 1, or near an end of some format's range.
    fn float(&mut self, ty: FloatType) -> u64 {
        let (bits, fraction_bits) = (ty.width().bits(), fraction_bits(ty));
        let bias = (1 << (bits - 2 - fraction_bits)) - 1;
        let centres = [0, 0, 0, 24, 52, -20, -bias, bias, -bias / 2, bias / 2, -135, 127];
        let centre = centres[self.below(centres.len() as u64) as usize];
        let spread = [1, 12, 60][self.below(3) as usize];
        let exponent = bias + centre + self.below(2 * spread + 1) as i64 - spread as i64;
        self.below(2) << (bits - 1)
            | (exponent.clamp(0, 2 * bias + 1) as u64) << fraction_bits
            | self.digits(fraction_bits)
    }
}

fn fraction_bits(ty: FloatType) -> u32 {
    match ty {
        FloatType::BF16 => 7,
        FloatType::F16 => 10,
        FloatType::F32 => 23,
        FloatType::F64 => 52,
    }
}

fn columns(ty: FloatType, count: usize) -> Vec<Vec<u64>> {
    let mut random = Random(1);
    (0..count).map(|_| (0..ROWS).map(|_| random.float(ty)).collect()).collect()
}

fn check(op: impl Fn(Rounding) -> Op, to: FloatType, operands: &[Vec<u64>], host: Reference) {
    if CpuLevel::of_host() < CpuLevel::Avx2 {
        anywarp_harness::cases::skip("the references need the instructions that come with AVX2");
    }
    let magnitude = to.width().mask() >> 1;
    let is_nan = |bits| bits & magnitude > magnitude >> fraction_bits(to) << fraction_bits(to);
    for rounding in ROUNDINGS {
        let op = op(rounding);
        for (level, results) in results(op, operands, is_nan) {
            for (row, result) in results.into_iter().enumerate() {
                let row = row_of(operands, row);
                let expected = host(rounding, &row) & to.width().mask();
                assert!(
                    result == expected || is_nan(result) && is_nan(expected),
                    "{op:?} of {row:x?} at {level:?}: {result:x}, not {expected:x}"
                );
            }
        }
    }
}

fn arithmetic(op: FloatOp, on_singles: Reference, on_doubles: Reference) {
    for (ty, host) in [(FloatType::F32, on_singles), (FloatType::F64, on_doubles)] {
        let mode = FloatMode::plain(ty);
        let mut operands = columns(ty, op.signature(mode).src.len());
        if op == FloatOp::Fma {
            // In every fourth row the addend all but cancels the product.
            for row in (0..ROWS).step_by(4) {
                let product = host(Rounding::Zero, &[operands[0][row], operands[1][row], 0]);
                let sign = 1 << (ty.width().bits() - 1);
                operands[2][row] = product ^ sign ^ (operands[2][row] & 3);
            }
        }
        check(|rounding| Op::Float(op, FloatMode { rounding, ..mode }), ty, &operands, host);
    }
}

pub fn add() {
    arithmetic(FloatOp::Add, host!("addss xmm0, xmm1"), host!("addsd xmm0, xmm1"));
}

pub fn mul() {
    arithmetic(FloatOp::Mul, host!("mulss xmm0, xmm1"), host!("mulsd xmm0, xmm1"));
}

pub fn fma() {
    let on_singles: Reference = host!("vfmadd213ss xmm0, xmm1, xmm2");
    arithmetic(FloatOp::Fma, on_singles, host!("vfmadd213sd xmm0, xmm1, xmm2"));
}

pub fn div() {
    arithmetic(FloatOp::Div, host!("divss xmm0, xmm1"), host!("divsd xmm0, xmm1"));
}

pub fn sqrt() {
    arithmetic(FloatOp::Sqrt, host!("sqrtss xmm0, xmm0"), host!("sqrtsd xmm0, xmm0"));
}

pub fn float_to_float() {
    use FloatType::{F16, F32, F64};
    let cases: [(_, _, Reference); 3] = [
        (F64, F32, host!("cvtsd2ss xmm0, xmm0")),
        (F32, F16, host!("vcvtps2ph xmm0, xmm0, 4")),
        (F16, F32, host!("vcvtph2ps xmm0, xmm0")),
    ];
    for (from, to, host) in cases {
        let (ftz, clamp, finite) = (false, Clamp::None, false);
        let op = |rounding| ConvertOp::FloatToFloat { from, to, rounding, ftz, clamp, finite };
        check(|rounding| Op::Convert(op(rounding)), to, &columns(from, 1), host);
    }
}

pub fn round_to_integral() {
    let cases: [(_, Reference); 2] = [
        (FloatType::F32, host!("roundss xmm0, xmm0, 4")),
        (FloatType::F64, host!("roundsd xmm0, xmm0, 4")),
    ];
    for (ty, host) in cases {
        let op =
            |rounding| ConvertOp::RoundToIntegral { ty, rounding, ftz: false, clamp: Clamp::None };
        check(|rounding| Op::Convert(op(rounding)), ty, &columns(ty, 1), host);
    }
}

pub fn integer_to_float() {
    let cases: [(_, _, Reference); 3] = [
        (IntType::S32, FloatType::F32, host!("cvtsi2ss xmm0, eax")),
        (IntType::S64, FloatType::F32, host!("cvtsi2ss xmm0, rax")),
        (IntType::S64, FloatType::F64, host!("cvtsi2sd xmm0, rax")),
    ];
    let mut random = Random(2);
    for (from, to, host) in cases {
        let operands = [(0..ROWS).map(|_| random.digits(from.width.bits())).collect()];
        let op = |rounding| ConvertOp::IntToFloat { from, to, rounding, clamp: Clamp::None };
        check(|rounding| Op::Convert(op(rounding)), to, &operands, host);
    }
}
