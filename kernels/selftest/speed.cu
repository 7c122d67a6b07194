// One kernel that memory limits, and one that arithmetic does.

#include "checks.h"

using Words = u32 __attribute__((vector_size(16)));

KERNEL(256) copy(u64 to, u64 from) {
  store_global(to + 16 * u64(grid_thread()), load_global<Words>(from + 16 * u64(grid_thread())));
}

// Each round is `CHAINS * STEPS` fused operations. With a `factor` of 1 a thread counts them.
KERNEL(256) multiply_add(u64 results, u64 rounds, u64 factor) {
  constexpr int CHAINS = 4, STEPS = 16;
  float sums[CHAINS];
#pragma unroll
  for (int chain = 0; chain < CHAINS; chain++) sums[chain] = thread_x() + chain;
  const float scale = u32(factor);
  for (u32 round = 0; round < u32(rounds); round++) {
#pragma unroll
    for (int step = 0; step < CHAINS * STEPS; step++) sums[step % CHAINS] = __builtin_fmaf(sums[step % CHAINS], scale, scale);
  }
  u32 total = 0;
#pragma unroll
  for (int chain = 0; chain < CHAINS; chain++) total += u32(sums[chain]) - (thread_x() + chain);
  store_global(results + 4 * grid_thread(), total);
}
