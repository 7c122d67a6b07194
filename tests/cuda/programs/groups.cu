// Cooperative Groups, cooperative launches, libcu++'s barriers and pipelines, and the device's heap.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "runtime.h"

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

// The sum of the numbers from `first` to `last`.
static int series(int first, int last) { return (first + last) * (last - first + 1) / 2; }

__global__ void in_groups(int* out) {
  auto block = cg::this_thread_block();
  int t = block.thread_rank();
  auto eight = cg::tiled_partition<8>(block);
  auto two_warps = cg::tiled_partition<64>(block);
  out[t] = cg::reduce(eight, t, cg::plus<int>());
  out[128 + t] = cg::inclusive_scan(eight, t);
  out[256 + t] = cg::reduce(two_warps, t, cg::plus<int>());
  out[384 + t] = cg::exclusive_scan(two_warps, t);
  auto alike = cg::labeled_partition(cg::tiled_partition<32>(block), t % 4);
  out[512 + t] = cg::reduce(alike, t, cg::greater<int>()) * 100 + alike.thread_rank();
}

TEST(tiles_reduce_and_scan) {
  Buffer<int> out(640);
  in_groups<<<1, 128>>>(out);
  EQUAL(out.read(), generate(640, [](int i) {
          int t = i % 128;
          int expected[] = {series(t & ~7, t | 7), series(t & ~7, t), series(t & ~63, t | 63),
                            series(t & ~63, t) - t, (t | 28) * 100 + t % 32 / 4};
          return expected[i / 128];
        }));
}

constexpr int TILE = 64, TILES = 5;

// Three ways to stage tiles in shared memory. Each adds up the tiles, back to front.
__global__ void staged(const int* in, int* out) {
  __shared__ alignas(16) int tiles[2][TILE];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cg::this_thread_block();
  int t = threadIdx.x, mirror = TILE - 1 - t;
  cuda::aligned_size_t<16> bytes(sizeof tiles[0]);
  if (t == 0) init(&barrier, TILE);

  for (int i = 0; i < TILES; i++) {
    cg::memcpy_async(block, tiles[0], in + i * TILE, sizeof tiles[0]);
    cg::wait(block);
    out[t] += tiles[0][mirror];
    block.sync();
  }

  for (int i = 0; i < TILES; i++) {
    cuda::memcpy_async(block, tiles[0], in + i * TILE, bytes, barrier);
    barrier.arrive_and_wait();
    out[TILE + t] += tiles[0][mirror];
    barrier.wait(barrier.arrive());
  }

  auto pipeline = cuda::make_pipeline(block, &state);
  for (int i = 0, fetched = 0; i < TILES; i++) {
    for (; fetched < min(i + 2, TILES); fetched++) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, tiles[fetched % 2], in + fetched * TILE, bytes, pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    out[2 * TILE + t] += tiles[i % 2][mirror];
    pipeline.consumer_release();
  }
}

TEST(asynchronous_copies_barriers_and_pipelines) {
  Buffer<int> in(generate(TILES * TILE, [](int i) { return i; })), out(3 * TILE);
  staged<<<1, TILE>>>(in, out);
  EQUAL(out.read(), generate(3 * TILE, [](int i) {
          return TILES * (TILE - 1 - i % TILE) + TILE * series(0, TILES - 1);
        }));
}

constexpr int THREADS = 64, ROUNDS = 3;

// Each round, a thread takes the value of one in the next block.
__global__ void rotate(int* values) {
  auto grid = cg::this_grid();
  if (!grid.is_valid()) return;
  int i = grid.thread_rank(), count = grid.size();
  values[i] = i;
  for (int round = 0; round < ROUNDS; round++) {
    grid.sync();
    int next = values[(i + THREADS + 1) % count];
    grid.sync();
    values[i] = next;
  }
}

static std::vector<int> rotated(int blocks) {
  int count = blocks * THREADS;
  return generate(count, [=](int i) { return (i + ROUNDS * (THREADS + 1)) % count; });
}

static int attribute(cudaDeviceAttr which) {
  int value;
  OK(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

static cudaError_t launch_rotate(int blocks, int* values, cudaStream_t stream = 0) {
  void* arguments[] = {&values};
  return cudaLaunchCooperativeKernel((void*)rotate, blocks, THREADS, arguments, 0, stream);
}

static int resident_blocks() {
  int each;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, rotate, THREADS, 0));
  return each * attribute(cudaDevAttrMultiProcessorCount);
}

