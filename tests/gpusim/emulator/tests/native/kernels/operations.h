// OP(name, type of the result, type of a, b and c, expression)

#define INTEGER(T, BITS) \
    OP(add_##T, T, T, a + b) \
    OP(sub_##T, T, T, a - b - 77) \
    OP(mad_##T, T, T, a * b + c) \
    OP(div_##T, T, T, b == 0 || b == (T)-1 ? c : a / b) \
    OP(rem_##T, T, T, b == 0 || b == (T)-1 ? c : a % b) \
    OP(div_by_7_##T, T, T, a / 7) \
    OP(shl_##T, T, T, a << (b & (BITS - 1))) \
    OP(shr_##T, T, T, a >> (b & (BITS - 1))) \
    OP(logic_##T, T, T, ((a & b) | (~a & c)) ^ ~(b | c)) \
    OP(min3_##T, T, T, E(min)(E(min)(a, b), c)) \
    OP(max_min_##T, T, T, E(min)(E(max)(a, b), c)) \
    OP(median_##T, T, T, E(min)(E(max)(a, (T)3), (T)100)) \
    OP(add_sat_##T, T, T, E(add_sat)(a, b)) \
    OP(sub_sat_##T, T, T, E(sub_sat)(a, b)) \
    OP(distance_##T, T, T, (a > b ? a - b : b - a) + c) \
    OP(compare_##T, u32, T, RELATIONS) \
    OP(compare_constant_##T, T, T, a > (T)-300 ? b : a < (T)40000 ? c : 9) \
    OP(overflow_##T, u32, T, B(add_overflow)(a, b, &c) | B(sub_overflow)(a, b, &c) << 1 | \
                             B(mul_overflow)(a, b, &c) << 2) \
    OP(to_f16_##T, f16, T, (f32)a) \
    OP(to_f32_##T, f32, T, a) \
    OP(to_f64_##T, f64, T, a)
INTEGER(i8, 8) INTEGER(u16, 16) INTEGER(i16, 16)
INTEGER(u32, 32) INTEGER(i32, 32) INTEGER(u64, 64) INTEGER(i64, 64)

#define BITWISE(T, BITS) \
    OP(clz_##T, u32, T, B(clzg)(a, BITS)) \
    OP(ctz_##T, u32, T, B(ctzg)(a, BITS)) \
    OP(popcount_##T, u32, T, B(popcountg)(a) + b) \
    OP(reverse_##T, T, T, E(bitreverse)(a)) \
    OP(byte_swap_##T, T, T, B(bswap##BITS)(a)) \
    OP(funnel_##T, T, T, E(fshl)(a, b, c)) \
    OP(field_##T, T, T, ((a >> 5) & 0x1ff) + ((b >> (c & 7)) & (((T)1 << (a & 7)) - 1))) \
    OP(shift_add_##T, T, T, (((a << 3) + b) << 2) | c)
BITWISE(u16, 16) BITWISE(u32, 32) BITWISE(u64, 64)

#if defined(__GFX11__) || defined(__GFX12__)
#define DOT_MIXED_SIGNS AMD(sudot4)(1, a, 0, b, c, 0)
#else
#define DOT_MIXED_SIGNS ({ for (int i = 0; i < 32; i += 8) c += (i8)(a >> i) * (u8)(b >> i); c; })
#endif

OP(abs_i32, i32, i32, E(abs)(a))
OP(sign_bits, u32, i32, B(clrsb)(a))
OP(signed_field, i64, i64, ((i32)a << 7 >> 20) + (b << 30 >> 41) + (i8)c + (i16)c)
OP(high_u32, u32, u32, (u64)a * b >> 32)
OP(high_i32, i32, i32, (i64)a * b >> 32)
OP(high_u64, u64, u64, (unsigned __int128)a * b >> 64)
OP(high_i64, i64, i64, (__int128)a * b >> 64)
OP(wide_mad_unsigned, u64, u64, (u64)(u32)a * (u32)b + c)
OP(wide_mad_signed, i64, i64, (i64)(i32)a * (i32)b + c)
OP(mul_u24, u64, u64, (a & 0xffffff) * (b & 0xffffff))
OP(mul_i24, i64, i64, (a << 40 >> 40) * (b << 40 >> 40))
OP(mad_24, u32, i32, (a >> 8) * (b >> 8) + (a & 0xfff) * (c & 0xffff) + c)
OP(wide_literals, u64, u64, (a + 0x80000000ul) ^ (b - 0x7654321) ^ (c < -100000ul))
OP(bytes, u8x4, u8x4, a.wzxy + b.yyxw * c)
OP(byte_shuffle, u8x4, u8x4, B(shufflevector)(a, b, 5, 2, 7, 0))
OP(signed_bytes, i32, i8x4, a.y * b.z + (c.w >> 1))
OP(byte_to_float, f32, u8x4, (f32)a.x + (f32)a.y * 2 + (f32)b.z * 4 + (f32)c.w * 8)
#ifdef __gfx1010__
#define WITH_DOTS(gpu, other) (other)
#else
#define WITH_DOTS ON_GPU
#endif
OP(dot_unsigned, u32, u32, WITH_DOTS(AMD(udot4)(a, b, c, 1), ({
    u64 sum = c;
    for (int i = 0; i < 32; i += 8) sum += (u8)(a >> i) * (u8)(b >> i);
    E(min)(sum, 0xfffffffful);
})))
OP(dot_signed, i32, i8x4, a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w + AS(i32, c))
OP(dot_mixed_signs, i32, i32, DOT_MIXED_SIGNS)
OP(byte_distance, u32, u8x4, ON_GPU(AMD(sad_u8)(AS(u32, a), AS(u32, b), 9), ({
    u8x4 d = E(max)(a, b) - E(min)(a, b);
    d.x + d.y + d.z + d.w + 9;
})))
OP(byte_permute, u32, u32, ON_GPU(AMD(perm)(a, b, c & 0x0f0f0f0f), ({
    u64 both = (u64)a << 32 | b;
    u8x4 picks = AS(u8x4, c) & 15;
    for (int i = 0; i < 4; i++) {
        u32 n = picks[i];
        picks[i] = n < 8 ? both >> 8 * n : n < 12 ? -(both >> (16 * n - 113) & 1) : -(n > 12);
    }
    AS(u32, picks);
})))
OP(packed_mad, u16x2, u16x2, a.yx * b + c.xx - (u16x2){ 3, 500 })
OP(packed_shifts, i16x2, i16x2, (a >> (b & 15)) + (c << (i16x2){ 1, 4 }) + 5)
OP(packed_order, i16x2, i16x2, E(max)(E(min)(a, b.yy), c) - (i16x2){ -2, 0 })
OP(packed_saturate, u16x4, u16x4, E(sub_sat)(E(add_sat)(a, b.wzyx), c))

// The host would round an f16 fma through f32, which is not precise enough.
#define FMA_f16(a, b, c) ON_GPU(E(fma)(a, b, c), (f16)B(fma)(a, b, c))
#define FMA_f32 E(fma)
#define FMA_f64 E(fma)
#define FLOAT(T) \
    OP(add_##T, T, T, a + b) \
    OP(signs_##T, T, T, -E(abs)(a) - E(abs)(b)) \
    OP(mul_##T, T, T, a * -b) \
    OP(fma_##T, T, T, FMA_##T(a, b, -c)) \
    OP(constants_##T, T, T, E(fma)((T)(a + (T)4), (T)0.5, (T)(b * (T)10.25))) \
    OP(div_##T, T, T, a / b) \
    OP(reciprocal_##T, T, T, (T)1 / a) \
    OP(sqrt_##T, T, T, E(sqrt)(a)) \
    OP(floor_##T, T, T, E(floor)(a)) \
    OP(ceil_##T, T, T, E(ceil)(a)) \
    OP(trunc_##T, T, T, E(trunc)(a)) \
    OP(rint_##T, T, T, E(rint)(a)) \
    OP(round_##T, T, T, E(round)(a)) \
    OP(copysign_##T, T, T, E(copysign)(a, b)) \
    OP(min_max_##T, T, T, E(maxnum)(E(minnum)(TAME(a), TAME(b)), TAME(c))) \
    OP(maximum_##T, T, T, E(maximum)(E(minimum)(a, b), c)) \
    OP(saturate_##T, T, T, TAME(E(minnum)(E(maxnum)((T)(a + b), (T)0), (T)1))) \
    OP(compare_##T, u32, T, RELATIONS | B(isunordered)(a, c) << 6 | !(a < c) << 7) \
    OP(select_##T, T, T, B(islessgreater)(a, b) ? -c : (T)1) \
    OP(class_##T, u32, T, CLASSES(a)) \
    OP(to_i16_##T, i16, T, E(abs)(a) < 32000 ? (i16)a : 0) \
    OP(to_i32_##T, i32, T, E(abs)(a) < 0x1p31 ? (i32)a : 0) \
    OP(to_u32_##T, u32, T, a > -1 && a < 0x1p32 ? (u32)a : 0) \
    OP(to_i64_##T, i64, T, E(abs)(a) < 0x1p63 ? (i64)a : 0) \
    OP(to_u64_##T, u64, T, a > -1 && a < 0x1p64 ? (u64)a : 0) \
    OP(to_f16_##T, f16, T, a) \
    OP(to_f32_##T, f32, T, a) \
    OP(to_f64_##T, f64, T, a)
FLOAT(f16) FLOAT(f32) FLOAT(f64)

OP(ldexp_f32, f32, f32, B(ldexpf)(a, AS(i32, b) % 300))
OP(ldexp_f64, f64, f64, B(ldexp)(a, AS(i32, b) % 2200))
OP(frexp_f32, f32, f32, ({ int n; f32 m = B(frexpf)(a, &n); B(isfinite)(a) ? m + 2 * n : m; }))
OP(frexp_f64, f64, f64, ({ int n; f64 m = B(frexp)(a, &n); B(isfinite)(a) ? m + 2 * n : m; }))
OP(fract_f32, f32, f32, ON_GPU(AMD(fractf)(a), ({ f32 f = a - B(floorf)(a); f == 1 ? 0x1.fffffep-1f : f; })))
OP(mixed_fma, f32, f16x2, B(fmaf)(a.y, -b.x, AS(f32, c)))
OP(mixed_fma_to_halves, f16x2, f16x2, (f16x2){ B(fmaf)(a.x, b.y, 2), B(fmaf)(a.y, b.x, AS(f32, c)) })
// Small whole numbers, so that the order of the additions does not matter.
OP(dot_f16, f32, i8x4, ({
    f16x2 p = { a.x, a.y }, q = { b.x, b.y };
    WITH_DOTS(AMD(fdot2)(p.yx, -q, c.x, 0), (f32)c.x + (f32)p.y * -q.x + (f32)p.x * -q.y);
}))
OP(halves_toward_zero, f16x2, f32, ON_GPU(AS(f16x2, AMD(cvt_pkrtz)(a, b)), ({
    f16x2 nearest = { a, b };
    u16x2 too_far = { E(abs)((f32)nearest.x) > E(abs)(a), E(abs)((f32)nearest.y) > E(abs)(b) };
    AS(f16x2, AS(u16x2, nearest) - too_far);
})))
OP(packed_f16, f16x2, f16x2, (f16x2)(a.yx * -b) + (f16x2){ 1, 0 })
OP(packed_f16_splat, f16x2, f16x2, (f16x2)(a + (f16)2) * c.yy)
OP(high_halves, f16x2, f16x2, (f16x2){ a.y + b.x, E(floor)(c.y) })
OP(packed_f32, f32x2, f32x2, E(fma)(a.yx, -b, c.xx) * 2.0f + (f32x2){ 1, 0 })
OP(packed_f32_moves, f32x2, f32x2, B(shufflevector)(a + b, b * c, 1, 2) + c)

// Hardware may be one unit in the last place away in these, and the emulator is not.
#define NORMAL(x) ({ f32 n = (x); B(issubnormal)(n) ? B(copysignf)(0, n) : n; })
OP(native_exp2, f32, f32, ON_GPU(AMD(exp2f)(a), NORMAL(B(exp2)(NORMAL(a)))))
OP(native_log2, f32, f32, ON_GPU(AMD(logf)(a), B(log2)(NORMAL(a))))
OP(native_rsqrt, f32, f32, ON_GPU(AMD(rsqf)(a), 1 / B(sqrt)(NORMAL(a))))
#define TURNS (((a & 4095) - 2047.5f) / 1024)
OP(native_sin, f32, u32, ON_GPU(AMD(sinf)(TURNS), B(sin)(TURNS * 6.283185307179586)))
OP(native_cos, f32, u32, ON_GPU(AMD(cosf)(TURNS), B(cos)(TURNS * 6.283185307179586)))

OP(divergent_loop, u32, u32, collatz(a) + (b & 1 ? collatz(c) : 5))
OP(call, u32, u32, a & 4 ? gcd(a, b) : c)
OP(recursion, u32, u32, fibonacci(a % 7))
OP(indirect_call, u32, u32, ({ u32 (*volatile f)(u32) = a & 1 ? fibonacci : collatz; f(b % 6); }))
OP(scratch, u32, u32, private_array(a, b))
OP(register_index, u32, u32, indexed_registers(a, b, c))
