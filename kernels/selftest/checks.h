// Accesses with each of PTX's orderings, on generic addresses.
#pragma once

#include "device.h"

DEVICE u32 block_x() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DEVICE u32 block_size() { return __nvvm_read_ptx_sreg_ntid_x(); }
DEVICE u32 grid_thread() { return block_x() * block_size() + thread_x(); }

// `form` is what follows `ld`, `st` or `atom`.
#define LOAD(form, address)                                                     \
  ({                                                                            \
    u32 found;                                                                  \
    asm volatile("ld" form ".u32 %0, [%1];" : "=r"(found) : "l"(address) : "memory"); \
    found;                                                                      \
  })
#define STORE(form, address, value) asm volatile("st" form ".u32 [%0], %1;" ::"l"(address), "r"(u32(value)) : "memory")
#define ATOMIC(form, kind, address, value)                                                              \
  ({                                                                                                    \
    auto found = value;                                                                                 \
    asm volatile("atom" form " %0, [%1], %2;" : "=" kind(found) : "l"(address), kind(value) : "memory"); \
    found;                                                                                              \
  })

DEVICE u32 compare_and_swap(u64 address, u32 expected, u32 value) {
  u32 found;
  asm volatile("atom.cas.b32 %0, [%1], %2, %3;" : "=r"(found) : "l"(address), "r"(expected), "r"(value) : "memory");
  return found;
}

// A device that never shows a store must fail the check, and not hang.
struct Patience {
  u64 nanoseconds = 30'000'000'000;
  u64 start = now();

  static DEVICE u64 now() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  }

  DEVICE bool has_run_out() const { return now() - start > nanoseconds; }
};
