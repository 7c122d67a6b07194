// The atomic updates of `cp.reduce.async.bulk`.
#pragma once
#include "routine.h"

// In the order of `tensormap.replace.elemtype`.
enum Element : u32 {
  U8,
  U16,
  U32,
  S32,
  U64,
  S64,
  F16,
  F32,
  F32_FTZ,
  F64,
  BF16,
  TF32,
  TF32_FTZ,
  ELEMENTS
};

// In the order of ptx/src/parser/tensor_copy.rs.
enum Operation : u32 { ADD, MIN, MAX, INC, DEC, AND, OR, XOR };

DEVICE u32 bytes_of(u32 element) {
  constexpr u32 TWO = 1 << U16 | 1 << F16 | 1 << BF16, EIGHT = 1 << U64 | 1 << S64 | 1 << F64;
  return element == U8 ? 1 : TWO >> element & 1 ? 2 : EIGHT >> element & 1 ? 8 : 4;
}

template <class T>
DEVICE __attribute__((address_space(3))) T& in_shared(u32 address) {
  return *(__attribute__((address_space(3))) T*)u64(address);
}

#define RED(operation, type, bits)                                                          \
  asm volatile("{ .reg .b" #bits " value; ld.shared.b" #bits " value, [%1]; red." operation \
               "." type #bits " [%0], value; }" ::"l"(to),                                  \
               "r"(from)                                                                    \
               : "memory")

#define EXTREMA(operation)             \
  if (element == U32)                  \
    RED(operation, "u", 32);           \
  else if (element == S32)             \
    RED(operation, "s", 32);           \
  else if (element == U64)             \
    RED(operation, "u", 64);           \
  else if (element == S64)             \
    RED(operation, "s", 64);           \
  else if (element == F16)             \
    RED(operation ".noftz", "f", 16);  \
  else if (element == BF16)            \
    RED(operation ".noftz", "bf", 16); \
  else                                 \
    __builtin_trap()

#define LOGIC(operation)                     \
  if (element == U32 || element == S32)      \
    RED(operation, "b", 32);                 \
  else if (element == U64 || element == S64) \
    RED(operation, "b", 64);                 \
  else                                       \
    __builtin_trap()

// Updates the element at a generic address with one in shared memory. Traps if the type lacks the
// operation.
DEVICE void reduce(u32 operation, u32 element, u64 to, u32 from) {
  if (operation == ADD) {
    if (element == U32 || element == S32)
      RED("add", "u", 32);
    else if (element == U64 || element == S64)
      RED("add", "u", 64);
    else if (element == F16)
      RED("add.noftz", "f", 16);
    else if (element == BF16)
      RED("add.noftz", "bf", 16);
    else if (element == F64)
      RED("add", "f", 64);
    else if (element >= F32)
      RED("add", "f", 32);
    else
      __builtin_trap();
  } else if (operation == MIN) {
    EXTREMA("min");
  } else if (operation == MAX) {
    EXTREMA("max");
  } else if (operation == AND) {
    LOGIC("and");
  } else if (operation == OR) {
    LOGIC("or");
  } else if (operation == XOR) {
    LOGIC("xor");
  } else if (element != U32) {
    __builtin_trap();
  } else if (operation == INC) {
    RED("inc", "u", 32);
  } else {
    RED("dec", "u", 32);
  }
}
