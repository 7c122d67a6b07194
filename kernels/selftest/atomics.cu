// Every thread applies each kind of atomic to the same few cells.

#include "checks.h"

// `atomics.rs` has what each cell of eight bytes must hold afterwards.
constexpr u32 CELLS = 10;

DEVICE void contend_for(u64 cells, u32 thread) {
  ATOMIC(".add.u32", "r", cells, thread);
  ATOMIC(".add.u64", "l", cells + 8, u64(thread) << 24);
  ATOMIC(".add.f32", "f", cells + 16, 1.0f);
  ATOMIC(".add.f64", "d", cells + 24, double(thread));
  ATOMIC(".max.u32", "r", cells + 32, thread);
  ATOMIC(".min.s32", "r", cells + 40, -thread);
  ATOMIC(".or.b32", "r", cells + 48, 1u << thread % 31);
  ATOMIC(".xor.b64", "l", cells + 56, u64(thread) * thread * thread);
  ATOMIC(".inc.u32", "r", cells + 64, 99u);
  u32 expected = 0;
  for (Patience patience; thread % 8 == 0 && !patience.has_run_out();) {
    const u32 found = compare_and_swap(cells + 72, expected, expected + 3);
    if (found == expected) break;
    expected = found;
  }
}

KERNEL(256) contend(u64 cells) { contend_for(cells, grid_thread()); }

KERNEL(256) contend_in_block(u64 results) {
  SHARED u64 cells[CELLS];
  if (thread_x() < CELLS) cells[thread_x()] = 0;
  barrier();
  contend_for(u64(cells), thread_x());
  barrier();
  if (thread_x() < CELLS) store_global(results + 8 * thread_x(), cells[thread_x()]);
}
