//! Float arithmetic. f16 is computed in f32, which rounds twice without harm except in an fma.

use std::f64::consts::TAU;
use std::ops::{Add, Mul, Neg, Sub};

use super::table::{Half, Lane, Table};

/// The first 1,201 bits of the fraction of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

pub trait Float:
    Lane
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + Into<f64>
    + 'static
{
    const FRACTION_BITS: u32;
    const BIAS: i32;
    fn rounded(value: f64) -> Self;
    fn fma(self, b: Self, c: Self) -> Self;

    #[inline(always)]
    fn with_bits(bits: u64) -> Self {
        Self::from_words(bits as u32, (bits >> 32) as u32)
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline(always)]
    fn quieted(self) -> Self {
        Self::with_bits(self.to_words() | 1 << (Self::FRACTION_BITS - 1))
    }

    #[inline(always)]
    fn is_signalling(self) -> bool {
        self.is_nan() & (self.to_words() & 1 << (Self::FRACTION_BITS - 1) == 0)
    }

    /// The biased exponent.
    #[inline(always)]
    fn exponent(self) -> i32 {
        (self.to_words() >> Self::FRACTION_BITS) as i32 & (2 * Self::BIAS + 1)
    }
}

impl Float for f32 {
    const FRACTION_BITS: u32 = 23;
    const BIAS: i32 = 127;
    #[inline(always)]
    fn rounded(value: f64) -> f32 {
        value as f32
    }
    #[inline(always)]
    fn fma(self, b: f32, c: f32) -> f32 {
        self.mul_add(b, c)
    }
}

impl Float for f64 {
    const FRACTION_BITS: u32 = 52;
    const BIAS: i32 = 1023;
    #[inline(always)]
    fn rounded(value: f64) -> f64 {
        value
    }
    #[inline(always)]
    fn fma(self, b: f64, c: f64) -> f64 {
        self.mul_add(b, c)
    }
}

/// Ignores a NaN, and puts -0 below +0.
#[inline(always)]
pub fn min_num<F: Float>(a: F, b: F) -> F {
    match (a.is_nan(), b.is_nan()) {
        (true, true) => a.quieted(),
        (true, false) => b,
        _ if a == b => F::with_bits(a.to_words() | b.to_words()),
        _ if b < a => b,
        _ => a,
    }
}

#[inline(always)]
pub fn max_num<F: Float>(a: F, b: F) -> F {
    -min_num(-a, -b)
}

/// As in IEEE mode before gfx12: a signalling NaN is not ignored.
#[inline(always)]
fn min_ieee<F: Float>(a: F, b: F) -> F {
    match (a.is_signalling(), b.is_signalling()) {
        (true, _) => a.quieted(),
        (_, true) => b.quieted(),
        _ => min_num(a, b),
    }
}

#[inline(always)]
fn minimum<F: Float>(a: F, b: F) -> F {
    if a.is_nan() | b.is_nan() { a + b } else { min_num(a, b) }
}

/// One family of minima and maxima. `names` has the two stems and the suffix.
fn ordering<F: Float>(
    table: &mut Table,
    [low, high, suffix]: [&str; 3],
    min: impl Fn(F, F) -> F + Copy + Send + Sync + 'static,
) {
    let max = move |a: F, b: F| -min(-a, -b);
    table.add_float(&format!("{low}{suffix}"), min);
    table.add_float(&format!("{high}{suffix}"), max);
    if F::FRACTION_BITS == 52 {
        return;
    }
    table.add_float(&format!("{low}3{suffix}"), move |a, b, c| min(min(a, b), c));
    table.add_float(&format!("{high}3{suffix}"), move |a, b, c| max(max(a, b), c));
    table.add_float(&format!("{low}{high}{suffix}"), move |a, b, c| max(min(a, b), c));
    table.add_float(&format!("{high}{low}{suffix}"), move |a, b, c| min(max(a, b), c));
    if low == "min" {
        table.add_float(&format!("med3{suffix}"), move |a: F, b: F, c: F| {
            if a.is_nan() | b.is_nan() | c.is_nan() {
                return min(min(a, b), c);
            }
            match max(max(a, b), c) {
                largest if largest == a => max(b, c),
                largest if largest == b => max(a, c),
                _ => max(a, b),
            }
        });
    }
}

#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A fraction from 0.5 up to 1, and its exponent. Zero, infinity and NaN stay as they are.
#[inline(always)]
fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let (normal, raised) =
        if value.is_normal() { (value, 0) } else { (value * power_of_two(64), 64) };
    let fraction = f64::from_bits((normal.to_bits() & !(0x7ff << 52)) | 1022 << 52);
    (fraction, normal.exponent() - 1022 - raised)
}

/// Only the second product can round.
#[inline(always)]
pub fn ldexp(value: f64, exponent: i32) -> f64 {
    let (fraction, own) = frexp(value);
    let total = exponent.saturating_add(own).clamp(-2000, 2000);
    fraction * power_of_two(total / 2) * power_of_two(total - total / 2)
}

