// A kernel that is launched in many ways is not compiled for each.

#include "log.h"
#include "runtime.h"

static bool is_cpu() { return !std::strcmp(std::getenv("ANYWARP_DEVICE") ?: "", "cpu"); }

__device__ __noinline__ unsigned place() {
  return threadIdx.x | threadIdx.y << 10 | threadIdx.z << 20;
}

// Each thread takes its neighbour's place, and counts its block and its warp.
__global__ void survey(uint3* out) {
  __shared__ unsigned places[1024];
  unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  unsigned own = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  places[own] = place();
  unsigned count = __syncthreads_count(true), lanes = __ballot_sync(~0u, true);
  out[blockIdx.x * threads + own] = {places[(own + 1) % threads], count, lanes};
}

static void check_survey(dim3 block) {
  unsigned threads = block.x * block.y * block.z;
  Buffer<uint3> out(2 * threads + 1);
  survey<<<2, block>>>(out);
  auto found = out.read();
  for (unsigned i = 0; i < 2 * threads; i++) {
    unsigned own = i % threads, next = (own + 1) % threads, row = next / block.x;
    EQUAL(found[i].x, next % block.x | row % block.y << 10 | row / block.y << 20);
    EQUAL(found[i].y, threads);
    EQUAL(found[i].z, own / 32 < threads / 32 ? ~0u : (1u << threads % 32) - 1);
  }
  EQUAL(found.back().y, 0u);
}

TEST(block_shapes_share_code) {
  Log log;
  for (unsigned threads = 1; threads <= (is_cpu() ? 256 : 4); threads++) check_survey(threads);
  for (dim3 block : {dim3(97), dim3(128), dim3(7, 5, 3), dim3(1, 2, 64), dim3(33, 2)})
    check_survey(block);
  EQUAL(log.count(" compiled "), is_cpu() ? 9 : 6);
}

TEST(a_shape_that_keeps_running_gets_its_own_code) {
  Log log;
  for (unsigned threads : {1, 2, 3, 4, 40}) check_survey(threads);
  EQUAL(log.count("40x1x1"), 0);
  Buffer<uint3> out(40 * 4096);
  while (!log.count("40x1x1 in ")) {
    for (int i = 0; i < 50; i++) survey<<<is_cpu() ? 4096 : 1, 40>>>(out);
    OK(cudaDeviceSynchronize());
  }
  check_survey(40);
  EQUAL(log.count("40x1x1"), is_cpu() ? 1 : 2);
}

// The assembly keeps each comparison as it is.
template <int CASE = 0>
__device__ void step(unsigned& value, int selector) {
  if constexpr (CASE < 20) {
    asm("{ .reg .pred p; setp.eq.s32 p, %1, %2; @p mad.lo.u32 %0, %0, 31, %2; }"
        : "+r"(value)
        : "r"(selector), "n"(CASE));
    step<CASE + 1>(value, selector);
  }
}

__global__ void choose(unsigned* out, int first, int second) {
  unsigned value = 1;
  step(value, first), step(value, second);
  out[20 * first + second] = value;
}

TEST(values_of_selectors_share_code) {
  Log log;
  Buffer<unsigned> out(400);
  for (int pair = 0; pair < 400; pair++) choose<<<1, 1>>>(out, pair / 20, pair % 20);
  EQUAL(out.read(), generate(400, [](int i) { return (31u + i / 20) * 31 + i % 20; }));
  // A few more get their own while a busy machine compiles the general form.
  int compiled = log.count(" compiled ");
  CHECK(compiled >= 13 && compiled < 40);
}
