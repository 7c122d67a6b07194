// Bulk copies with tensor maps, against a model that moves one byte at a time.
#include <cooperative_groups.h>
#include <cuda.h>

#include <algorithm>
#include <array>

#include "runtime.h"

using Bytes = std::vector<unsigned char>;
using Words = std::vector<unsigned>;
constexpr int TILE = 4096, TENSOR = 1 << 15, UNTOUCHED = 0xee;

#define ASM(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define LOAD "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void expect(unsigned barrier, unsigned bytes) {
  ASM("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;",
      "r"(barrier), "r"(bytes));
}

__device__ void await(unsigned barrier) {
  ASM("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra L; }",
      "r"(barrier));
}

// One lane loads a box on its own. Another stores it elsewhere, under a guard, so that its warp
// helps.
__global__ void move(const __grid_constant__ CUtensorMap from, const CUtensorMap* to, int3 at,
                     unsigned bytes, unsigned char* seen) {
  __shared__ __align__(1024) unsigned char tile[TILE];
  __shared__ uint64_t barrier;
  for (int byte = threadIdx.x; byte < TILE; byte += blockDim.x) tile[byte] = UNTOUCHED;
  ASM("fence.proxy.async;", );
  __syncthreads();
  if (threadIdx.x == 0) {
    expect(shared(&barrier), bytes);
    ASM("prefetch.tensormap [%1];" LOAD " [%0], [%1, {%2, %3, %4}], [%5];", "r"(shared(tile)),
        "l"(&from), "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared(&barrier)));
  }
  __syncthreads();
  await(shared(&barrier));
  for (int byte = threadIdx.x; byte < TILE; byte += blockDim.x) seen[byte] = tile[byte];
  ASM("{ .reg .pred p; setp.eq.u32 p, %5, 3;"
      "@p cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4]; }"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
      "l"(to), "r"(max(at.x, 0)), "r"(max(at.y, 0)), "r"(at.z), "r"(shared(tile)),
      "r"(threadIdx.x));
}

struct Tiling {
  CUtensorMapDataType type;
  unsigned element;
  std::array<cuuint32_t, 3> box;
  int3 at;
  int swizzle = 0, fills_with_nan = 0;
  std::array<cuuint32_t, 3> steps = {1, 1, 1};
  static constexpr cuuint64_t SIZES[] = {45, 19, 3}, STRIDES[] = {400, 8000};

  CUresult encode(CUtensorMap* map, void* tensor, int rank = 3) const {
    return cuTensorMapEncodeTiled(map, type, rank, tensor, SIZES, STRIDES, box.data(), steps.data(),
                                  CU_TENSOR_MAP_INTERLEAVE_NONE, CUtensorMapSwizzle(swizzle),
                                  CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                  CUtensorMapFloatOOBfill(fills_with_nan));
  }

  // Gives `visit` each byte's place in the tile and in the tensor, or -1. Returns how many there
  // are.
  template <class Visit>
  unsigned walk(int3 corner, Visit visit) const {
    unsigned count = 0;
    for (int z = corner.z; z < corner.z + int(box[2]); z += steps[2])
      for (int y = corner.y; y < corner.y + int(box[1]); y += steps[1])
        for (int x = corner.x; x < corner.x + int(box[0]); x++)
          for (unsigned byte = 0; byte < element; byte++, count++) {
            bool is_inside =
                unsigned(x) < SIZES[0] && unsigned(y) < SIZES[1] && unsigned(z) < SIZES[2];
            unsigned line = count / 128 % (1 << swizzle);
            visit(count ^ line * 16,
                  is_inside ? int(x * element + byte + y * STRIDES[0] + z * STRIDES[1]) : -1);
          }
    return count;
  }
};

TEST(boxes) {
  const Tiling tilings[] = {
      {CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, {48, 5, 2}, {16, 16, 2}},
      {CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, {64, 16, 1}, {-8, -3, 1}, 3, 1},
      {CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4, {16, 9, 3}, {32, 4, 0}, 2},
      {CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8, {4, 16, 2}, {42, 8, 1}, 1},
      {CU_TENSOR_MAP_DATA_TYPE_UINT32, 4, {12, 11, 3}, {4, 10, 0}, 0, 0, {1, 3, 2}},
      {CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, {8, 2, 1}, {INT32_MAX - 15, INT32_MIN, 0}},
  };
  Bytes values(TENSOR);
  for (int at = 0; at < TENSOR; at++) values[at] = at * 2654435761u >> 20;
  Buffer<unsigned char> source(values), seen(TILE);
  for (const Tiling& tiling : tilings) {
    check::context = "tiling " + check::show(&tiling - tilings);
    Bytes tile(TILE, UNTOUCHED), stored(TENSOR, 7);
    Buffer<unsigned char> target(stored);
    CUtensorMap from, to;
    OK(tiling.encode(&from, source));
    to = from;
    OK(cuTensorMapReplaceAddress(&to, target));
    Buffer<CUtensorMap> in_global(std::vector<CUtensorMap>{to});
    unsigned bytes = tiling.walk(tiling.at, [&](int place, int at) {
      tile[place] = at >= 0 ? values[at] : !tiling.fills_with_nan ? 0 : place % 2 ? 0x7f : 0xf7;
    });
    tiling.walk({std::max(tiling.at.x, 0), std::max(tiling.at.y, 0), tiling.at.z},
                [&](int place, int at) {
                  if (at >= 0) stored[at] = tile[place];
                });
    move<<<1, 40>>>(from, in_global, tiling.at, bytes, seen);
    EQUAL(seen.read(), tile);
    EQUAL(target.read(), stored);
  }
}

TEST(bad_maps) {
  OK(cudaFree(nullptr));
  CUtensorMap map;
  void* source = nullptr;
  Tiling bad{CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, {64, 16, 1}, {}, 2};
  REFUSED(bad.encode(&map, source), CUDA_ERROR_INVALID_VALUE, "128 bytes", "swizzle");
  check::only_on_anywarp("a GPU gives another error, or none");
  bad.swizzle = CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B;
  REFUSED(bad.encode(&map, source), CUDA_ERROR_NOT_SUPPORTED, "swizzle");
  // A box larger than shared memory, a map of another rank, and no map at all.
  bad.swizzle = 0, bad.box[1] = 256;
  OK(bad.encode(&map, source));
  std::vector<CUtensorMap> maps(3, map);
  bad.box[1] = 1;
  OK(bad.encode(&maps[1], source, 2));
  std::memset(&maps[2], 0xff, sizeof map);
  for (const CUtensorMap& map : maps) {
    move<<<1, 40>>>(map, nullptr, {}, 16, nullptr);
    REFUSED(cudaDeviceSynchronize(), cudaErrorLaunchFailure, "move");
    OK(cudaDeviceReset());
  }
}

#define REPLACE(field, bits, operands)                                                     \
  ASM("tensormap.replace.tile." field ".shared::cta.b1024.b" #bits " [%0], " operands ";", \
      "r"(shared(draft)), "l"(tensor))

// A map is made from zeros. Each block loads something for both, and each adds a row to other
// memory.
__global__ void __cluster_dims__(2)
    share(CUtensorMap* map, unsigned* tensor, unsigned* sums, unsigned* seen) {
  __shared__ __align__(128) unsigned draft[32], tile[32];
  __shared__ uint64_t barrier;
  auto cluster = cooperative_groups::this_cluster();
  unsigned lane = threadIdx.x;
  map += blockIdx.x;
  draft[lane] = tile[lane] = 1;
  __syncwarp();
  if (lane == 0) {
    ASM("st.bulk.shared::cta [%0], 128, 0;", "r"(shared(draft)));
    REPLACE("global_address", 64, "%1");
    REPLACE("rank", 32, "1");
    REPLACE("elemtype", 32, "2");
    REPLACE("global_stride", 64, "0, 32");
    REPLACE("global_dim", 32, "0, 8");
    REPLACE("global_dim", 32, "1, 8");
    REPLACE("box_dim", 32, "0, 4");
    REPLACE("box_dim", 32, "1, 1");
    REPLACE("element_stride", 32, "0, 1");
    REPLACE("element_stride", 32, "1, 1");
    expect(shared(&barrier), 64 + 16);
  }
  ASM("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
      "[%0], [%1], 128;"
      "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;",
      "l"(map), "r"(shared(draft)));
  cluster.sync();
  if (lane == 0 && blockIdx.x == 0)
    ASM("cp.async.bulk.tensor.2d.shared::cluster.global.tile::gather4.mbarrier::complete_tx::bytes."
        "multicast::cluster"
        " [%0], [%1, {4, 3, 9, 0, 2}], [%2], %3;",
        "r"(shared(tile)), "l"(map), "r"(shared(&barrier)), "h"(short(3)));
  if (lane == 0 && blockIdx.x == 1)
    ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1], 16, [%2], %3;",
        "r"(shared(tile + 16)), "l"(tensor), "r"(shared(&barrier)), "h"(short(3)));
  await(shared(&barrier));
  seen[blockIdx.x * 32 + lane] = tile[lane];
  if (lane == 0)
    ASM("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {4, 7}], [%1];"
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.max.f16 [%2], [%1], 16;"
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u64 [%2 + 16], [%1], 16;"
        "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
        "l"(map), "r"(shared(tile)), "l"(sums));
  cluster.sync();
}

TEST(maps_from_kernels_multicasts_and_reductions) {
  Words values(64);
  for (int at = 0; at < 64; at++) values[at] = 100 + at;
  Buffer<unsigned> tensor(values), sums(Words{0xbc000081, 129, 0x3c000000, 1, ~0u, 0, 5, 6}),
      seen(64);
  Buffer<CUtensorMap> maps(2);
  share<<<2, 32>>>(maps, tensor, sums, seen);
  Words tile{128, 129, 130, 131, 0,   0,   0,   0,   104, 105,
             106, 107, 120, 121, 122, 123, 100, 101, 102, 103};
  tile.resize(32, 1);
  Words both = tile;
  both.insert(both.end(), tile.begin(), tile.end());
  EQUAL(seen.read(), both);
  for (int at = 0; at < 4; at++) values[60 + at] += 2 * tile[at];
  EQUAL(tensor.read(), values);
  EQUAL(sums.read(), Words({0x81, 129, 0x3c000082, 131, 255, 259, 265, 268}));
}
