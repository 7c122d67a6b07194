// Sets a graph's condition. `translate/augment/src/conditions.rs` describes handles and slots.

#include "device.h"

struct Slot {
  u64 handle;
  u32 value;
};

extern "C" __attribute__((device, noinline, weak)) void cudaGraphSetConditional(u64 handle, u32 value) {
  if (handle >> 60 != 0xc || handle % 16 != 0) __builtin_trap();
  auto* slot = (__attribute__((address_space(1))) Slot*)(handle << 16 >> 16);
  if (slot->handle != handle) __builtin_trap();
  slot->value = value;
}
