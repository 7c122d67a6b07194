// Workgroups: ids, LDS, barriers, flat pointers, atomics, and waiting for each other.
#include "common.h"

#define LOAD(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define STORE(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define RMW(name, pointer, value) __atomic_fetch_##name(pointer, value, __ATOMIC_RELAXED)

KERNEL ids(GLOBAL u32 *out) {
    u32 x = GROUP * 5 + ITEM;
    u32 y = __builtin_amdgcn_workgroup_id_y() * 4 + __builtin_amdgcn_workitem_id_y();
    u32 z = __builtin_amdgcn_workgroup_id_z() * 6 + __builtin_amdgcn_workitem_id_z();
    out[(z * 9 + y) * 12 + x] += x | y << 8 | z << 16;
}

KERNEL multiply(GLOBAL f32 *c, GLOBAL f32 *a, GLOBAL f32 *b, u64 size) {
    SHARED f32 left[16][16], right[16][16];
    u32 n = size, x = ITEM % 16, y = ITEM / 16;
    u32 column = GROUP % (n / 16) * 16 + x, row = GROUP / (n / 16) * 16 + y;
    f32 sum = 0;
    for (u32 k = 0; k < n; k += 16) {
        left[y][x] = a[row * n + k + x];
        right[y][x] = b[(k + y) * n + column];
        BARRIER();
        for (u32 i = 0; i < 16; i++) sum = __builtin_fmaf(left[y][i], right[i][x], sum);
        BARRIER();
    }
    c[row * n + column] = sum;
}

// Passes 48 bytes from each work-item to its neighbour, in pieces of every size.
#define PIECES(from, to, first) \
    *(first u32x4 *)(to) = *(volatile u32x4 *)(from); \
    __builtin_memcpy((first u8 *)(to) + 16, (u32 *)(from) + 4, 12); \
    ((first volatile u32 *)(to))[7] = ((volatile u32 *)(from))[7]; \
    ((first volatile u64 *)(to))[4] = ((volatile u64 *)(from))[4]; \
    ((first volatile u16x2 *)(to))[10] = \
        (u16x2){ ((volatile u16 *)(from))[20], ((volatile u16 *)(from))[21] }; \
    ((first volatile u16 *)(to))[22] = ((volatile u32 *)(from))[11]; \
    ((first volatile u8 *)(to))[46] = ((volatile u32 *)(from))[11] >> 16; \
    ((first volatile u8 *)(to))[47] = ((volatile i8 *)(from))[47];
static __attribute__((noinline)) void flat_copy(void *from, void *to) { PIECES(from, to, ) }

KERNEL pieces(GLOBAL u32x4 *out, GLOBAL u32x4 *in) {
    SHARED u32x4 first[3 * 96], second[3 * 96];
    u32x4 own[3];
    PIECES(in + 3 * ITEM, first + 3 * ITEM, __attribute__((address_space(3))))
    BARRIER();
    flat_copy((void *)(first + 3 * (ITEM ^ 1)), own);
    // Neighbouring lanes reach different kinds of memory in one instruction.
    void *between = ITEM & 1 ? (void *)(second + 3 * ITEM) : (void *)(in + 3 * ITEM);
    flat_copy(own, between);
    flat_copy(between, (void *)(out + 3 * ITEM));
}

#define ATOMICS(space, cells, value) \
    RMW(add, (space u32 *)&cells[0], value); \
    RMW(sub, &cells[1], value * 0x100000001); \
    RMW(max, (space i32 *)&cells[2], value - 100); \
    RMW(min, (space i64 *)&cells[3], 100 - (i64)value); \
    RMW(or, &cells[4], 1ul << value % 61); \
    RMW(xor, (space u32 *)&cells[5], value * value); \
    RMW(add, (space f32 *)&cells[6], value % 4); \
    RMW(add, (space f64 *)&cells[7], value); \
    RMW(max, (space f32 *)&cells[8], value); \
    __builtin_amdgcn_atomic_inc32((u32 *)&cells[9], 6, __ATOMIC_RELAXED, ""); \
    __builtin_amdgcn_atomic_dec32((u32 *)&cells[10], 6, __ATOMIC_RELAXED, ""); \
    RMW(add, &cells[11], __atomic_exchange_n(&cells[12], value, __ATOMIC_RELAXED)); \
    for (u64 old = 0; !__atomic_compare_exchange_n(&cells[13], &old, old + 3, 0, 0, 0);) {}

