// What CUDA's headers would give: qualifiers, ids, barriers, shuffles and global memory.
//
// Kernels take addresses as integers. Each of their parameters is made of 64-bit words, which the
// host packs in order.
#pragma once

#define DEVICE __attribute__((device, always_inline)) inline
// For a lambda that is too large for the compiler to inline by itself.
#define INLINE __attribute__((always_inline))
#define SHARED __attribute__((shared))
#define KERNEL(threads) extern "C" __attribute__((global, launch_bounds(threads))) void

using i8 = signed char;
using i32 = int;
using i64 = long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;

template <class A, class B>
constexpr bool IS_SAME = __is_same(A, B);

constexpr int WARP = 32;

template <class T>
DEVICE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
DEVICE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

DEVICE i64 thread_x() { return u32(__nvvm_read_ptx_sreg_tid_x()); }
DEVICE i64 thread_y() { return u32(__nvvm_read_ptx_sreg_tid_y()); }

// The first parameter of a library's kernel. The host cuts a large grid into several launches.
struct Grid {
  i64 first[3];

  DEVICE i64 block_x() const { return first[0] + u32(__nvvm_read_ptx_sreg_ctaid_x()); }
  DEVICE i64 block_y() const { return first[1] + u32(__nvvm_read_ptx_sreg_ctaid_y()); }
  DEVICE i64 block_z() const { return first[2] + u32(__nvvm_read_ptx_sreg_ctaid_z()); }
};

DEVICE void barrier() { __nvvm_bar_sync(0); }

template <class T>
DEVICE T load_global(u64 address) {
  return *(const __attribute__((address_space(1))) T*)address;
}

template <class T>
DEVICE void store_global(u64 address, T value) {
  *(__attribute__((address_space(1))) T*)address = value;
}

template <class T, class Shuffle>
DEVICE T shuffle_words(T value, Shuffle shuffle) {
  struct Words {
    i32 at[sizeof(T) / 4];
  } words = __builtin_bit_cast(Words, value);
#pragma unroll
  for (i32& word : words.at) word = shuffle(word);
  return __builtin_bit_cast(T, words);
}

// What another lane has. The whole warp takes part, here and below.
template <class T>
DEVICE T shuffle(T value, i32 lane) {
  return shuffle_words(value, [=](i32 word) { return __nvvm_shfl_sync_idx_i32(-1, word, lane, 31); });
}

// Calls `merge` with the value of one partner after another, so that all lanes end with what all had.
template <class T, class Merge>
DEVICE void reduce_warp(const T& value, Merge merge) {
#pragma unroll
  for (i32 distance = WARP / 2; distance > 0; distance /= 2) {
    auto of_partner = [=](i32 word) { return __nvvm_shfl_sync_bfly_i32(-1, word, distance, 31); };
    merge(shuffle_words(value, of_partner));
  }
}
