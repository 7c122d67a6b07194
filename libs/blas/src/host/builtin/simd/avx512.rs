use super::{Simd, methods};
use std::arch::x86_64::*;

#[inline(always)]
unsafe fn mask(bytes: usize) -> u64 {
    _bzhi_u64(u64::MAX, bytes as u32)
}

impl Simd for __m512i {
    const REGISTERS: usize = 32;

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi2")]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn load_part(from: *const u8, bytes: usize) -> Self {
        match bytes {
            32 => _mm512_zextsi256_si512(__m256i::load(from)),
            _ => _mm512_zextsi128_si512(__m128i::load(from)),
        }
    }

    #[inline(always)]
    unsafe fn load_some(from: *const u8, bytes: usize) -> Self {
        _mm512_maskz_loadu_epi8(mask(bytes), from.cast())
    }

    #[inline(always)]
    unsafe fn store_some(self, to: *mut u8, bytes: usize) {
        match bytes {
            64 => self.store(to),
            32 => _mm512_castsi512_si256(self).store(to),
            _ => _mm512_mask_storeu_epi8(to.cast(), mask(bytes), self),
        }
    }

    #[inline(always)]
    unsafe fn splat_32(value: u32) -> Self {
        _mm512_set1_epi32(value as i32)
    }

    #[inline(always)]
    unsafe fn splat_64(value: u64) -> Self {
        _mm512_set1_epi64(value as i64)
    }

    methods! {
        fn and(a, b) = _mm512_and_si512(a, b);
        fn or(a, b) = _mm512_or_si512(a, b);
        fn xor(a, b) = _mm512_xor_si512(a, b);
        fn left_32(a; bits: i32) = _mm512_sll_epi32(a, _mm_cvtsi32_si128(bits));
        fn right_32(a; bits: i32) = _mm512_srl_epi32(a, _mm_cvtsi32_si128(bits));
        fn add_i32(a, b) = _mm512_add_epi32(a, b);
        fn sub_i32(a, b) = _mm512_sub_epi32(a, b);
        fn mul_i32(a, b) = _mm512_mullo_epi32(a, b);
        fn dot_i16(a, b) = _mm512_madd_epi16(a, b);
        fn add_f32(a, b) = _mm512_add_ps(a, b);
        fn add_f64(a, b) = _mm512_add_pd(a, b);
        fn max_f32(a, b) = _mm512_max_ps(a, b);
        fn max_f64(a, b) = _mm512_max_pd(a, b);
        fn mul_add_f32(a, b, c) = _mm512_fmadd_ps(a, b, c);
        fn mul_add_f64(a, b, c) = _mm512_fmadd_pd(a, b, c);
        fn unless_nan_f32(a, b, c) = _mm512_mask_blend_epi32(_mm512_cmpunord_ps_mask(a, a), b, c);
        fn i32_to_f32(a) = _mm512_cvtepi32_ps(a);
        fn zip_8(a, b) = {
            let (a, b) = (_mm512_castsi512_si128(a), _mm512_castsi512_si128(b));
            _mm512_zextsi256_si512(_mm256_set_m128i(_mm_unpackhi_epi8(a, b), _mm_unpacklo_epi8(a, b)))
        };
        fn zip_16(a, b) = {
            let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            let places = lanes.or(lanes.left_32(16)).or(Self::splat_32(32 << 16));
            _mm512_permutex2var_epi16(a, places, b)
        };
        fn i8_to_i16(a) = _mm512_cvtepi8_epi16(_mm512_castsi512_si256(a));
        fn u16_to_u32(a) = _mm512_cvtepu16_epi32(_mm512_castsi512_si256(a));
        fn f16_to_f32(a) = _mm512_cvtph_ps(_mm512_castsi512_si256(a));
        fn f32_to_f16(a) = _mm512_zextsi256_si512(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a));
        fn high_halves(a) = _mm512_zextsi256_si512(_mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(a)));
    }

    #[inline(always)]
    unsafe fn zip_32(self, other: Self) -> [Self; 2] {
        [_mm512_unpacklo_epi32(self, other), _mm512_unpackhi_epi32(self, other)]
    }

    #[inline(always)]
    unsafe fn zip_64(self, other: Self) -> [Self; 2] {
        [_mm512_unpacklo_epi64(self, other), _mm512_unpackhi_epi64(self, other)]
    }

    #[inline(always)]
    unsafe fn zip_128(self, other: Self) -> [Self; 2] {
        [
            _mm512_permutex2var_epi64(self, _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), other),
            _mm512_permutex2var_epi64(self, _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15), other),
        ]
    }
}
