// Threads that hand values to each other, and to the host.

#include "checks.h"

extern "C" __attribute__((device)) int vprintf(const char* format, const char* arguments);

// `ordering.rs` has the same order.
enum class Way : u64 { Fences, AcquireAndRelease, BypassingAccesses, Atomics };

// Each block has this many bytes of `slots`: a word for each thread, and in other cache lines two flags.
constexpr u64 SLOT = 512, FLAG = 256, ARRIVED = 384;

template <Way WAY>
DEVICE bool is_raised(u64 flag) {
  if (WAY == Way::Fences) return LOAD(".volatile.global", flag);
  if (WAY == Way::AcquireAndRelease) return LOAD(".acquire.gpu.global", flag);
  if (WAY == Way::Atomics) return ATOMIC(".global.add.u32", "r", flag, 0u);
  // CUB's grid barrier polls so.
  __nvvm_membar_cta();
  return LOAD(".global.cg", flag);
}

template <Way WAY>
DEVICE void relay_by(u64 slot) {
  const u64 word = slot + 4 * thread_x();
  // This brings the old values into the nearest cache. The next block gets a moment to do the same.
  if (LOAD(".global", word) + LOAD(".global", slot + FLAG) == ~0u) __builtin_trap();
  barrier();
  if (thread_x() == 0) {
    ATOMIC(".global.exch.b32", "r", slot + ARRIVED, 1u);
    for (Patience moment{5'000'000}; !is_raised<Way::Atomics>(slot + SLOT + ARRIVED) && !moment.has_run_out();) {}
  }
  for (Patience patience; thread_x() == 0 && !is_raised<WAY>(slot + FLAG) && !patience.has_run_out();) {}
  if (WAY == Way::Fences || WAY == Way::Atomics) __nvvm_membar_gl();
  barrier();

  const u32 value = WAY == Way::BypassingAccesses ? LOAD(".global.cg", word) : LOAD(".global", word);
  STORE(".global", word + SLOT, value + thread_x() + 1);
  if (WAY != Way::AcquireAndRelease) __nvvm_membar_gl();
  barrier();
  if (thread_x() != 0) return;
  const u64 next = slot + SLOT + FLAG;
  if (WAY == Way::Fences) STORE(".volatile.global", next, 1);
  if (WAY == Way::AcquireAndRelease) STORE(".release.gpu.global", next, 1);
  if (WAY == Way::BypassingAccesses) STORE(".global.cg", next, 1);
  if (WAY == Way::Atomics) ATOMIC(".global.exch.b32", "r", next, 1u);
}

// Each block waits for the one that started before it, adds to that one's words, and passes them on.
KERNEL(WARP) relay(u64 tickets, u64 slots, Way way) {
  SHARED u32 ticket;
  if (thread_x() == 0) ticket = ATOMIC(".global.add.u32", "r", tickets, 1u);
  barrier();
  const u64 slot = slots + SLOT * ticket;
  if (way == Way::Fences) relay_by<Way::Fences>(slot);
  if (way == Way::AcquireAndRelease) relay_by<Way::AcquireAndRelease>(slot);
  if (way == Way::BypassingAccesses) relay_by<Way::BypassingAccesses>(slot);
  if (way == Way::Atomics) relay_by<Way::Atomics>(slot);
}

// The lanes of a warp compete too.
KERNEL(64) count_under_lock(u64 lock, u64 counter) {
  for (Patience patience; !patience.has_run_out();) {
    if (compare_and_swap(lock, 0, 1) != 0) continue;
    __nvvm_membar_gl();
    STORE(".global", counter, LOAD(".global", counter) + 1);
    __nvvm_membar_gl();
    ATOMIC(".exch.b32", "r", lock, 0u);
    return;
  }
}

// In each round a thread takes the value of one in the next warp.
KERNEL(1024) rotate(u64 results, u64 rounds) {
  SHARED u32 values[1024];
  u32 value = thread_x();
  for (u64 round = 0; round < rounds; round++) {
    values[thread_x()] = value;
    barrier();
    value = values[(u32(thread_x()) + WARP + 1) % block_size()];
    barrier();
  }
  store_global(results + 4 * grid_thread(), value);
}

KERNEL(256) increment(u64 to, u64 from) {
  store_global(to + 4 * grid_thread(), load_global<u32>(from + 4 * grid_thread()) + 1);
}

KERNEL(256) publish(u64 words, u64 flag) {
  store_global<u32>(words + 4 * thread_x(), thread_x() + 1);
  __nvvm_membar_sys();
  barrier();
  if (thread_x() == 0) STORE(".volatile.global", flag, 1);
}

KERNEL(WARP) print(u64 format, u64 arguments) {
  store_global<u32>(arguments + 8 * block_x(), block_x());
  vprintf((const char*)format, (const char*)(arguments + 8 * block_x()));
}

KERNEL(WARP) stop(u64 thread) {
  if (grid_thread() == thread) __builtin_trap();
}
