// What programs count on although PTX does not promise it, or although a compiler could overlook it.
#include <cuda.h>

#include "runtime.h"

#define BOTH __host__ __device__ inline

__device__ __noinline__ void put(int* to, int value) { *to = value; }
__device__ __noinline__ int get(const int* from) { return *from; }
__device__ __noinline__ int remainder_of(const void* address, int align) {
  return uintptr_t(address) % align;
}

// nvcc reaches the members of an aligned object with `or`, and not with `add`.
template <int ALIGN>
struct alignas(ALIGN) Aligned {
  int word[32];
};

template <int ALIGN>
__global__ void aligned_local(int* out, int index, int align) {
  Aligned<ALIGN> object = {};
  put(&object.word[16], threadIdx.x + 1);
  __syncthreads();
  out[threadIdx.x] = object.word[index] + 1000 * remainder_of(&object, align);
}

// The vote keeps memory of its own on a GPU's chip.
template <int ALIGN>
__global__ void aligned_shared(int* out, int index, int align) {
  __shared__ int before[3];
  __shared__ Aligned<ALIGN> object;
  extern __shared__ Aligned<256> dynamic[];
  put(&before[threadIdx.x % 3], 0);
  put(&object.word[16], 1), put(&dynamic->word[16], 1);
  int ones = __syncthreads_count(1) == blockDim.x;
  int strays = remainder_of(&object, align) + remainder_of(dynamic, min(align, 256));
  out[threadIdx.x] = threadIdx.x + ones * object.word[index] * dynamic->word[index] + 1000 * strays;
}

__constant__ int constant_before[3];
__constant__ Aligned<512> aligned_constant;
__device__ Aligned<2048> aligned_global;

__global__ void aligned_elsewhere(int* out, const __grid_constant__ Aligned<64> param, int align) {
  int strays = remainder_of(&param, align) + remainder_of(&aligned_constant, 8 * align) +
               remainder_of(&aligned_global, 32 * align) + get(constant_before);
  out[threadIdx.x] = threadIdx.x + get(&param.word[4]) + 1000 * strays;
}

__device__ __noinline__ int aligned_levels(int depth, int align) {
  Aligned<128> object;
  put(&object.word[16], depth);
  int deeper = depth ? aligned_levels(depth - 1, align) : 0;
  return deeper + get(&object.word[16]) + 1000 * remainder_of(&object, align);
}

__global__ void aligned_in_recursion(int* out, int depth, int align) {
  out[threadIdx.x] = threadIdx.x + aligned_levels(depth, align) - 5;
}

TEST(every_kind_of_memory_has_its_alignment) {
  auto expected = generate(96, [](int thread) { return thread + 1; });
  auto check = [&](const char* what, auto launch) {
    check::context = what;
    Buffer<int> out(96);
    launch(out.data);
    EQUAL(out.read(), expected);
  };
  check("local 128", [](int* out) { aligned_local<128><<<3, 96>>>(out, 16, 128); });
  check("local 1024", [](int* out) { aligned_local<1024><<<3, 96>>>(out, 16, 1024); });
  check("shared 128", [](int* out) { aligned_shared<128><<<3, 96, 256>>>(out, 16, 128); });
  check("shared 2048", [](int* out) { aligned_shared<2048><<<3, 96, 256>>>(out, 16, 2048); });
  check("recursion", [](int* out) { aligned_in_recursion<<<3, 96>>>(out, 3, 128); });
  for (int round = 0; round < 4; round++)
    check("others", [](int* out) { aligned_elsewhere<<<3, 96>>>(out, {0, 0, 0, 0, 1}, 64); });
}

// A pointer that walks down an array, and stops when it is below the start.
BOTH int significant_digits(const int* digits, int count) {
  const int* digit = digits + count - 1;
  while (digit >= digits && *digit == 0) digit--;
  return digit - digits + 1;
}

struct Digits {
  int digit[16];
};
__constant__ Digits constant_digits;

