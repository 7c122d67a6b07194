// Cross-lane operations. Each lane starts with 100 more than its number, and 7 where DPP keeps it.
#include "common.h"

#define AMD(name) __builtin_amdgcn_##name
#define DPP(control, rows, banks, zero) AMD(update_dpp)(7u, value, control, rows, banks, zero)

KERNEL lanes(GLOBAL u32 *out) {
    u32 lane = ITEM, value = lane + 100;
    out += 32 * lane;
    *out++ = AMD(mbcnt_hi)(~0u, AMD(mbcnt_lo)(~0u, 0));
    *out++ = AMD(readlane)(value, 19);
    *out++ = AMD(ds_bpermute)(4 * (lane ^ 21), value);
    *out++ = AMD(ds_permute)(4 * (lane & 32 | (lane + 3) & 31), value);
    *out++ = AMD(ds_swizzle)(value, 5 << 10 | 2 << 5 | 0x1e);
    *out++ = AMD(ds_swizzle)(value, 0x801b);
    *out++ = DPP(0x4e, 15, 15, 0);
    *out++ = DPP(0x103, 15, 15, 0);
    *out++ = DPP(0x112, 15, 15, 1);
    *out++ = DPP(0x125, 5, 6, 0);
    *out++ = DPP(0x140, 15, 15, 0);
    *out++ = DPP(0x141, 15, 15, 0);
    *out++ = 3 * lane - DPP(0xb1, 15, 15, 1);
    *out++ = __builtin_popcountl(AMD(ballot_w64)(lane % 3 == 0));
    if (lane % 4 == 1 && lane > 4) {
        out[0] = AMD(readfirstlane)(value);
        out[1] = AMD(ds_bpermute)(4 * (lane - 1), value);
        out[2] = DPP(0x114, 15, 15, 0);
    }
    out += 3;
#ifdef __GFX9__
    *out++ = DPP(0x142, 10, 15, 0);
    *out++ = DPP(0x143, 12, 15, 0);
    *out++ = DPP(0x138, 15, 15, 0);
    *out++ = AMD(ds_bpermute)(4 * (lane ^ 33), value);
#else
    *out++ = DPP(0x169, 15, 15, 0);
    *out++ = AMD(mov_dpp8)(value, 001234567);
    *out++ = AMD(permlane16)(7, value, 0x89abcdef, 0x01234567, 0, 0);
    *out++ = AMD(permlanex16)(7, value, 0x76543210, 0xfedcba98, 0, 0);
#endif
}

// LLVM turns an atomic on one address into a scan over the wave and one lane's atomic.
KERNEL scan(GLOBAL u32 *out, GLOBAL u32 *total) {
    if (ITEM % 5) out[ITEM] = __atomic_fetch_add(total, ITEM, __ATOMIC_RELAXED);
}
