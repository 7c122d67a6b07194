// Each way in which the CPU device loads and stores, on each instruction set, beside the same code
// on the host. Buffers end, or start, at a page that faults.

#include <sys/mman.h>

#include "runtime.h"

using Byte = unsigned char;

#define PATTERN(name, in_bytes, out_bytes)                                        \
  struct name {                                                                   \
    static constexpr size_t IN = in_bytes, OUT = out_bytes;                       \
    __host__ __device__ static void run(int i, int n, const Byte* in, Byte* out); \
    static constexpr const char* NAME = #name;                                    \
  };                                                                              \
  __host__ __device__ inline void name::run(int i, int n, const Byte* in, Byte* out)

template <class T>
__host__ __device__ T& at(const Byte* bytes, int index) {
  return ((T*)bytes)[index];
}

PATTERN(alike_in_each_element, 16, 16) {
  uint4 x = at<uint4>(in, i);
  at<uint4>(out, i) = {x.x * n + 1, x.y * n + 1, x.z * n + 1, x.w * n + 1};
}

PATTERN(unlike_in_one_element, 16, 16) {
  uint4 x = at<uint4>(in, i);
  at<uint4>(out, i) = {x.x * n + 1, x.y * n + 1, x.z * n + 2, x.w * n + 1};
}

PATTERN(swapped_elements, 8, 8) {
  uint2 x = at<uint2>(in, i);
  at<uint2>(out, i) = {x.y * 3, x.x * 3};
}

PATTERN(an_element_with_another_use, 16, 32) {
  uint4 x = at<uint4>(in, i);
  at<uint4>(out, i) = {x.x * 3, x.y * 3, x.z * 3, x.w * 3};
  at<unsigned>(out, 4 * n + i) = x.z;
}

PATTERN(bytes_to_words, 4, 16) {
  uchar4 x = at<uchar4>(in, i);
  at<float4>(out, i) = {float(x.x), float(x.y), float(x.z), float(x.w)};
}

PATTERN(two_vectors_a_lane, 32, 32) {
  uint4 x = at<uint4>(in + 32L * i, 0), y = at<uint4>(in + 32L * i, 1);
  at<uint4>(out + 32L * i, 0) = {x.x * 5, x.y * 5, x.z * 5, x.w * 5};
  at<uint4>(out + 32L * i, 1) = {y.x * 5, y.y * 5, y.z * 5, y.w * 5};
}

PATTERN(sixteen_words_a_lane, 64, 64) {
  unsigned words[16];
  for (int k = 0; k < 16; k++) words[k] = at<unsigned>(in + 64L * i, k);
  for (int k = 0; k < 16; k++) at<unsigned>(out + 64L * i, k) = words[k * 7 % 16] + k;
}

PATTERN(a_load_between_two_stores, 4, 8) {
  at<unsigned>(out + 8L * i, 0) = at<unsigned>(in, i);
  at<unsigned>(out + 8L * i, 1) = at<Byte>(out, 8 * i + n % 4);
}

// `LANES` lanes share a struct of `BYTES`, and each takes a word that is aligned only to 2.
template <int BYTES, int LANES>
__host__ __device__ unsigned field(const Byte* in, unsigned i) {
  const Byte* block = in + size_t(i / LANES) * BYTES;
  const Byte* word = block + BYTES - 4 - (LANES - 1 - i % LANES) * 8;
  return (at<unsigned short>(word, 0) | at<unsigned short>(word, 1) << 16) + at<Byte>(block, 1);
}

PATTERN(structs_of_34, 34, 4) {
  at<unsigned>(out, i) = field<34, 4>(in + 34L * (n - (n + 3) / 4), i);
}
PATTERN(structs_of_18, 18, 4) {
  at<unsigned>(out, i) = field<18, 2>(in + 18L * (n - (n + 1) / 2), i);
}
PATTERN(structs_of_210, 210, 4) {
  at<unsigned>(out, i) = field<210, 16>(in + 210L * (n - (n + 15) / 16), i);
}
PATTERN(wide_stride, 132, 132) { at<unsigned>(out, 33 * i + 32) = at<unsigned>(in, 33 * i + 32); }
PATTERN(strided_vectors, 48, 48) { at<uint4>(out, 3 * i + 2) = at<uint4>(in, 3 * i + 2); }