__global__ void walk_down(Digits param, const int* in, int count, int* out) {
  __shared__ int shared[16];
  int local[16];
  for (int i = 0; i < count; i++) local[i] = threadIdx.x % 2 ? 0 : in[i];
  if (threadIdx.x < 16) shared[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = significant_digits(local, count) + 100 * significant_digits(shared, count) +
                     10000 * significant_digits(constant_digits.digit, count) +
                     1000000 * significant_digits(param.digit, count);
}

TEST(a_pointer_may_walk_off_the_start_of_any_memory) {
  for (int digits : {0, 3}) {
    Digits number = {};
    for (int i = 0; i < digits; i++) number.digit[i] = 7;
    OK(cudaMemcpyToSymbol(constant_digits, &number, sizeof number));
    Buffer<int> in(std::vector<int>(number.digit, number.digit + 16)), out(64);
    walk_down<<<1, 64>>>(number, in, 5, out);
    EQUAL(out.read(), generate(64, [&](int t) { return digits * (1010100 + (t % 2 == 0)); }));
  }
}

// The loop makes the CPU run the warp in slices.
__global__ void shift(const unsigned* in, unsigned* out) {
  unsigned value = in[(threadIdx.x + 1) % 32], work = threadIdx.x;
  while (work < 999) work = work * work + 3;
  out[threadIdx.x] = value + (work == 0xffffffff);
}

TEST(a_warp_loads_before_it_stores_through_another_parameter) {
  Buffer<unsigned> values(generate(32, [](int i) { return 100u + i; }));
  shift<<<1, 32>>>(values, values);
  EQUAL(values.read(), generate(32, [](int i) { return 100u + (i + 1) % 32; }));
}

__device__ __noinline__ unsigned descend(int depth) {
  volatile unsigned words[16];
  words[depth & 15] = depth;
  return depth ? descend(depth - 1) * 3 + words[depth & 15] : 0;
}

__global__ void deep(unsigned* out, int depth) { out[threadIdx.x] = descend(depth - threadIdx.x); }

TEST(the_stack_is_as_large_as_the_program_asks) {
  unsigned* out = pinned<unsigned>(33);
  // The same kernel runs with the default first.
  for (auto [limit, depth] : {std::pair{1024, 4}, {128 << 10, 400}, {128 << 10, 1000}}) {
    OK(cudaDeviceSetLimit(cudaLimitStackSize, limit));
    int threads = std::min(depth, 33);
    deep<<<1, threads>>>(out, depth);
    OK(cudaDeviceSynchronize());
    for (int thread = 0; thread < threads; thread++) {
      unsigned sum = 0;
      for (int level = 1; level <= depth - thread; level++) sum = sum * 3 + level;
      EQUAL(out[thread], sum);
    }
  }
  check::only_on_anywarp("CUDA leaves an overflow undefined");
  deep<<<1, 33>>>(out, 100000);
  REFUSED(cudaDeviceSynchronize(), cudaErrorLaunchFailure, "deep", "cudaLimitStackSize");
}

__global__ void fill_the_stack(unsigned* out, size_t bytes) {
  auto* cells = (volatile unsigned*)alloca(bytes);
  cells[0] = 3;
  cells[bytes / 4 - 1] = 4;
  *out = cells[0] + cells[bytes / 4 - 1];
}

TEST(a_thread_has_the_stack_that_the_limit_reports) {
  check::only_on_anywarp("NVIDIA's driver reserves it for every thread that the GPU can hold");
  size_t limit;
  OK(cudaDeviceSetLimit(cudaLimitStackSize, 512 << 10));
  OK(cudaDeviceGetLimit(&limit, cudaLimitStackSize));
  CHECK(limit >= 120 << 10);
  Buffer<unsigned> out(1);
  // The rest is for aligning the frame.
  fill_the_stack<<<1, 1>>>(out, limit - 4352);
  EQUAL(out.read()[0], 7u);
}

// Loaded twice, so that the two functions differ only in whose variable they read.
const char* const POINTER_PTX = R"(.version 8.0
.target sm_75
.address_size 64
.global .u32 own;
.func (.param .u32 result) read() { .reg .u32 v; ld.global.u32 v, [own]; st.param.u32 [result], v; }
.entry give(.param .u64 p, .param .u32 value) {
  .reg .u64 at, f; .reg .u32 v;
  ld.param.u64 at, [p]; ld.param.u32 v, [value]; st.global.u32 [own], v;
  mov.u64 f, read; st.global.u64 [at], f;
}
.entry take(.param .u64 p, .param .u32 value) {
  .reg .u64 at, f; .reg .u32 v; .param .u32 result;
  any: .callprototype (.param .u32 _) _ ();
  ld.param.u64 at, [p]; ld.global.u64 f, [at];
  call (result), f, (), any; ld.param.u32 v, [result]; st.global.u32 [at + 8], v;
})";

