// Many threads at once, and many cycles. ANYWARP_TEST_LONG=1 gives the full lengths.

#include <malloc.h>

#include <chrono>
#include <thread>

#include "driver.h"
#include "processes.h"

static bool is_long() { return std::getenv("ANYWARP_TEST_LONG"); }

static void work_once(int worker, int round, CUcontext shared) {
  CUcontext own = round % 5 == 4 ? create_context() : nullptr;
  if (!own) OK(cuCtxSetCurrent(shared));
  CUmodule module = load();
  CUstream stream;
  CUevent event;
  CUdeviceptr out;
  int threads = 32 + worker % 2, base = 1000 * worker + round;
  void* arguments[] = {&out, &base};
  OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  OK(cuEventCreate(&event, 0));
  bool pooled = round % 2;
  OK(pooled ? cuMemAllocAsync(&out, 4 * threads, stream) : cuMemAlloc(&out, 4 * threads));
  if ((worker + round) % 3) {
    OK(launch(function(module), threads, arguments, stream));
  } else {
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    OK(launch(function(module), threads, arguments, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphExecDestroy(executable));
    OK(cuGraphDestroy(graph));
  }
  std::vector<int> values(threads);
  OK(cuMemcpyDtoHAsync(values.data(), out, 4 * threads, stream));
  OK(cuEventRecord(event, stream));
  OK(cuEventSynchronize(event));
  EQUAL(values, generate(threads, [&](int i) { return base + i; }));
  OK(pooled ? cuMemFreeAsync(out, stream) : cuMemFree(out));
  OK(cuEventDestroy(event));
  OK(cuStreamDestroy(stream));
  OK(cuModuleUnload(module));
  if (own) OK(cuCtxDestroy(own));
}

TEST(sixteen_threads_at_once) {
  setenv("ANYWARP_LOG", "info", 1);
  CUcontext shared = nullptr;
  std::string log = check::capture(stderr, [&] {
    shared = start();
    auto end = std::chrono::steady_clock::now() + std::chrono::seconds(is_long() ? 60 : 1);
    auto threads = generate(16, [&](int worker) {
      return std::thread([=] {
        for (int round = 0; round < 6 || std::chrono::steady_clock::now() < end; round++)
          work_once(worker, round, shared);
      });
    });
    for (auto& thread : threads) thread.join();
  });
  check::only_on_anywarp("only anywarp logs its compilations");
  for (std::string line : {"count_up block 32x1x1 compiled", "count_up block 33x1x1 compiled"})
    CHECK(log.find(line) != log.npos && log.find(line) == log.rfind(line));
}

struct Footprint {
  long heap_bytes, resident, mappings, threads, descriptors;

  static Footprint now() {
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    return {long(heap.uordblks + heap.hblkhd), resident_kilobytes(getpid()),
            long(check::count_lines(read_file("/proc/self/maps"))),
            long(numbers_in("/proc/self/task").size()), long(numbers_in("/proc/self/fd").size())};
  }

  std::string show() const {
    return check::show(heap_bytes) + " bytes of heap, " + check::show(resident) + " KB resident, " +
           check::show(mappings) + " mappings, " + check::show(threads) + " threads, " +
           check::show(descriptors) + " descriptors";
  }

  // The allowances do not grow with the number of cycles, so a long run finds the smallest leak.
  bool is_within(const Footprint& start) const {
    return heap_bytes <= start.heap_bytes + (256 << 10) && resident <= start.resident + 8192 &&
           mappings <= start.mappings + 32 && threads <= start.threads + 1 &&
           descriptors <= start.descriptors;
  }
};

// A simulated GPU is a thousand times slower.
template <class Cycle>
static void check_flat(int full, int on_cpu, int on_gpu, Cycle cycle) {
  bool is_cpu = !std::strcmp(std::getenv("ANYWARP_DEVICE") ?: "", "cpu");
  int count = is_long() ? full : is_cpu ? on_cpu : on_gpu;
  for (int i = 0; i < count / 4; i++) cycle(i);
  Footprint start = Footprint::now(), end = start;
  for (int i = 0; i < count; i++) cycle(i);
  // Threads end a moment after their queues.
  for (int tries = 0; tries < 50 && !(end = Footprint::now()).is_within(start); tries++) usleep(100'000);
  check::context = "from " + start.show() + " to " + end.show();
  CHECK(end.is_within(start));
  std::printf("%d cycles: %s\n", count, check::context.c_str());
}

TEST(launches_leave_nothing_behind) {
  start();
  CUfunction kernel = function(load());
  CUdeviceptr out = allocate(4);
  check_flat(1'000'000, 1'000'000, 4000, [&](int i) {
    void* arguments[] = {&out, &i};
    OK(launch(kernel, 1, arguments));
    if (i % 500 == 499) EQUAL(download<int>(out, 1), {i});
  });
}

TEST(modules_leave_nothing_behind) {
  start();
  check_flat(10'000, 2000, 60, [](int) {
    CUmodule module = load(PTX_HEADER ".global .u32 table[100] = {1, 2};\n" COUNT_UP_PTX);
    check_count_up(function(module));
    OK(cuModuleUnload(module));
  });
}

TEST(contexts_leave_nothing_behind) {
  OK(cuInit(0));
  check_flat(10'000, 1000, 40, [](int) {
    CUcontext context = create_context();
    CUstream stream;
    CUevent event;
    OK(cuStreamCreate(&stream, 0));
    OK(cuEventCreate(&event, 0));
    OK(cuMemsetD8Async(allocate(100'000), 1, 16, stream));
    check_count_up(function(load()));
    OK(cuCtxDestroy(context));
  });
}
