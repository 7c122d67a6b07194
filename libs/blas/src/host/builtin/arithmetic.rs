//! The instructions that multiply words and add them to sums.
//!
//! A word is as wide as a sum, and holds one, two or four elements that are neighbours in `k`.

use super::simd::Simd;
use std::arch::x86_64::*;
use std::marker::PhantomData;

/// The exponent that [`Arithmetic::exponent`] gives when it has seen nothing small.
pub const NO_EXPONENT: u32 = 256;

/// Whether nothing is flushed in a product of two operands with these least exponents. A bf16 is a
/// multiple of `2^(exponent - 134)`, and sums of multiples of `2^-126` are never subnormal.
pub fn is_safe_from_flushing(exponents: [u32; 2]) -> bool {
    !exponents.contains(&0) && exponents[0] + exponents[1] >= 2 * 134 - 126
}

pub trait Arithmetic {
    type Vector: Simd;
    const WORD: usize = 4;
    const LANES: usize = Self::Vector::BYTES / Self::WORD;
    /// The bits to flip in each word of the second factor, if that must be unsigned. This adds 128
    /// times the sum of the first factor's elements to each sum, which the caller takes off.
    const FLIP: u32 = 0;

    /// Whether the sums are f32.
    const HAS_SINGLES: bool = false;

    unsafe fn dot(sums: Self::Vector, first: Self::Vector, second: Self::Vector) -> Self::Vector;
    unsafe fn add(a: Self::Vector, b: Self::Vector) -> Self::Vector;

    #[inline(always)]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        Self::Vector::enter(work)
    }

    #[inline(always)]
    unsafe fn splat(word: *const u8) -> Self::Vector {
        match Self::WORD {
            4 => Simd::splat_32(word.cast::<u32>().read()),
            _ => Simd::splat_64(word.cast::<u64>().read()),
        }
    }

    /// For sums that nothing has been done to.
    #[inline(always)]
    unsafe fn to_bf16(sums: Self::Vector) -> Self::Vector {
        sums.f32_to_bf16()
    }

    /// Notes the smallest elements, for an instruction that flushes. `least` starts with all bits set.
    #[inline(always)]
    unsafe fn watch(least: Self::Vector, _words: Self::Vector) -> Self::Vector {
        least
    }

    /// The least biased exponent of the elements that were watched and are not zero.
    #[inline(always)]
    unsafe fn exponent(_least: Self::Vector) -> u32 {
        NO_EXPONENT
    }
}

macro_rules! arithmetic {
    ($name:ty $(where $generic:ident)?, $vector:ty, $add:ident $(, $features:literal)?,
     |$sums:ident, $a:ident, $b:ident| $dot:expr $(, $rest:item)*) => {
        impl$(<$generic: Simd>)? Arithmetic for $name {
            type Vector = $vector;

            #[inline(always)]
            unsafe fn dot($sums: $vector, $a: $vector, $b: $vector) -> $vector {
                $dot
            }

            #[inline(always)]
            unsafe fn add(a: $vector, b: $vector) -> $vector {
                a.$add(b)
            }

            $(#[target_feature(enable = $features)]
            unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
                work()
            })?

            $($rest)*
        }
    };
}

pub struct Singles<V>(PhantomData<V>);
pub struct Doubles<V>(PhantomData<V>);
/// Pairs of 16-bit integers. `vpmaddubsw` would take twice as many bytes, but saturates.
pub struct Shorts<V>(PhantomData<V>);
/// VNNI's four bytes.
pub struct Bytes<V>(PhantomData<V>);
/// AVX-512's pairs of bf16. Subnormal elements and sums count as zero.
pub struct Brains;

arithmetic!(Singles<V> where V, V, add_f32, |sums, a, b| a.mul_add_f32(b, sums),
    const HAS_SINGLES: bool = true;);
arithmetic!(Doubles<V> where V, V, add_f64, |sums, a, b| a.mul_add_f64(b, sums),
    const WORD: usize = 8;);
arithmetic!(Shorts<V> where V, V, add_i32, |sums, a, b| sums.add_i32(a.dot_i16(b)));
arithmetic!(
    Bytes<__m256i>,
    __m256i,
    add_i32,
    "avx2,fma,f16c,avxvnni",
    |sums, a, b| _mm256_dpbusd_avx_epi32(sums, b, a),
    const FLIP: u32 = 0x8080_8080;
);
arithmetic!(
    Bytes<__m512i>,
    __m512i,
    add_i32,
    "avx512f,avx512bw,avx512dq,avx512vl,bmi2,avx512vnni",
    |sums, a, b| _mm512_dpbusd_epi32(sums, b, a),
    const FLIP: u32 = 0x8080_8080;
);
arithmetic!(
    Brains,
    __m512i,
    add_f32,
    "avx512f,avx512bw,avx512dq,avx512vl,bmi2,avx512bf16",
    |sums, a, b| {
        let [a, b] = std::mem::transmute::<[__m512i; 2], [__m512bh; 2]>([a, b]);
        _mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(sums), a, b))
    },
    const HAS_SINGLES: bool = true;,
    #[inline(always)]
    unsafe fn to_bf16(sums: __m512i) -> __m512i {
        let halves = _mm512_cvtneps_pbh(_mm512_castsi512_ps(sums));
        _mm512_zextsi256_si512(std::mem::transmute::<__m256bh, __m256i>(halves))
    },
    // Doubling drops the sign, and taking one off makes zero the greatest.
    #[inline(always)]
    unsafe fn watch(least: __m512i, words: __m512i) -> __m512i {
        let doubled = _mm512_add_epi16(words, words);
        _mm512_min_epu16(least, _mm512_sub_epi16(doubled, _mm512_set1_epi16(1)))
    },
    #[inline(always)]
    unsafe fn exponent(least: __m512i) -> u32 {
        let pairs = _mm512_min_epu16(least, least.right_32(16));
        (_mm512_reduce_min_epu32(pairs) + 1) >> 8
    }
);