KERNEL global_atomics(GLOBAL u64 *cells) { ATOMICS(GLOBAL, cells, (u64)ID) }

KERNEL lds_atomics(GLOBAL u64 *out) {
    SHARED u64 cells[14];
    if (ITEM < 14) cells[ITEM] = 0;
    BARRIER();
    ATOMICS(__attribute__((address_space(3))), cells, (u64)ITEM)
    BARRIER();
    if (ITEM < 14) out[ITEM] = cells[ITEM];
}

// The waves take turns from the last to the first, with no barrier between them.
KERNEL waves_in_reverse(GLOBAL u32 *order) {
    SHARED u32 turn;
    if (ITEM == 0) turn = 0;
    BARRIER();
    if (ITEM % 64) return;
    u32 mine = 3 - ITEM / 64;
    while (*(volatile __attribute__((address_space(3))) u32 *)&turn != mine) {}
    order[ITEM / 64] = RMW(add, &turn, 1);
}

KERNEL grid_barrier(GLOBAL u32 *seen, GLOBAL u32 *arrived, u64 groups) {
    RMW(add, arrived, 1);
    while (LOAD(arrived) < groups) {}
    seen[GROUP] = LOAD(arrived);
}

KERNEL ask_host(GLOBAL u32 *mailbox) {
    STORE(mailbox, 1);
    while (LOAD(mailbox) != 2) __builtin_amdgcn_s_sleep(1);
    STORE(mailbox, 3);
}

KERNEL unwritten(GLOBAL u32 *out) {
    SHARED u32 cells[2];
    u32 vector, scalar;
    __asm volatile("v_mov_b32 %0, v20\ns_mov_b32 %1, s30" : "=v"(vector), "=s"(scalar) : : "v20", "s30");
    out[0] = vector;
    out[1] = scalar;
    out[2] = ((volatile __attribute__((address_space(3))) u32 *)cells)[1];
}

KERNEL count_down(void) {
    __asm volatile("s_mov_b32 s4, 10\n1: s_sub_u32 s4, s4, 1\ns_cbranch_scc0 1b" : : : "s4", "scc");
}

// One rounding mode after another, and then subnormals flushed.
KERNEL modes(GLOBAL f32 *out, GLOBAL f32 *in) {
    f32 a = in[0], b = in[1], tiny = in[2], result;
#define IN_MODE(mode, instruction, x, y) \
    __asm volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 8), " #mode "\n" instruction \
                   " %0, %1, %2" : "=v"(result) : "v"(x), "v"(y)); \
    *out++ = result;
    IN_MODE(0xf1, "v_add_f32", a, b) IN_MODE(0xf2, "v_sub_f32", a, b)
    IN_MODE(0xf3, "v_sub_f32", b, a) IN_MODE(0xf0, "v_add_f32", a, b)
    IN_MODE(0xf0, "v_mul_f32", a, tiny) IN_MODE(0xc0, "v_mul_f32", a, tiny)
}

// The input is 24 bytes long and the output 40, as far as their descriptors say.
KERNEL buffers(u32 *out, u32 *in) {
#ifdef __GFX9__
    const u32 format = 0x20000;
#elif defined(__GFX10__)
    const u32 format = 0x31014000;
#else
    const u32 format = 0x31004000;
#endif
    __amdgpu_buffer_rsrc_t from = __builtin_amdgcn_make_buffer_rsrc(in, 0, 24, format);
    __amdgpu_buffer_rsrc_t to = __builtin_amdgcn_make_buffer_rsrc(out, 0, 40, format);
    u32x2 pair = __builtin_amdgcn_raw_buffer_load_b64(from, 8 * ITEM, 8, 0);
    __builtin_amdgcn_raw_buffer_store_b64(pair.yx, to, 8 * ITEM, 0, 0);
}