PATTERN(gathers, 8, 8) {
  unsigned place = at<unsigned>(in, i) % n;
  at<size_t>(out, i) = at<size_t>(in, place) + at<unsigned>(in, 2 * place + 1) +
                       at<size_t>(in, 0) % 3 + ((const unsigned*)in)[at<size_t>(in, i) % n];
}

// nvcc unrolls the loop, and lanes make different numbers of its odd trips.
PATTERN(strided_loop, 4, 4) {
  unsigned sum = 0;
  for (int k = i % 32; k < n - i / 32 * 7; k += 32) sum = 3 * sum + at<unsigned>(in, k);
  at<unsigned>(out, i) = sum;
}

template <class Pattern>
__global__ void each(const Byte* in, Byte* out, int n, unsigned lanes) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && lanes >> i % 32 & 1) Pattern::run(i, n, in, out);
}

struct Fenced {
  Byte *mapping, *data;
  size_t length;

  Fenced(size_t bytes, bool at_end) : length((bytes + 4095) / 4096 * 4096 + 8192) {
    mapping = (Byte*)mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(mapping + 4096, length - 8192, PROT_READ | PROT_WRITE) == 0);
    data = at_end ? mapping + length - 4096 - bytes : mapping + 4096;
    for (size_t k = 0; k < bytes; k++) data[k] = (k * k * 2654435761u + bytes) >> 13;
  }
  ~Fenced() { munmap(mapping, length); }
};

template <class Pattern>
static void check_pattern(int n, unsigned lanes, bool at_end, int blocks) {
  Fenced in(Pattern::IN * n, at_end), out(Pattern::OUT * n, at_end),
      expected(Pattern::OUT * n, true);
  for (int i = 0; i < n; i++)
    if (lanes >> i % 32 & 1) Pattern::run(i, n, in.data, expected.data);
  each<Pattern><<<blocks, 64>>>(in.data, out.data, n, lanes);
  OK(cudaDeviceSynchronize());
  bool same = !std::memcmp(out.data, expected.data, Pattern::OUT * n);
  if (!same) std::fprintf(stderr, "%s: %d threads, lanes %#x\n", Pattern::NAME, n, lanes);
  CHECK(same);
}

template <class... Patterns>
static void check_patterns() {
  for (int n : {1, 45, 256, 333})
    for (unsigned lanes : {~0u, 0x9e3779b9u, 0xffff0000u})
      for (bool at_end : {false, true}) (check_pattern<Patterns>(n, lanes, at_end, 6), ...);
}

// All lanes of a warp, or none, share an address. Each old value must be given out once.
__global__ void count(unsigned* counters, unsigned* seen, float* sum, int spread) {
  if (threadIdx.x % 5 == 0) return;
  seen[atomicAdd(&counters[threadIdx.x % spread], 1) * spread + threadIdx.x % spread] += 1;
  atomicAdd(sum, float(threadIdx.x));
}

static void check_atomics(int spread) {
  Buffer<unsigned> counters(spread), seen(8 * 40);
  Buffer<float> sum(1);
  count<<<8, 50>>>(counters, seen, sum, spread);
  EQUAL(counters.read(), std::vector<unsigned>(spread, 8 * 40 / spread));
  EQUAL(seen.read(), std::vector<unsigned>(8 * 40, 1));
  EQUAL(sum.read()[0], 8.0f * (49 * 25 - 225));
}

static void check_on(const char* instructions) {
  check::only_on_the_cpu("its kernels use the host's pages");
  setenv("ANYWARP_CPU_ISA", instructions, 1);
  check_patterns<alike_in_each_element, unlike_in_one_element, swapped_elements,
                 an_element_with_another_use, bytes_to_words, two_vectors_a_lane,
                 sixteen_words_a_lane, a_load_between_two_stores, structs_of_34, structs_of_18,
                 structs_of_210, wide_stride, strided_vectors, gathers, strided_loop>();
  // A grid this large stores past the cache, where the lanes fill whole lines.
  for (bool at_end : {false, true}) check_pattern<two_vectors_a_lane>(333, ~0u, at_end, 1 << 18);
  for (int spread : {1, 2}) check_atomics(spread);
}

TEST(sse2) { check_on("sse2"); }
TEST(avx2) { check_on("avx2"); }
TEST(avx512) { check_on("avx512+vbmi"); }
