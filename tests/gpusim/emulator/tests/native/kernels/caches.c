// A reader that has a word in its caches, and a writer that then changes it.
#include "common.h"

// Each in a line of its own.
enum { DATA = 0, READY = 64, DONE = 128, SEEN = 192 };

#define SYSTEM __MEMORY_SCOPE_SYSTEM
#define SIGNAL(flag) __scoped_atomic_store_n(cells + flag, 1, __ATOMIC_RELAXED, SYSTEM)
#define AWAIT(flag) while (!__scoped_atomic_load_n(cells + flag, __ATOMIC_RELAXED, SYSTEM)) {}
#define KEEP_ORDER() __asm volatile("" : : : "memory")

// The compiler does not see through these, so it neither merges two loads nor picks their unit.
#define IN_VECTOR(pointer) ({ GLOBAL u32 *at = pointer; __asm volatile("" : "+v"(at)); at; })
#define IN_SCALAR(pointer) ({ u64 at = (u64)(pointer); __asm volatile("" : "+s"(at)); (CONSTANT u32 *)at; })
#define PLAIN *IN_VECTOR(cells + DATA)
#define SCALAR *IN_SCALAR(cells + DATA)
#define SCOPED(scope) __scoped_atomic_load_n(IN_VECTOR(cells + DATA), __ATOMIC_RELAXED, __MEMORY_SCOPE_##scope)
#define AFTER(first, load) ({ first; KEEP_ORDER(); load; })
#define ACQUIRE(scope) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope)

// The reader is the first work-item. The writer is in the next workgroup, or else the next wave.
#define READER(name, before, after) \
    KERNEL name(GLOBAL u32 *cells) { \
        if (ID == 0) { \
            cells[SEEN] = before; \
            KEEP_ORDER(); \
            SIGNAL(READY); \
            AWAIT(DONE); \
            KEEP_ORDER(); \
            cells[SEEN + 1] = after; \
        } else if (ID == LANES) { \
            AWAIT(READY); \
            cells[DATA] = 2; \
            __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent"); \
            SIGNAL(DONE); \
        } \
    }

READER(plain, PLAIN, PLAIN)
READER(flat, PLAIN, ({ u32 *at = (u32 *)cells + DATA; __asm volatile("" : "+v"(at)); *at; }))
READER(beside_own_store, PLAIN, AFTER(cells[DATA + 1] = 7, PLAIN))
READER(wave_load, PLAIN, SCOPED(WVFRNT))
READER(workgroup_load, PLAIN, SCOPED(WRKGRP))
READER(device_load, PLAIN, SCOPED(DEVICE))
READER(system_load, PLAIN, SCOPED(SYSTEM))
READER(volatile_load, PLAIN, *(volatile GLOBAL u32 *)IN_VECTOR(cells + DATA))
READER(atomic, PLAIN, __atomic_exchange_n(cells + DATA, 3, __ATOMIC_RELAXED))
READER(wave_fence, PLAIN, AFTER(ACQUIRE("wavefront"), PLAIN))
READER(workgroup_fence, PLAIN, AFTER(ACQUIRE("workgroup"), PLAIN))
READER(device_fence, PLAIN, AFTER(ACQUIRE("agent"), PLAIN))
READER(system_fence, PLAIN, AFTER(ACQUIRE(""), PLAIN))
READER(scalar_after_fence, SCALAR, AFTER(ACQUIRE("agent"), SCALAR))
READER(scalar_invalidated, SCALAR, AFTER(ACQUIRE("agent"); __asm volatile("s_dcache_inv"), SCALAR))

// Adds to a word that has just been cached, in two ways, and to four bytes that span two lines.
KERNEL own_stores(GLOBAL u32 *cells) {
    typedef u32 __attribute__((aligned(1))) unaligned;
    for (u32 round = 0; round < 3; round++) {
        PLAIN = PLAIN + 1;
        __atomic_fetch_add(cells + DATA, PLAIN, __ATOMIC_RELAXED);
        *(GLOBAL unaligned *)IN_VECTOR((GLOBAL u32 *)((GLOBAL u8 *)cells + 126)) += 0x01010101;
    }
}

// Its argument may be stale as well, so every launch must have the same.
KERNEL copy(GLOBAL u32 *cells) {
    cells[SEEN] = PLAIN;
    cells[SEEN + 1] = SCALAR;
}
