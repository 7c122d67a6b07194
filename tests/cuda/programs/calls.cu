// Programs that would be huge with every call inlined. Most run the same function on the host too.

#include <new>

#include "runtime.h"

#define BOTH __host__ __device__
#define CALLED __host__ __device__ __noinline__

constexpr int THREADS = 70;

// Each method can reach all the others, so there are 20! ways through them that repeat none.
struct Node {
  const Node *left, *right;
  BOTH virtual unsigned value(unsigned x) const = 0;
};

template <int N>
struct Kind : Node {
  BOTH unsigned value(unsigned x) const override {
    if (!left) return x * (2 * N + 3) + N;
    unsigned first = left->value(x + N);
    if ((first + N) % 3 == 0) return first ^ x;
    return first * (N + 2) - right->value(first >> N % 5) + x;
  }
};

template <int N>
BOTH Node* make(int kind, void* place) {
  if constexpr (N > 0)
    if (kind != N) return make<N - 1>(kind, place);
  return new (place) Kind<N>;
}

BOTH int tree(int i) {
  constexpr int NODES = 15;
  alignas(Node) char room[NODES][sizeof(Node)];
#pragma unroll 1
  for (int n = 0; n < NODES; n++) {
    Node* node = make<19>((i + 7 * n) % 20, room[n]);
    node->left = 2 * n + 1 < NODES ? (Node*)room[2 * n + 1] : nullptr;
    node->right = node->left ? (Node*)room[2 * n + 2] : nullptr;
  }
  return ((Node*)room[0])->value(i);
}

extern "C" __global__ void twenty_classes(int* out) { out[threadIdx.x] = tree(threadIdx.x); }

TEST(twenty_classes) {
  Buffer<int> out(THREADS);
  twenty_classes<<<1, THREADS>>>(out);
  EQUAL(out.read(), generate(THREADS, tree));
}

// Each level has two calls of the next, of which a thread makes one. `Leaf` is thus 2^DEPTH times
// in the kernel if calls are inlined, and every level has a variable that the leaf can reach.
template <int DEPTH, class Leaf>
CALLED unsigned descend(unsigned x, unsigned* trail) {
  if constexpr (DEPTH == 0) {
    return Leaf::run(x, trail);
  } else {
    unsigned own[2] = {*trail + DEPTH, x};
    unsigned result = x * 2654435761u >> 31 ? descend<DEPTH - 1, Leaf>(x + 1, own) * 3
                                            : descend<DEPTH - 1, Leaf>(3 * x, own + 1) + *own;
    *trail ^= own[0] + 5 * own[1];
    return result;
  }
}

struct Wide {
  unsigned long long words[26];
  unsigned short half;
  unsigned char byte;
};

CALLED Wide turn(Wide in, bool flip, unsigned char by) {
  Wide out;
  for (int i = 0; i < 26; i++) out.words[i] = in.words[flip ? 25 - i : i] * (i + 2) + by;
  out.half = in.half + in.byte, out.byte = in.half ^ by;
  return out;
}

CALLED unsigned fibonacci(unsigned n) {
  return n < 2 ? n : fibonacci(n - 1) + 2 * fibonacci(n - 2);
}

struct Arithmetic {
  static BOTH unsigned run(unsigned x, unsigned* trail) {
    Wide wide = {{x, *trail}, (unsigned short)x, (unsigned char)(x >> 3)};
    wide = turn(turn(wide, x & 1, x), x & 2, 200);
    *trail += wide.words[0] + (wide.words[24] >> 20) + wide.words[25] + wide.half + wide.byte;
    return fibonacci(x % 6) + x;
  }
};

BOTH int paths(int i) {
  unsigned trail = i;
  unsigned result = descend<24, Arithmetic>(i, &trail);
  return result + trail;
}

extern "C" __global__ void many_paths(int* out) { out[threadIdx.x] = paths(threadIdx.x); }

// That covers results, arguments of each size, pointers to callers' variables, and a callee's
// stack.
TEST(many_paths) {
  Buffer<int> out(THREADS);
  many_paths<<<1, THREADS>>>(out);
  EQUAL(out.read(), generate(THREADS, paths));
}

struct Plain {
  static BOTH unsigned run(unsigned x, unsigned* trail) { return x + ++*trail; }
};

