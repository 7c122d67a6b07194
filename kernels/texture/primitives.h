// The instructions that sampling needs and C++ lacks.
#pragma once

#include "numbers.h"

// A function that the parser calls for an instruction. The compiler copies it for each value of
// its first two arguments, and drops the branches which they decide.
#define BUILT_IN extern "C" __attribute__((device, noinline))
// If it were `const` it would take from the module's 64 KiB of constants.
#define TABLE static __attribute__((device))

// A loop that is unrolled from the start, so that the arrays which it indexes stay in registers.
template <u32 COUNT = 4, class Body>
DEVICE void each(Body body) {
  if constexpr (COUNT > 1) each<COUNT - 1>(body);
  body(COUNT - 1);
}

// These end the launch.
extern "C" __attribute__((device, noreturn)) void __anywarp_bad_handle();
extern "C" __attribute__((device, noreturn)) void __anywarp_outside_surface();

DEVICE u64 descriptor_table() {
  u64 address;
  asm("mov.u64 %0, %%anywarp_descriptors;" : "=l"(address));
  return address;
}

// Keeps clang from putting in a value's place another that it knows to be equal, or from making a
// choice among values one among their addresses.
DEVICE u32 opaque(u32 value) {
  asm("mov.b32 %0, %0;" : "+r"(value));
  return value;
}

// For memory that nothing writes while the kernel runs.
template <class T>
DEVICE T read(u64 address) {
  auto pointer = (const T*)(const __attribute__((address_space(1))) T*)address;
  if constexpr (sizeof(T) == 1) return __nvvm_ldg_uc(pointer);
  else if constexpr (sizeof(T) == 2) return __nvvm_ldg_us(pointer);
  else if constexpr (sizeof(T) == 4) return __nvvm_ldg_ui(pointer);
  else if constexpr (IS_SAME<T, u64>) return __nvvm_ldg_ul(pointer);
  else if constexpr (sizeof(T) == 8) return __nvvm_ldg_ui2(pointer);
  else return __nvvm_ldg_ui4(pointer);
}

// A subnormal `x` or product counts as 0.
DEVICE f32 flushing_product(f32 x, f32 factor) { return __nvvm_mul_rn_ftz_f(x, factor); }

// It saturates, and NaN gives 0.
DEVICE i32 floor_to_int(f32 x) { return __nvvm_f2i_rm(x); }
DEVICE i32 round_to_int(f32 x) { return __nvvm_f2i_rn(x); }

DEVICE f32 trunc(f32 x) { return __builtin_truncf(x); }
DEVICE f32 floor(f32 x) { return __builtin_floorf(x); }
DEVICE u32 bits_of(f32 x) { return __builtin_bit_cast(u32, x); }
DEVICE f32 as_float(u32 bits) { return __builtin_bit_cast(f32, bits); }
DEVICE f32 power_of_two(i32 exponent) { return as_float((exponent + 127) << 23); }
DEVICE i32 sign_extend(u32 value, u32 bits) { return i32(value << (32 - bits)) >> (32 - bits); }

template <class T>
DEVICE T clamp(T x, T low, T high) {
  return min(max(x, low), high);
}

using u32x2 = u32 __attribute__((ext_vector_type(2)));
using u32x4 = u32 __attribute__((ext_vector_type(4)));

// A texel as memory has it, or four results.
struct alignas(16) Words {
  u32 at[4];
};

template <class T>
struct Triple {
  T x, y, z;
};
