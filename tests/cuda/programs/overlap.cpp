// Copies whose two sides share bytes. Each acts as if it read all of its source first.

#include "driver.h"

enum Memory { DEVICE, PINNED, MANAGED, PAGEABLE };
enum Way { SYNC, ASYNC, GRAPH };

struct Side {
  size_t offset, pitch, height;
};

static void check_copy(Side to, Side from, size_t width, size_t rows, size_t slices, Memory memory,
                       Way way) {
  check::context = "from " + check::show(from.offset) + " to " + check::show(to.offset) +
                   ", memory " + check::show(memory) + ", way " + check::show(way);
  auto row = [](Side side, size_t y, size_t z) {
    return side.offset + (z * side.height + y) * side.pitch;
  };
  size_t bytes = std::max(row(to, rows - 1, slices - 1), row(from, rows - 1, slices - 1)) + width;
  auto before = generate(bytes, [](unsigned i) { return uint8_t(i * 2654435761u >> 24); });
  auto expected = before, pageable = before;
  for (size_t z = 0; z < slices; z++)
    for (size_t y = 0; y < rows; y++)
      std::memcpy(&expected[row(to, y, z)], &before[row(from, y, z)], width);

  CUdeviceptr start = CUdeviceptr(pageable.data());
  if (memory == DEVICE) OK(cuMemAlloc(&start, bytes));
  if (memory == PINNED) OK(cuMemAllocHost((void**)&start, bytes));
  if (memory == MANAGED) OK(cuMemAllocManaged(&start, bytes, CU_MEM_ATTACH_GLOBAL));
  OK(cuMemcpy(start, CUdeviceptr(before.data()), bytes));

  CUDA_MEMCPY3D box{};
  box.dstMemoryType = box.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
  box.dstDevice = start + to.offset, box.dstPitch = to.pitch, box.dstHeight = to.height;
  box.srcDevice = start + from.offset, box.srcPitch = from.pitch, box.srcHeight = from.height;
  box.WidthInBytes = width, box.Height = rows, box.Depth = slices;
  bool is_linear = rows * slices == 1;
  CUstream stream;
  OK(cuStreamCreate(&stream, 0));
  if (way == GRAPH) OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  if (way == SYNC)
    OK(is_linear ? cuMemcpy(box.dstDevice, box.srcDevice, width) : cuMemcpy3D(&box));
  else
    OK(is_linear ? cuMemcpyAsync(box.dstDevice, box.srcDevice, width, stream)
                 : cuMemcpy3DAsync(&box, stream));
  if (way == GRAPH) {
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphLaunch(executable, stream));
  }
  OK(cuCtxSynchronize());
  OK(cuStreamDestroy(stream));

  OK(cuMemcpy(CUdeviceptr(before.data()), start, bytes));
  EQUAL(before, expected);
  if (memory != PAGEABLE) OK(memory == PINNED ? cuMemFreeHost((void*)start) : cuMemFree(start));
}

static void check_every_way(Side to, Side from, size_t width, size_t rows = 1, size_t slices = 1) {
  for (Way way : {SYNC, ASYNC, GRAPH}) check_copy(to, from, width, rows, slices, DEVICE, way);
  for (Memory memory : {PINNED, MANAGED, PAGEABLE})
    check_copy(to, from, width, rows, slices, memory, ASYNC);
}

TEST(onto_itself) {
  start();
  check_every_way({}, {}, 4096);
  check_every_way({8, 64, 5}, {8, 64, 5}, 40, 4, 3);
}

TEST(shifted) {
  check::only_on_anywarp("CUDA leaves the result undefined");
  start();
  for (size_t shift : {1, 4000}) {
    check_every_way({shift}, {0}, 4096);
    check_every_way({0}, {shift}, 4096);
  }
  for (size_t shift : {3, 64, 64 * 7 + 3}) {
    check_every_way({shift, 64, 7}, {0, 64, 7}, 40, 6, 2);
    check_every_way({0, 64, 7}, {shift, 64, 7}, 40, 6, 2);
  }
  // The first rows move up, and the last ones down.
  check_every_way({100, 40, 20}, {0, 64, 20}, 40, 20);
  check_every_way({0, 64, 20}, {100, 40, 20}, 40, 20);
}

TEST(shifted_by_little_of_much) {
  check::only_on_anywarp("CUDA leaves the result undefined");
  start();
  check_copy({256}, {0}, (4 << 20) + 4096, 1, 1, DEVICE, ASYNC);
  check_copy({1 << 19, 1 << 19, 9}, {0, 1 << 19, 9}, 1 << 19, 9, 1, DEVICE, ASYNC);
}