__device__ unsigned global_trails[THREADS];

__global__ void in_each_space(unsigned* out) {
  __shared__ unsigned shared[THREADS];
  unsigned i = threadIdx.x, local;
  unsigned* trail = i % 3 == 0 ? &local : i % 3 == 1 ? &shared[i] : &global_trails[i];
  *trail = i;
  unsigned first = descend<12, Plain>(i, trail);
  shared[i] = *trail;
  __syncthreads();
  local = shared[THREADS - 1 - i];
  out[i] = descend<12, Plain>(first, &local);
}

TEST(pointers_to_each_space_and_a_barrier) {
  Buffer<unsigned> out(THREADS);
  in_each_space<<<1, THREADS>>>(out);
  EQUAL(out.read(), generate(THREADS, [](unsigned i) {
          unsigned own = i, other = THREADS - 1 - i;
          descend<12, Plain>(other, &other);
          return descend<12, Plain>(descend<12, Plain>(i, &own), &other);
        }));
}

// So many `.ftz` operations put the CPU in its flush mode, which the last product must leave.
__global__ void flushing(const float* in, float* out) {
  float x = in[threadIdx.x], one = in[3], copy = x, *own = out + 3 * threadIdx.x;
#pragma unroll
  for (int i = 0; i < 300; i++) asm("mul.rn.ftz.f32 %0, %0, %1;" : "+f"(copy) : "f"(one));
  asm("mul.rn.ftz.f32 %0, %1, 0f3f000000;" : "=f"(own[0]) : "f"(copy));
  asm("mul.rn.ftz.f32 %0, %1, 0f3f800000;" : "=f"(own[1]) : "f"(x));
  own[2] = __fmul_rn(x, 0.5f);
}

TEST(subnormals_in_a_long_kernel) {
  Buffer<float> in(std::vector<float>{0x1p-130f, 0x1p-126f, 0x1p-125f, 1}), out(9);
  flushing<<<1, 3>>>(in, out);
  EQUAL(out.read(), (std::vector<float>{0, 0, 0x1p-131f, 0, 0x1p-126f, 0x1p-127f, 0x1p-126f,
                                        0x1p-125f, 0x1p-126f}));
}

enum Ending { EXIT, TRAP, OVERFLOW };
__device__ int ending, lock, turns;

// Odd threads end here. The others try to take the lock.
struct Contender {
  static BOTH unsigned run(unsigned x, unsigned* trail) {
#ifdef __CUDA_ARCH__
    if (threadIdx.x % 2) {
      if (ending == TRAP) __trap();
      if (ending == OVERFLOW) *trail = fibonacci(x | 1 << 30);
      asm volatile("exit;");
    }
    if (atomicCAS(&lock, 0, threadIdx.x + 1) == 0) __threadfence();
#endif
    return x;
  }
};

__global__ void contend(int* out) {
  unsigned trail = 0;
  do descend<10, Contender>(threadIdx.x, &trail);
  while (atomicAdd(&lock, 0) != threadIdx.x + 1);
  out[threadIdx.x] = 1;
  *(volatile int*)&turns += 1;
  __threadfence();
  atomicExch(&lock, 0);
}

TEST(a_callee_ends_some_threads_and_others_poll_in_it) {
  Buffer<int> out(std::vector<int>(12, 0));
  contend<<<1, 12>>>(out);
  EQUAL(out.read(), generate(12, [](int i) { return 1 - i % 2; }));
  int counted;
  OK(cudaMemcpyFromSymbol(&counted, turns, sizeof counted));
  EQUAL(counted, 6);
}

void fail_by(int how) {
  int* out;
  OK(cudaMalloc(&out, 2 * sizeof(int)));
  OK(cudaMemcpyToSymbol(ending, &how, sizeof how));
  contend<<<1, 2>>>(out);
  REFUSED(cudaDeviceSynchronize(), cudaErrorLaunchFailure, how == TRAP ? "trap" : "stack");
}

TEST(a_trap_in_a_callee) { fail_by(TRAP); }

TEST(a_stack_overflow_in_a_callee) {
  check::only_on_anywarp("NVIDIA's GPUs report an illegal address");
  fail_by(OVERFLOW);
}
