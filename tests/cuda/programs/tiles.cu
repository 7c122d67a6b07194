// Matrix products where the CPU device takes a shortcut: unrolled loops that it rolls up again, the
// processor's flush mode, and its instruction for bf16. Each result must keep its bits.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>

#include "runtime.h"

#define FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])
#define MULTIPLY(form, c)                                                                    \
  asm("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+" c(d[0]), "+" c(d[1]), "+" c(d[2]), "+" c(d[3]) : FACTORS)

// The row and the column of element `i` of a lane's result.
__host__ __device__ int row_of(int lane, int i) { return lane / 4 + i / 2 * 8; }
__host__ __device__ int column_of(int lane, int i) { return lane % 4 * 2 + i % 2; }

// A line has two steps of 8 words, and then a scale for each.
constexpr int LINE = 20, WARPS = 2;

// As in a quantised GEMM, each product is scaled by its row and its column. With CARRIED each group
// of columns also takes from the one before, so the trips depend on each other.
template <int GROUPS, bool CARRIED>
__global__ void scaled(const uint32_t* in, uint32_t* out, int rounds) {
  constexpr int WORDS = (16 * WARPS + 8 * GROUPS) * LINE;
  __shared__ uint32_t lines[WORDS];
  int lane = threadIdx.x % 32;
  const uint32_t *rows = lines + threadIdx.x / 32 * 16 * LINE, *columns = lines + 16 * WARPS * LINE;
  uint32_t sums[GROUPS][4] = {};
#pragma unroll 1
  for (int round = 0; round < rounds; round++) {
    for (int i = threadIdx.x; i < WORDS; i += 32 * WARPS) lines[i] = in[round + i];
    __syncthreads();
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
      for (int step = 0; step < 2; step++) {
        const uint32_t *x = rows + lane / 4 * LINE + lane % 4 + 8 * step, *y = columns + 8 * group * LINE;
        const uint32_t* z = y + lane / 4 * LINE + lane % 4 + 8 * step;
        uint32_t a[4] = {x[0], x[8 * LINE], x[4], x[8 * LINE + 4]}, b[2] = {z[0], z[4]}, d[4] = {};
        MULTIPLY("m16n8k32.row.col.s32.s8.s8.s32", "r");
        for (int i = 0; i < 4; i++) {
          uint32_t own = d[i] ^ rows[row_of(lane, i) * LINE + 16 + step];
          sums[group][i] = (sums[group][i] ^ own) * y[column_of(lane, i) * LINE + 16 + step] + own;
          if (CARRIED && group > 0) sums[group][i] += sums[group - 1][i];
        }
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 4 * GROUPS; i++) out[threadIdx.x * 4 * GROUPS + i] = sums[i / 4][i % 4];
}

template <int GROUPS, bool CARRIED>
static void compare_scaled() {
  check::context = __PRETTY_FUNCTION__;
  constexpr int ROUNDS = 3;
  auto words = generate((16 * WARPS + 8 * GROUPS) * LINE + ROUNDS, [](int i) { return uint32_t(i * i) * 0x9e3779b1u; });
  std::vector<uint32_t> expected(32 * WARPS * 4 * GROUPS);
  for (int round = 0; round < ROUNDS; round++)
    for (int step = 0; step < 2 * GROUPS; step++)
      for (int n = 0; n < 32 * WARPS * 4; n++) {
        int thread = n / 4, i = n % 4, group = step / 2, dot = 0;
        const uint32_t* row = &words[round + (thread / 32 * 16 + row_of(thread % 32, i)) * LINE];
        const uint32_t* column = &words[round + (16 * WARPS + 8 * group + column_of(thread % 32, i)) * LINE];
        for (int k = step % 2 * 32; k < step % 2 * 32 + 32; k++) dot += ((const int8_t*)row)[k] * ((const int8_t*)column)[k];
        uint32_t own = dot ^ row[16 + step % 2], *sum = &expected[(thread * GROUPS + group) * 4 + i];
        *sum = (*sum ^ own) * column[16 + step % 2] + own + (CARRIED && group > 0 ? sum[-4] : 0);
      }
  Buffer<uint32_t> in(words), out(expected.size());
  scaled<GROUPS, CARRIED><<<1, 32 * WARPS>>>(in, out, ROUNDS);
  EQUAL(out.read(), expected);
}

TEST(scaled_sums) {
  compare_scaled<5, false>();
  compare_scaled<8, false>();
  compare_scaled<5, true>();
}

// A is 16 lines of 8 words, and B the next 8.
__device__ void fetch(const uint32_t* in, uint32_t* a, uint32_t* b) {
  const uint32_t* own = in + threadIdx.x / 4 * 8 + threadIdx.x % 4;
  for (int i = 0; i < 4; i++) a[i] = own[i % 2 * 64 + i / 2 * 4];
  for (int i = 0; i < 2; i++) b[i] = own[128 + 4 * i];
}

// One fused multiply-add for each `k`, in increasing order.
template <class Factor>
static std::vector<float> in_order(const std::vector<Factor>& in, const std::vector<float>& c) {
  return generate(128, [&](int n) {
    float sum = c[n];
    for (int k = 0; k < 16; k++)
      sum = std::fma(float(in[16 * row_of(n / 4, n % 4) + k]), float(in[256 + 16 * column_of(n / 4, n % 4) + k]), sum);
    return sum;
  });
}

__global__ void bfloats(const uint32_t* in, float* sums) {
  uint32_t a[4], b[2];
  float* d = sums + 4 * threadIdx.x;
  fetch(in, a, b);
  MULTIPLY("m16n8k16.row.col.f32.bf16.bf16.f32", "f");
}

TEST(bfloats_of_any_size) {
  check::only_on_the_cpu("PTX leaves the order of a sum and its subnormals open");
  // The exponents of A, B and C: usual ones, the least that is safe, and subnormals in each place.
  const int cases[][3] = {{0, 0, 0}, {-50, -50, -100}, {-130, 100, -30}, {100, -130, -30}, {-70, -70, -125}, {-200, 0, -135}};
  for (auto& exponents : cases) {
    auto number = [&](int i, int exponent) { return std::ldexp((i * 37 % 1021 % 3 ? 1 : -1) * (1 + i * 37 % 127 / 128.f), exponent + i * 7 % 11); };
    auto factors = generate(384, [&](int i) { return nv_bfloat16(number(i, exponents[i / 256])); });
    auto c = generate(128, [&](int i) { return number(i, exponents[2]); });
    Buffer<nv_bfloat16> in(factors);
    Buffer<float> sums(c);
    bfloats<<<1, 32>>>((const uint32_t*)in.data, sums);
    EQUAL(sums.read(), in_order(factors, c));
  }
}

// So many `.ftz` operations put the CPU in its flush mode, in which subnormal f16 values must last.
__global__ void flushing(const uint32_t* in, float* out, float one) {
  uint32_t a[4], b[2];
  float d[4] = {}, scale = one;
#pragma unroll
  for (int i = 0; i < 300; i++) asm("mul.rn.ftz.f32 %0, %0, %1;" : "+f"(scale) : "f"(one));
  fetch(in, a, b);
  MULTIPLY("m16n8k16.row.col.f32.f16.f16.f32", "f");
  for (int i = 0; i < 4; i++) out[4 * threadIdx.x + i] = __half2float(__hmul(__float2half(d[i]), __float2half(scale)));
}

TEST(subnormal_halves_in_a_long_kernel) {
  check::only_on_the_cpu("a matrix unit may flush them");
  auto factors = generate(384, [](int i) { return half((i * 37 % 7 - 3) * (i < 256 ? 0x1p-24f : 1)); });
  Buffer<half> in(factors);
  Buffer<float> out(128);
  flushing<<<1, 32>>>((const uint32_t*)in.data, out, 1);
  EQUAL(out.read(), in_order(factors, std::vector<float>(128)));
}

// Each column has its place in a table, and its elements are `step` apart.
__global__ void by_columns(const uint32_t* in, float* out, const int* places, int step, int rows) {
  uint32_t a[4], b[2];
  float d[4] = {};
  fetch(in, a, b);
  MULTIPLY("m16n8k16.row.col.f32.f16.f16.f32", "f");
  for (int i = 0; i < 4; i++) {
    int row = row_of(threadIdx.x, i);
    if (row < rows) out[places[column_of(threadIdx.x, i)] + row * step] = d[i];
  }
}

TEST(sums_stored_by_columns) {
  auto factors = generate(384, [](int i) { return half(float(i * 37 % 11 - 5)); });
  auto sums = in_order(factors, std::vector<float>(128));
  for (int step : {1, 2})
    for (int rows : {16, 13}) {
      auto starts = generate(8, [](int i) { return i * 3 % 8 * 33; });
      std::vector<float> expected(8 * 33, -999);
      Buffer<float> out(expected);
      for (int n = 0; n < 128; n++)
        if (int row = row_of(n / 4, n % 4); row < rows) expected[starts[column_of(n / 4, n % 4)] + row * step] = sums[n];
      Buffer<half> in(factors);
      Buffer<int> places(starts);
      by_columns<<<1, 32>>>((const uint32_t*)in.data, out, places, step, rows);
      EQUAL(out.read(), expected);
    }
}
