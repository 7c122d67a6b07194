// Clusters of several blocks. The sizes are chosen to reach each way in which anywarp arranges
// them.
#include <cooperative_groups.h>

#include "runtime.h"

namespace cg = cooperative_groups;
using Words = std::vector<unsigned>;

struct Launch : cudaLaunchConfig_t {
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};

  Launch(dim3 grid, dim3 block, dim3 shape, size_t shared = 0, cudaStream_t stream = 0)
      : cudaLaunchConfig_t{grid, block, shared, stream, &cluster, 1} {
    cluster.val.clusterDim = {shape.x, shape.y, shape.z};
  }
};

// Intel's CPU runtime cannot run blocks side by side, and must refuse a cluster that it cannot
// fuse.
template <class... Arguments>
void skip_if_refused(const Launch& launch, void (*kernel)(Arguments...)) {
  int resident = 0;
  OK(cudaOccupancyMaxActiveClusters(&resident, kernel, &launch));
  if (resident > 0) return;
  CHECK(std::string(std::getenv("ANYWARP_DEVICE")) == "intel");
  REFUSED(cudaLaunchKernelEx(&launch, kernel, Arguments()...), cudaErrorInvalidClusterSize,
          "at once");
  check::skip("the device runs one block at a time");
}

__device__ __noinline__ void arrive() { cg::this_cluster().barrier_arrive(); }

constexpr unsigned LEAVERS = 5, ROUNDS = 3, RESULTS = 4;

// Words pass from block to block round the cluster, and within each block from its last thread to
// its first.
__global__ void pass_round(unsigned* out) {
  extern __shared__ unsigned dynamic[];
  __shared__ __align__(16) unsigned tile[32];
  __shared__ float sum;
  auto cluster = cg::this_cluster();
  unsigned thread = cg::this_thread_block().thread_rank(),
           stay = blockDim.x * blockDim.y * blockDim.z - LEAVERS;
  unsigned block = blockIdx.x + gridDim.x * blockIdx.y, bytes, value = block * 1000 + thread;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  unsigned* words = dynamic + bytes / 4 - stay;
  if (thread == 0) sum = 0;
  if (thread < 32) tile[thread] = value;
  if (thread >= stay) return;
  cluster.sync();
  atomicAdd(cluster.map_shared_rank(&sum, 0), __uint_as_float(1));
  unsigned* theirs =
      cluster.map_shared_rank(words, (cluster.block_rank() + 1) % cluster.num_blocks());
#pragma unroll 1
  for (unsigned round = 0; round < ROUNDS; round++) {
    words[thread] = value;
    __syncthreads();
    value = words[stay - 1 - thread];
    cluster.sync();
    theirs[thread] = value;
    arrive();
    cluster.barrier_wait();
    value = words[thread];
  }
  unsigned loaded = 0, row = __cvta_generic_to_shared(tile + (7 - thread % 8) * 4);
  if (thread < 32)
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                 : "=r"(loaded)
                 : "r"(row)
                 : "memory");
  out += (block * stay + thread) * RESULTS;
  out[0] = value, out[1] = __float_as_uint(sum), out[2] = loaded;
  out[3] = __isGlobal(theirs) + 2 * __isShared(theirs) + 4 * __isShared(words) +
           8 * cluster.query_shared_rank(theirs);
}

// The clusters are rows of `size` blocks.
Words passed_round(dim3 grid, unsigned threads, unsigned size) {
  Words expected;
  for (unsigned block = 0, stay = threads - LEAVERS; block < grid.x * grid.y; block++)
    for (unsigned thread = 0, rank = block % size; thread < stay; thread++) {
      unsigned giver = block - rank + (rank + (size - 1) * ROUNDS) % size;
      unsigned loaded = thread < 32 ? block * 1000 + (7 - thread / 4) * 4 + thread % 4 : 0;
      expected.insert(expected.end(),
                      {giver * 1000 + stay - 1 - thread, rank == 0 ? size * stay : 0, loaded,
                       4 + 8 * ((rank + 1) % size)});
    }
  return expected;
}

TEST(blocks_that_fit_one_multiprocessor) {
  Words expected = passed_round(dim3(6, 2), 64, 3);
  Buffer<unsigned> out(expected.size());
  Launch launch(dim3(6, 2), dim3(8, 4, 2), 3, 1500);
  OK(cudaLaunchKernelEx(&launch, pass_round, out.data));
  EQUAL(out.read(), expected);
}

// There are more clusters than the workspace has slots for on a small device, and a graph uses
// those again.
TEST(blocks_with_much_shared_memory) {
  constexpr int SHARED = 96 << 10;
  OK(cudaFuncSetAttribute(pass_round, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED));
  Launch launch(dim3(8, 5), 40, 2, SHARED, new_stream());
  skip_if_refused(launch, pass_round);
  int largest = 0;
  OK(cudaOccupancyMaxPotentialClusterSize(&largest, pass_round, &launch));
  CHECK(largest >= 2 && largest <= 8);
  Words expected = passed_round(launch.gridDim, 40, 2);
  Buffer<unsigned> out(expected.size());
  OK(cudaLaunchKernelEx(&launch, pass_round, out.data));
  EQUAL(out.read(), expected);

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaMemset(out, 0, out.count * 4));
  OK(cudaStreamBeginCapture(launch.stream, cudaStreamCaptureModeGlobal));
  OK(cudaLaunchKernelEx(&launch, pass_round, out.data));
  OK(cudaStreamEndCapture(launch.stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, launch.stream));
  EQUAL(out.read(), expected);
}

