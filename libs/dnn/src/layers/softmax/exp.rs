//! The exponential of a vector.

use pulp::Simd;

/// As in `kernels/dnn/math.h`. A NaN stays.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    /// Adding this leaves the nearest integer, plus twice the exponent's bias, in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32 + 254.0;
    const LOG_2: [f32; 2] = [0.693_145_75, 1.428_606_8e-6];
    let [least, most] = [simd.splat_f32s(-110.0), simd.splat_f32s(110.0)];
    let x = simd.select_f32s(simd.less_than_f32s(x, least), least, x);
    let x = simd.select_f32s(simd.greater_than_f32s(x, most), most, x);
    let rounder = simd.splat_f32s(ROUNDER);
    let rounded = simd.mul_add_e_f32s(x, simd.splat_f32s(std::f32::consts::LOG2_E), rounder);
    let doublings = simd.sub_f32s(rounded, rounder);
    let rest = simd.mul_add_e_f32s(doublings, simd.splat_f32s(-LOG_2[0]), x);
    let rest = simd.mul_add_e_f32s(doublings, simd.splat_f32s(-LOG_2[1]), rest);
    let mut sum = simd.splat_f32s(1.0 / 5040.0);
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        sum = simd.mul_add_e_f32s(sum, rest, simd.splat_f32s(1.0 / factorial));
    }
    // In two steps, since the power of two itself may not be a normal number.
    let both = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(rounded), simd.splat_u32s(22));
    let first = simd.and_u32s(both, simd.splat_u32s(0xFF << 23));
    let second = simd.sub_u32s(simd.add_u32s(both, both), first);
    simd.mul_f32s(
        simd.mul_f32s(sum, simd.transmute_f32s_u32s(first)),
        simd.transmute_f32s_u32s(second),
    )
}
