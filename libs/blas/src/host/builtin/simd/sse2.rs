use super::{Simd, methods};
use half::f16;
use std::arch::x86_64::*;
use std::array::from_fn;

/// Up to 8 bytes, in pieces that may overlap.
#[inline(always)]
unsafe fn load_bytes(from: *const u8, bytes: usize) -> u64 {
    let word = |at: usize| u64::from(from.add(at).cast::<u32>().read_unaligned()) << (8 * at);
    let byte = |at: usize| u64::from(*from.add(at)) << (8 * at);
    match bytes {
        0 => 0,
        1..4 => byte(0) | byte(bytes / 2) | byte(bytes - 1),
        _ => word(0) | word(bytes - 4),
    }
}

impl Simd for __m128i {
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn load_part(from: *const u8, bytes: usize) -> Self {
        match bytes {
            8 => _mm_loadu_si64(from),
            _ => _mm_loadu_si32(from),
        }
    }

    #[inline(always)]
    unsafe fn load_some(from: *const u8, bytes: usize) -> Self {
        if bytes == 16 {
            return Self::load(from);
        }
        let high = load_bytes(from.wrapping_add(8), bytes.saturating_sub(8));
        _mm_set_epi64x(high as i64, load_bytes(from, bytes.min(8)) as i64)
    }

    #[inline(always)]
    unsafe fn store_some(self, to: *mut u8, bytes: usize) {
        match bytes {
            16 => self.store(to),
            _ => to.copy_from_nonoverlapping((&raw const self).cast(), bytes),
        }
    }

    #[inline(always)]
    unsafe fn splat_32(value: u32) -> Self {
        _mm_set1_epi32(value as i32)
    }

    #[inline(always)]
    unsafe fn splat_64(value: u64) -> Self {
        _mm_set1_epi64x(value as i64)
    }

    methods! {
        fn and(a, b) = _mm_and_si128(a, b);
        fn or(a, b) = _mm_or_si128(a, b);
        fn xor(a, b) = _mm_xor_si128(a, b);
        fn left_32(a; bits: i32) = _mm_sll_epi32(a, _mm_cvtsi32_si128(bits));
        fn right_32(a; bits: i32) = _mm_srl_epi32(a, _mm_cvtsi32_si128(bits));
        fn add_i32(a, b) = _mm_add_epi32(a, b);
        fn sub_i32(a, b) = _mm_sub_epi32(a, b);
        fn mul_i32(a, b) = {
            let factors: [[i32; 4]; 2] = [a, b];
            from_fn::<_, 4, _>(|i| factors[0][i].wrapping_mul(factors[1][i]))
        };
        fn dot_i16(a, b) = _mm_madd_epi16(a, b);
        fn add_f32(a, b) = _mm_add_ps(a, b);
        fn add_f64(a, b) = _mm_add_pd(a, b);
        fn max_f32(a, b) = _mm_max_ps(a, b);
        fn max_f64(a, b) = _mm_max_pd(a, b);
        fn mul_add_f32(a, b, c) = _mm_add_ps(_mm_mul_ps(a, b), c);
        fn mul_add_f64(a, b, c) = _mm_add_pd(_mm_mul_pd(a, b), c);
        fn unless_nan_f32(a, b, c) = {
            let is_nan = _mm_cmpunord_ps(a, a);
            _mm_or_ps(_mm_andnot_ps(is_nan, b), _mm_and_ps(is_nan, c))
        };
        fn i32_to_f32(a) = _mm_cvtepi32_ps(a);
        fn zip_8(a, b) = _mm_unpacklo_epi8(a, b);
        fn zip_16(a, b) = _mm_unpacklo_epi16(a, b);
        fn i8_to_i16(a) = _mm_srai_epi16::<8>(_mm_unpacklo_epi8(a, a));
        fn u16_to_u32(a) = _mm_unpacklo_epi16(a, Self::zero());
        fn f16_to_f32(a) = <[[f16; 4]; 2]>::map(a, |half| half.map(f16::to_f32))[0];
        fn f32_to_f16(a) = [<[f32; 4]>::map(a, f16::from_f32), [f16::ZERO; 4]];
        fn high_halves(a) = _mm_packs_epi32(_mm_srai_epi32::<16>(a), Self::zero());
    }

    #[inline(always)]
    unsafe fn zip_32(self, other: Self) -> [Self; 2] {
        [_mm_unpacklo_epi32(self, other), _mm_unpackhi_epi32(self, other)]
    }

    #[inline(always)]
    unsafe fn zip_64(self, other: Self) -> [Self; 2] {
        [_mm_unpacklo_epi64(self, other), _mm_unpackhi_epi64(self, other)]
    }

    #[inline(always)]
    unsafe fn zip_128(self, other: Self) -> [Self; 2] {
        [self, other]
    }
}