// The blocks pass different numbers of their own barriers on the way to the cluster's.
__global__ void __cluster_dims__(4) rotate(unsigned* out) {
  __shared__ unsigned words[2][64];
  auto cluster = cg::this_cluster();
  unsigned rank = cluster.block_rank(), thread = threadIdx.x;
  words[0][thread] = blockIdx.x * 100 + thread;
  for (unsigned round = 0; round < 2 * rank; round++) {
    __syncthreads();
    words[~round & 1][thread] = words[round & 1][(thread + 33) % 64];
  }
  cluster.sync();
  out[blockIdx.x * 64 + thread] = cluster.map_shared_rank(words[0], 3 - rank)[thread];
  cluster.sync();
}

TEST(blocks_that_take_different_ways) {
  Words expected;
  for (unsigned at = 0; at < 8 * 64; at++)
    expected.push_back((at / 64 ^ 3) * 100 + (at + 66 * (3 - at / 64 % 4)) % 64);
  Buffer<unsigned> out(expected.size());
  rotate<<<8, 64>>>(out);
  EQUAL(out.read(), expected);
}

// It only meets, so its shared memory stays its own. A barrier that counts keeps its blocks from
// being fused.
__global__ void __cluster_dims__(1, 2) meet(unsigned* cells, unsigned* out) {
  __shared__ unsigned own[64];
  unsigned block = blockIdx.x * gridDim.y + blockIdx.y;
  own[threadIdx.x] = block * 100 + threadIdx.x;
  unsigned odd = __syncthreads_count(threadIdx.x % 2);
  cells[block * 64 + threadIdx.x] = own[63 - threadIdx.x] + odd;
  cg::this_cluster().sync();
  out[block * 64 + threadIdx.x] = cells[(block ^ 1) * 64 + threadIdx.x];
}

TEST(blocks_that_only_meet) {
  Launch launch(dim3(3, 4), 64, dim3(1, 2));
  skip_if_refused(launch, meet);
  Words expected;
  for (unsigned at = 0; at < launch.gridDim.x * launch.gridDim.y * 64; at++)
    expected.push_back((at / 64 ^ 1) * 100 + 63 - at % 64 + 32);
  Buffer<unsigned> cells(expected.size()), out(expected.size());
  meet<<<launch.gridDim, 64>>>(cells, out);
  EQUAL(out.read(), expected);
}

__global__ void ranks(unsigned* out) { out[blockIdx.x] = cg::this_cluster().block_rank(); }

TEST(shapes_and_attributes) {
  Buffer<unsigned> out(16);
  auto run = [&](unsigned blocks, unsigned size) {
    Launch launch(blocks, 1, size);
    return cudaLaunchKernelEx(&launch, ranks, out.data);
  };
  REFUSED(run(5, 2), cudaErrorInvalidClusterSize, "ranks", "5x1x1", "2x1x1");
  REFUSED(run(16, 16), cudaErrorInvalidClusterSize, "1 to 8 blocks");
  OK(cudaFuncSetAttribute(ranks, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  REFUSED(run(17, 17), cudaErrorInvalidClusterSize, "1 to 16 blocks");
  STATUS(cudaGetLastError(), cudaErrorInvalidClusterSize);
  EQUAL(out.read(), Words(16));

  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  void* arguments[] = {&out.data};
  cudaKernelNodeParams params{(void*)ranks, 16, 1, 0, arguments};
  cudaLaunchAttributeValue value{};
  value.clusterDim = {16, 1, 1};
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &params));
  OK(cudaGraphKernelNodeSetAttribute(node, cudaLaunchAttributeClusterDimension, &value));
  OK(cudaGraphKernelNodeSetParams(node, &params));
  value = {};
  OK(cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeClusterDimension, &value));
  EQUAL(value.clusterDim.x, 16u);
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, 0));
  EQUAL(out.read(), Words({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}));

  OK(cudaFuncSetAttribute(ranks, cudaFuncAttributeRequiredClusterWidth, 4));
  OK(cudaFuncSetAttribute(ranks, cudaFuncAttributeRequiredClusterHeight, 1));
  OK(cudaFuncSetAttribute(ranks, cudaFuncAttributeRequiredClusterDepth, 1));
  REFUSED(run(4, 2), cudaErrorInvalidClusterSize, "requires 4x1x1");
  REFUSED(cudaFuncSetAttribute(meet, cudaFuncAttributeRequiredClusterWidth, 4),
          cudaErrorNotPermitted, "meet");
  cudaFuncAttributes attributes;
  OK(cudaFuncGetAttributes(&attributes, meet));
  CHECK(attributes.clusterDimMustBeSet && attributes.requiredClusterHeight == 2);
}