TEST(grid_synchronisation) {
  int blocks = resident_blocks();
  Buffer<int> first(blocks * THREADS), second(blocks * THREADS), third(blocks * THREADS);
  rotate<<<blocks, THREADS>>>(first);
  EQUAL(first.read(), std::vector<int>(blocks * THREADS));
  if (!attribute(cudaDevAttrCooperativeLaunch)) {
    REFUSED(launch_rotate(1, first), cudaErrorNotSupported, "rotate", "cooperative");
    return;
  }
  REFUSED(launch_rotate(blocks + 1, first), cudaErrorCooperativeLaunchTooLarge, "rotate");
  cudaGetLastError();

  // Two streams at once, each with a grid that fills the device.
  cudaLaunchAttribute cooperative{cudaLaunchAttributeCooperative};
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config{dim3(blocks), dim3(THREADS), 0, new_stream(), &cooperative, 1};
  cudaStream_t other = new_stream();
  for (int i = 0; i < 2; i++) {
    OK(launch_rotate(blocks, first, other));
    OK(cudaLaunchKernelEx(&config, rotate, second.data));
  }
  EQUAL(first.read(), rotated(blocks));
  EQUAL(second.read(), rotated(blocks));

  cudaGraph_t graph;
  cudaGraphExec_t replay;
  OK(cudaStreamBeginCapture(other, cudaStreamCaptureModeGlobal));
  OK(launch_rotate(blocks, third, other));
  OK(cudaStreamEndCapture(other, &graph));
  OK(cudaGraphInstantiate(&replay, graph));
  for (int i = 0; i < 2; i++) OK(cudaGraphLaunch(replay, other));
  EQUAL(third.read(), rotated(blocks));
}

__global__ void occupy(volatile int* started, volatile int* released) {
  started[blockIdx.x] = 1;
  while (!*released) {}
}

TEST(grid_synchronisation_while_another_stream_is_busy) {
  if (!attribute(cudaDevAttrCooperativeLaunch)) check::skip("the device has no cooperative launch");
  int blocks = resident_blocks();
  Buffer<int> loaded(THREADS), values(blocks * THREADS);
  OK(launch_rotate(1, loaded));
  EQUAL(loaded.read(), rotated(1));
  volatile int *started = pinned<int>(blocks), *released = pinned<int>(1);
  occupy<<<blocks, 1, 0, new_stream()>>>(started, released);
  for (int i = 0; i < blocks; i++)
    while (!started[i]) sched_yield();
  cudaStream_t stream = new_stream();
  OK(launch_rotate(blocks, values, stream));
  // A GPU may wait for the other kernel to end. The CPU has threads in reserve.
  const char* device = std::getenv("ANYWARP_DEVICE");
  if (device && !std::strcmp(device, "cpu")) OK(cudaStreamSynchronize(stream));
  *released = 1;
  EQUAL(values.read(), rotated(blocks));
}

struct Node {
  Node* next;
  int* numbers;
};

__global__ void build_lists(Node** lists) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int n = 0; n <= i % 4; n++) lists[i] = new Node{lists[i], new int[1 + i]};
  for (Node* node = lists[i]; node; node = node->next) node->numbers[0] = node->numbers[i] = i;
}

__global__ void sum_and_delete(Node** lists, int* sums) {
  int i = threadIdx.x;
  for (Node *node = lists[i], *next; node; node = next) {
    sums[i] += node->numbers[0] + node->numbers[i], next = node->next;
    delete[] node->numbers;
    delete node;
  }
}

// 1 if the block is there, aligned and usable, and 0 if it is null.
__global__ void try_block(size_t bytes, size_t alignment, int* outcome) {
  void* before = malloc(1);
  volatile char* block = (char*)__nv_aligned_device_malloc(bytes, alignment);
  if (block) block[0] = block[bytes - 1] = 1;
  *outcome = block ? block[0] + (size_t(block) & (alignment - 1)) : 0;
  free((void*)block);
  free(before);
}

TEST(the_heap) {
  size_t limit;
  OK(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
  EQUAL(limit, size_t(8) << 20);
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 1 << 20));
  OK(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
  EQUAL(limit, size_t(4) << 20);
  Buffer<Node*> lists(96);
  Buffer<int> sums(96), outcomes(4);
  build_lists<<<3, 32>>>(lists);
  sum_and_delete<<<1, 96>>>(lists, sums);
  EQUAL(sums.read(), generate(96, [](int i) { return 2 * i * (1 + i % 4); }));
  try_block<<<1, 1>>>(100, 256, outcomes);
  try_block<<<1, 1>>>(5000, 1 << 16, outcomes + 1);
  try_block<<<1, 1>>>(8 << 20, 16, outcomes + 2);
  try_block<<<1, 1>>>(check::on_system_driver() ? 2 << 20 : (4 << 20) - 1024, 16, outcomes + 3);
  EQUAL(outcomes.read(), {1, 1, 0, 1});
  REFUSED(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 8 << 20), cudaErrorInvalidValue, "heap");
}

__global__ void on_the_stack(int count, int* out) {
  volatile int* numbers = (int*)alloca(count * sizeof(int));
  for (int i = 0; i < count; i++) numbers[i] = i;
  *out = numbers[count / 2];
}

TEST(alloca_beyond_the_stack_traps) {
  check::only_on_anywarp("CUDA leaves an overflow undefined");
  int* out = pinned<int>(1);
  on_the_stack<<<1, 1>>>(4000, out);
  OK(cudaDeviceSynchronize());
  EQUAL(*out, 2000);
  on_the_stack<<<1, 1>>>(5000, out);
  REFUSED(cudaDeviceSynchronize(), cudaErrorLaunchFailure, "on_the_stack");
}
