// Kernels on the CPU start in their quick form, and the optimised one takes over.

#include "log.h"
#include "runtime.h"

constexpr int THREADS = 48;

// It is too long to be optimised at once.
__host__ __device__ unsigned mix(unsigned value) {
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
  for (int i = 0; i < 40; i++) value = (value ^ value >> 7) * 2654435761u + i;
  return value;
}

__global__ void hash(unsigned* out) { out[threadIdx.x] = mix(threadIdx.x); }

static void check_hashes(const Buffer<unsigned>& out) {
  EQUAL(out.read(), generate(THREADS, mix));
  OK(cudaMemset(out, 0, THREADS * sizeof(unsigned)));
}

// The harness runs this again and again on one cache.
TEST(one_brief_launch) {
  Buffer<unsigned> out(THREADS);
  hash<<<1, THREADS>>>(out);
  check_hashes(out);
}

TEST(a_brief_launch_costs_no_more_compiling) {
  Log log;
  test_one_brief_launch();
  usleep(300'000);
  EQUAL(log.count(" quick compiled "), 1);
  EQUAL(log.count("optimise"), 0);
}

TEST(a_graph_goes_on_when_its_kernel_is_optimised_or_cannot_be) {
  Log log;
  Buffer<unsigned> out(THREADS);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  hash<<<10'000, THREADS, 0, stream>>>(out);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  for (int after = 0; after < 3; after += log.count("optimise")) {
    OK(cudaGraphLaunch(executable, stream));
    check_hashes(out);
  }
  EQUAL(log.count(std::getenv("HAS_NO_COMPILER") ? "cannot optimise " : "optimised "), 1);
}

// Blocks are slow until the host says otherwise. With `WAITS` each waits for the next of its eight.
template <bool WAITS>
__global__ void long_launch(unsigned* visits, const unsigned* rounds) {
  unsigned value = threadIdx.x;
  for (unsigned round = *rounds; round; round--) value = mix(value);
  if (WAITS && blockIdx.x % 4096 == 0)
    while (((volatile unsigned*)visits)[blockIdx.x + 7] < THREADS) {
    }
  __syncthreads();
  atomicAdd(&visits[blockIdx.x], value == 0x12345678 ? 2 : 1);
}

template <bool WAITS>
static void check_long_launch() {
  constexpr int BLOCKS = 1 << 17;
  Log log;
  Buffer<unsigned> visits(BLOCKS);
  volatile unsigned* rounds = pinned<unsigned>(1);
  *rounds = 2000;
  long_launch<WAITS><<<BLOCKS, THREADS>>>(visits, (unsigned*)rounds);
  await([&] { return log.count("optimised "); });
  EQUAL(cudaStreamQuery(0), cudaErrorNotReady);
  *rounds = 0;
  EQUAL(visits.read(), std::vector<unsigned>(BLOCKS, THREADS));
}

TEST(a_long_launch_runs_each_block_once) { check_long_launch<false>(); }
TEST(a_long_launch_whose_blocks_wait_does_too) { check_long_launch<true>(); }

TEST(a_stuck_compiler_delays_neither_other_kernels_nor_the_exit) {
  pid_t program = in_child([] {
    Log log;
    Buffer<unsigned> out(THREADS);
    hash<<<1, THREADS>>>(out);
    check_hashes(out);
    pid_t first = child_of(getpid(), "compiler-process"), second = 0;
    std::string mark = "--detach-from=" + check::show(getpid()) + '\0';
    while (!second && !log.count("optimised ")) {
      hash<<<1000, THREADS>>>(out);
      check_hashes(out);
      for (int process : numbers_in("/proc")) {
        std::string folder = "/proc/" + check::show(process);
        // Once it has detached, and has both its threads.
        if (process != first && read_file(folder + "/cmdline").find(mark) != mark.npos &&
            read_file(folder + "/status").find("Threads:\t2") != mark.npos)
          second = process;
      }
    }
    if (second) kill(second, SIGSTOP);
    hash<<<1, THREADS + 1>>>(Buffer<unsigned>(THREADS + 1));
    hash<<<1, THREADS>>>(out);
    check_hashes(out);
    std::exit(7);
  });
  EQUAL(outcome_of(program), 7);
  await([&] {
    pid_t compiler = child_of(program, "compiler-process");
    if (compiler) kill(compiler, SIGCONT);
    return !compiler;
  });
}