/// Rounds to odd, so that rounding the result to f16 is as good as rounding once.
#[inline(always)]
fn toward_half(value: f64) -> Half {
    let single = value as f32;
    let inexact = f64::from(single) != value && single.is_finite();
    let truncated = single.to_bits() - u32::from(inexact && f64::from(single).abs() > value.abs());
    Half(f32::from_bits(truncated | u32::from(inexact)))
}

/// `largest` is the type's last value below one.
#[inline(always)]
fn fraction<F: Float>(value: F, largest: F) -> F {
    let fraction = value - F::rounded(value.into().floor());
    if fraction > largest { largest } else { fraction }
}

fn arithmetic<F: Float>(table: &mut Table) {
    table.add_float("add", |a: F, b: F| a + b);
    table.add_float("sub", |a: F, b: F| a - b);
    table.add_float("subrev", |a: F, b: F| b - a);
    table.add_float("mul", |a: F, b: F| a * b);
    table.add_float("fma fmac fmaak fmamk", F::fma);
    table.add_float("floor", |a: F| F::rounded(a.into().floor()));
    table.add_float("ceil", |a: F| F::rounded(a.into().ceil()));
    table.add_float("trunc", |a: F| F::rounded(a.into().trunc()));
    table.add_float("rndne", |a: F| F::rounded(a.into().round_ties_even()));
    table.add_float("fract", |a: F| fraction(a, F::with_bits(F::rounded(1.0).to_words() - 1)));
    table.add_float("ldexp", |a: F, exponent: i32| F::rounded(ldexp(a.into(), exponent)));
    table.add_float("frexp_mant", |a: F| F::rounded(frexp(a.into()).0));
    table.add_float("frexp_exp_i32", |a: F| frexp(a.into()).1);
    ordering(table, ["min", "max", ""], min_ieee::<F>);
    ordering(table, ["min", "max", "_num"], min_num::<F>);
    ordering(table, ["minimum", "maximum", ""], minimum::<F>);
}

#[inline(always)]
fn flush(value: f32) -> f32 {
    if value.is_subnormal() { 0f32.copysign(value) } else { value }
}

/// The transcendental unit has no f32 subnormals, whatever the mode.
#[inline(always)]
fn transcendental(value: f32, function: impl Fn(f64) -> f64) -> f32 {
    flush(function(flush(value).into()) as f32)
}

/// The sine of a number of turns, exact at each quarter.
fn sine(turns: f64) -> f64 {
    let halves = (2.0 * turns).round();
    let sine = (TAU * (turns - halves / 2.0)).sin();
    match turns {
        0.0 => turns,
        _ if halves % 2.0 == 0.0 => sine,
        _ => 0.0 - sine,
    }
}

/// 53 bits of 2/π, chosen for reducing `value`.
fn two_over_pi_segment(value: f64, segment: u32) -> f64 {
    let shift = (segment as i32 & 31) * 53 + (value.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = (word(shift / 64) << 64 | word(shift / 64 + 1)) << (shift % 64);
    let raised = if value.exponent() >= 1968 { 128 } else { 0 };
    ldexp((window >> (128 - 53)) as u64 as f64, raised - 53 - shift)
}

pub fn fill(table: &mut Table) {
    arithmetic::<f32>(table);
    arithmetic::<f64>(table);
    // These replace what was derived from f32.
    table.add("fma_f16 fmac_f16 fmaak_f16 fmamk_f16", |a: Half, b: Half, c: Half| {
        toward_half(f64::from(a.0).mul_add(b.0.into(), c.0.into()))
    });
    table.add("fract_f16", |a: Half| Half(fraction(a.0, 1.0 - 1.0 / 2048.0)));
    table.add("ldexp_f16", |a: Half, n: i16| {
        toward_half(ldexp(a.0.into(), n.clamp(-99, 99).into()))
    });
    table.add("frexp_exp_i16_f16", |a: Half| frexp(a.0.into()).1 as i16);

    // Before RDNA 2 and CDNA 3. It rounds the product, and has no subnormals whatever the mode.
    table.add("mad_f32 mac_f32 madak_f32 madmk_f32", |a: f32, b: f32, c: f32| {
        flush(flush(flush(a) * flush(b)) + flush(c))
    });
    table.add("mul_dx9_zero_f32", |a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b });
    table.add("fma_dx9_zero_f32 fmac_dx9_zero_f32", |a: f32, b: f32, c: f32| {
        if a == 0.0 || b == 0.0 { c } else { a.mul_add(b, c) }
    });

    table.add_float("rcp rcp_iflag", |a| transcendental(a, f64::recip));
    table.add_float("sqrt", |a| transcendental(a, f64::sqrt));
    table.add_float("rsq", |a| transcendental(a, |a| a.sqrt().recip()));
    table.add_float("exp", |a| transcendental(a, f64::exp2));
    table.add_float("log", |a| transcendental(a, f64::log2));
    table.add_float("sin", |a: f32| sine(a.into()) as f32);
    table.add_float("cos", |a: f32| sine(f64::from(a - a.round()) + 0.25) as f32);
    table.add("rcp_f64", f64::recip);
    table.add("sqrt_f64", f64::sqrt);
    table.add("rsq_f64", |a: f64| a.sqrt().recip());
    table.add("trig_preop_f64", two_over_pi_segment);
}
