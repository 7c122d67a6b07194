use super::{Simd, methods};
use std::arch::x86_64::*;

impl Simd for __m256i {
    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn load_part(from: *const u8, bytes: usize) -> Self {
        _mm256_zextsi128_si256(__m128i::load_first(from, bytes))
    }

    #[inline(always)]
    unsafe fn load_some(from: *const u8, bytes: usize) -> Self {
        let high = __m128i::load_some(from.wrapping_add(16), bytes.saturating_sub(16));
        _mm256_set_m128i(high, __m128i::load_some(from, bytes.min(16)))
    }

    #[inline(always)]
    unsafe fn store_some(self, to: *mut u8, bytes: usize) {
        if bytes == 32 {
            return self.store(to);
        }
        _mm256_castsi256_si128(self).store_some(to, bytes.min(16));
        if bytes > 16 {
            _mm256_extracti128_si256::<1>(self).store_some(to.add(16), bytes - 16);
        }
    }

    #[inline(always)]
    unsafe fn splat_32(value: u32) -> Self {
        _mm256_set1_epi32(value as i32)
    }

    #[inline(always)]
    unsafe fn splat_64(value: u64) -> Self {
        _mm256_set1_epi64x(value as i64)
    }

    methods! {
        fn and(a, b) = _mm256_and_si256(a, b);
        fn or(a, b) = _mm256_or_si256(a, b);
        fn xor(a, b) = _mm256_xor_si256(a, b);
        fn left_32(a; bits: i32) = _mm256_sll_epi32(a, _mm_cvtsi32_si128(bits));
        fn right_32(a; bits: i32) = _mm256_srl_epi32(a, _mm_cvtsi32_si128(bits));
        fn add_i32(a, b) = _mm256_add_epi32(a, b);
        fn sub_i32(a, b) = _mm256_sub_epi32(a, b);
        fn mul_i32(a, b) = _mm256_mullo_epi32(a, b);
        fn dot_i16(a, b) = _mm256_madd_epi16(a, b);
        fn add_f32(a, b) = _mm256_add_ps(a, b);
        fn add_f64(a, b) = _mm256_add_pd(a, b);
        fn max_f32(a, b) = _mm256_max_ps(a, b);
        fn max_f64(a, b) = _mm256_max_pd(a, b);
        fn mul_add_f32(a, b, c) = _mm256_fmadd_ps(a, b, c);
        fn mul_add_f64(a, b, c) = _mm256_fmadd_pd(a, b, c);
        fn unless_nan_f32(a, b, c) = _mm256_blendv_ps(b, c, _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        fn i32_to_f32(a) = _mm256_cvtepi32_ps(a);
        fn zip_8(a, b) = _mm256_unpacklo_epi8(a, b);
        fn zip_16(a, b) = {
            let (a, b) = (_mm256_castsi256_si128(a), _mm256_castsi256_si128(b));
            _mm256_set_m128i(_mm_unpackhi_epi16(a, b), _mm_unpacklo_epi16(a, b))
        };
        fn i8_to_i16(a) = _mm256_cvtepi8_epi16(_mm256_castsi256_si128(a));
        fn u16_to_u32(a) = _mm256_cvtepu16_epi32(_mm256_castsi256_si128(a));
        fn f16_to_f32(a) = _mm256_cvtph_ps(_mm256_castsi256_si128(a));
        fn f32_to_f16(a) = _mm256_zextsi128_si256(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a));
        fn high_halves(a) = {
            let halves = _mm256_srai_epi32::<16>(a);
            _mm256_permute4x64_epi64::<0b1000>(_mm256_packs_epi32(halves, halves))
        };
    }

    #[inline(always)]
    unsafe fn zip_32(self, other: Self) -> [Self; 2] {
        [_mm256_unpacklo_epi32(self, other), _mm256_unpackhi_epi32(self, other)]
    }

    #[inline(always)]
    unsafe fn zip_64(self, other: Self) -> [Self; 2] {
        [_mm256_unpacklo_epi64(self, other), _mm256_unpackhi_epi64(self, other)]
    }

    #[inline(always)]
    unsafe fn zip_128(self, other: Self) -> [Self; 2] {
        [
            _mm256_permute2x128_si256::<0x20>(self, other),
            _mm256_permute2x128_si256::<0x31>(self, other),
        ]
    }
}