TEST(a_function_of_another_module_is_never_mistaken) {
  int* memory = pinned<int>(4);
  auto launch = [&](CUmodule module, const char* name, int value) {
    CUfunction kernel;
    void* arguments[] = {&memory, &value};
    OK(cuModuleGetFunction(&kernel, module, name));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  };
  CUmodule first, second;
  OK(cuModuleLoadData(&first, POINTER_PTX));
  OK(cuModuleLoadData(&second, POINTER_PTX));
  launch(second, "give", 2), launch(first, "give", 1), launch(first, "take", 0);
  OK(cuCtxSynchronize());
  EQUAL(memory[2], 1);
  check::only_on_anywarp("NVIDIA's GPUs make the call");
  launch(second, "take", 0);
  REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "take", "its own module");
}

// Each pair of instructions stands in statements of its own, as in a header's inline functions.
#define PTX(instruction, result, a, b) asm(instruction " %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b))

__global__ void multiply_and_add(float* values) {
  float a = values[0], c = values[1], product, negated;
  PTX("mul.f32", product, a, a);
  PTX("sub.f32", values[0], product, c);
  PTX("mul.f32", product, a, values[2]);
  PTX("sub.f32", values[1], c, product);
  PTX("mul.f32", product, a, values[3]);
  asm("neg.f32 %0, %1;" : "=f"(negated) : "f"(product));
  PTX("add.f32", values[2], negated, c);
  PTX("mul.rn.f32", product, a, values[4]);
  PTX("sub.f32", values[3], product, c);
  PTX("mul.f32", product, a, values[5]);
  PTX("sub.rn.f32", values[4], product, c);
  // A product that is needed rounded is so everywhere.
  PTX("mul.f32", product, a, values[6]);
  PTX("sub.f32", values[5], product, c);
  values[6] = product;
}

TEST(a_product_and_its_sum_are_fused_unless_they_name_a_rounding) {
  const float a = 1 + 0x1p-12f, square = 1 + 0x1p-11f, lost = 0x1p-24f;
  Buffer<float> values({a, square, a, a, a, a, a});
  multiply_and_add<<<1, 1>>>(values);
  auto got = values.read();
  EQUAL(std::vector{got[0], got[1], got[3], got[4]}, std::vector{lost, -lost, 0.f, 0.f});
  check::only_on_anywarp("the rest has not been seen on NVIDIA's hardware");
  EQUAL(std::vector{got[2], got[5], got[6]}, std::vector{-lost, 0.f, square});
}

// Each row is the last moved along by one, and lanes read their neighbours' stores with no sync.
__global__ void shift_rows(int* table, int rows) {
  int lane = threadIdx.x;
  if (lane >= 16) return;
  int* row = table + lane;
  row[0] = lane, row[16] = 100 + lane;
#pragma unroll 2
  for (int made = 1; made < rows; made++, row += 32) {
    row[32] = lane == 0 ? -made : row[-1];
    row[48] = lane == 15 ? made : row[17];
  }
}

TEST(lanes_read_their_neighbours_stores_without_a_sync) {
  check::only_on_anywarp("the program has a race, which a GPU wins only in practice");
  const int rows = 31;
  std::vector<int> expected(32 * rows);
  for (int row = 0; row < rows; row++) {
    for (int lane = 0; lane < 16; lane++) {
      expected[32 * row + lane] = lane - row;
      expected[32 * row + 16 + lane] = lane + row < 16 ? 100 + lane + row : lane + row - 15;
    }
  }
  Buffer<int> table(std::vector<int>(32 * rows, 777));
  shift_rows<<<1, 32>>>(table, rows);
  EQUAL(table.read(), expected);
}

__global__ void add_doubles(double* values) { values[threadIdx.x] += values[threadIdx.x + 2]; }

// R marks a missing number so.
TEST(a_double_nan_keeps_its_payload) {
  check::only_on_the_cpu("no real GPU of the other kinds has confirmed it");
  const uint64_t missing = 0x7ff80000000007a2, two = 0x4000000000000000;
  Buffer<uint64_t> values(std::vector{missing, two, two, missing});
  add_doubles<<<1, 2>>>((double*)values.data);
  EQUAL(values.read(), (std::vector{missing, missing, two, missing}));
}
