// One thread writes a word, or waits until a word passes a test.

#include "device.h"

// The waits have the numbers of CUDA's flags.
enum class Action : u64 { AtLeast, Equal, And, Nor, Write };

// A narrow word goes to the high half, where its sign is.
DEVICE u64 acquire(u64 address, bool is_wide) {
  u64 wide;
  u32 narrow;
  if (is_wide) asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(wide) : "l"(address) : "memory");
  else asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(narrow) : "l"(address) : "memory");
  return is_wide ? wide : u64(narrow) << 32;
}

KERNEL(1) anywarp_stream_value(u64 address, u64 value, Action action, u64 bytes) {
  const bool is_wide = bytes == 8;
  if (action == Action::Write) {
    if (is_wide) asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
    else asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(address), "r"(u32(value)) : "memory");
    return;
  }
  const u64 unused = is_wide ? 0 : 0xffffffff, wanted = is_wide ? value : value << 32;
  auto passes = [=](u64 word) {
    if (action == Action::AtLeast) return i64(word - wanted) >= 0;
    if (action == Action::Equal) return word == wanted;
    return action == Action::And ? (word & wanted) != 0 : ~(word | wanted | unused) != 0;
  };
  while (!passes(acquire(address, is_wide))) {}
}
