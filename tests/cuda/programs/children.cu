// Launches from a kernel, and the rest of the device runtime. Compiling is most of a case's time,
// so the cases share few kernels and one shape of block.

#include "runtime.h"

using std::vector;

// A log starts with its length.
__device__ void note(int* log, int value) { log[1 + atomicAdd(log, 1)] = value; }

__global__ void leaf(int* log, int value) { note(log, value); }

static vector<int> entries(const Buffer<int>& log) {
  vector<int> all = log.read();
  return {all.begin() + 1, all.begin() + 1 + all[0]};
}

// Notes 1 to 8 in the only order that its streams allow. Generation 0 is the host's launch.
__global__ void family(int* log, int generation) {
  if (generation == 1) {
    leaf<<<1, 1, 0, cudaStreamTailLaunch>>>(log, 4);
    note(log, 2);
    leaf<<<1, 1, 0, cudaStreamFireAndForget>>>(log, 3);
  } else if (generation == 2) {
    leaf<<<1, 1>>>(log, 7);
  } else {
    family<<<1, 1, 0, cudaStreamTailLaunch>>>(log, 2);
    leaf<<<1, 1, 0, cudaStreamTailLaunch>>>(log, 8);
    note(log, 1);
    family<<<1, 1>>>(log, 1);
    leaf<<<1, 1>>>(log, 5);
    cudaStream_t stream;
    cudaEvent_t event;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaEventRecord(event, 0);
    cudaStreamWaitEvent(stream, event, 0);
    leaf<<<1, 1, 0, stream>>>(log, 6);
    cudaEventDestroy(event);
    cudaStreamDestroy(stream);
  }
  if (cudaError_t error = cudaGetLastError()) note(log, -error);
}

TEST(a_parent_ends_with_its_descendants) {
  const vector<int> expected{1, 2, 3, 4, 5, 6, 7, 8, 9};
  cudaStream_t first = new_stream(cudaStreamNonBlocking), second = new_stream();
  cudaEvent_t start, end;
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&end));

  Buffer<int> legacy(20), waiting(20), captured(40), beside(20);
  family<<<1, 1>>>(legacy, 0);
  leaf<<<1, 1>>>(legacy, 9);
  EQUAL(entries(legacy), expected);

  // The launch does not wait, and another stream follows its event.
  OK(cudaEventRecord(start, first));
  Gate gate(first);
  family<<<1, 1, 0, first>>>(waiting, 0);
  OK(cudaEventRecord(end, first));
  OK(cudaStreamWaitEvent(second, end));
  leaf<<<1, 1, 0, second>>>(waiting, 9);
  STATUS(cudaEventQuery(end), cudaErrorNotReady);
  STATUS(cudaStreamQuery(second), cudaErrorNotReady);
  gate.open();
  OK(cudaStreamSynchronize(second));
  OK(cudaStreamQuery(second));
  EQUAL(entries(waiting), expected);
  float milliseconds;
  OK(cudaEventElapsedTime(&milliseconds, start, end));
  CHECK(milliseconds > 0);

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  family<<<1, 1, 0, first>>>(captured, 0);
  leaf<<<1, 1, 0, first>>>(captured, 9);
  OK(cudaStreamEndCapture(first, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  Gate before_graph(first);
  OK(cudaGraphLaunch(executable, first));
  before_graph.open();
  family<<<1, 1, 0, second>>>(beside, 0);
  leaf<<<1, 1, 0, second>>>(beside, 9);
  OK(cudaStreamDestroy(second));
  OK(cudaGraphLaunch(executable, first));
  OK(cudaDeviceSynchronize());
  EQUAL(entries(captured), generate(18, [](int i) { return 1 + i % 9; }));
  EQUAL(entries(beside), expected);
}

struct Odd {
  char letter;
  double scale;
  short padding[700];
};

__global__ void square(int* out, char offset, Odd odd) {
  extern __shared__ int values[];
  values[threadIdx.x] = threadIdx.x + offset + odd.letter;
  __syncthreads();
  out[blockIdx.y * blockDim.x + threadIdx.x] = values[blockDim.x - 1 - threadIdx.x] * odd.scale;
}

__global__ void spread(int* out) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  square<<<dim3(1, 2), 3, 12>>>(out + 6 * thread, thread, {1, 2.0});
}

// Far deeper than the 24 levels of CUDA 11.
__global__ void descend(int* log, int depth) {
  note(log, depth);
  if (depth) descend<<<1, 1, 0, depth % 2 ? cudaStreamTailLaunch : 0>>>(log, depth - 1);
}

TEST(wide_and_deep_families) {
  Buffer<int> out(6 * 80), log(42);
  spread<<<2, 40>>>(out);
  EQUAL(out.read(), generate(6 * 80, [](int i) { return 2 * (2 - i % 3 + i / 6 + 1); }));
  descend<<<1, 1>>>(log, 40);
  EQUAL(entries(log), generate(41, [](int i) { return 40 - i; }));
}

__constant__ char letters[9] = "abcdefgh";

// As its own child, it frees what the parent allocated.
__global__ void move_memory(char* out, char* heap, int bytes) {
  if (heap) {
    out[63] = cudaFree(heap) == cudaSuccess ? '!' : '?';
    return;
  }
  cudaMalloc(&heap, 64);
  cudaMemsetAsync(heap, 0x100 + '.', 64);
  cudaMemcpyAsync(heap, letters, 8, cudaMemcpyDeviceToDevice);
  cudaMemcpy2DAsync(heap + 8, 4, heap, 2, 2, 2, cudaMemcpyDefault);
  cudaMemset2DAsync(heap + 16, 4, 'x', 3, 2);
  cudaMemset3DAsync({heap + 24, 2, 2, 2}, 'y', {1, 1, 2});
  cudaMemcpy3DParms box{};
  box.srcPtr = {heap, 2, 2, 2}, box.srcPos = {1, 0, 0};
  box.dstPtr = {heap + 32, 3, 3, 3}, box.dstPos = {0, 1, 0};
  box.extent = {1, 2, 2}, box.kind = cudaMemcpyDeviceToDevice;
  cudaMemcpy3DAsync(&box);
  cudaMemcpyAsync(out, heap, bytes, cudaMemcpyDeviceToDevice, cudaStreamTailLaunch);
  move_memory<<<1, 1, 0, cudaStreamTailLaunch>>>(out, heap, 0);
  out[62] = cudaGetLastError();
}

TEST(copies_and_sets) {
  auto& out = *new Buffer<char>(64);  // It cannot be freed after the fault.
  move_memory<<<1, 1>>>(out, nullptr, 48);
  vector<char> got = out.read();
  EQUAL(std::string(got.data()), std::string("abcdefghab..cd..xxx.xxx.y...y......b..d.....f..h"));
  EQUAL(got[62], 0);
  EQUAL(got[63], '!');

  check::only_on_anywarp("a copy's range is checked");
  auto past_the_end = [&] {
    move_memory<<<1, 1>>>(out, nullptr, 65);
    return cudaDeviceSynchronize();
  };
  REFUSED(past_the_end(), cudaErrorIllegalAddress, "move_memory", "illegal address");
}

__global__ void __launch_bounds__(64) bounded(int* log) { note(log, 1); }

enum Mistake {
  NO_BLOCKS,
  LARGE_BLOCK,
  SHARED,
  FUNCTION,
  STREAM,
  FLAGS,
  TAIL_EVENT,
  DIRECTION,
  LOCAL,
  TAILS,
  HEAP
};

__device__ __noinline__ void make(Mistake mistake, int* log, cudaStream_t host_stream) {
  auto kernel = mistake == FUNCTION ? (void (*)(int*))log : bounded;
  cudaStream_t stream = mistake == STREAM  ? host_stream
                        : mistake == TAILS ? cudaStreamTailLaunch
                                           : 0;
  cudaEvent_t event;
  int local;
  void* memory;
  if (mistake == FLAGS) {
    cudaStreamCreateWithFlags(&stream, cudaStreamDefault);
  } else if (mistake == TAIL_EVENT) {
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaEventRecord(event, cudaStreamTailLaunch);
  } else if (mistake == DIRECTION || mistake == LOCAL) {
    cudaMemcpyAsync(log, mistake == LOCAL ? &local : log + 1, 4,
                    mistake == LOCAL ? cudaMemcpyDeviceToDevice : cudaMemcpyHostToDevice);
  } else if (mistake == HEAP) {
    cudaMalloc(&memory, size_t(1) << 40);
  } else {
#pragma unroll 1
    for (int left = mistake == TAILS ? 33 : 1; left; left--)
      kernel<<<mistake != NO_BLOCKS, mistake == LARGE_BLOCK ? 65 : 1,
               mistake == SHARED ? 49 << 10 : 0, stream>>>(log);
  }
}

// Only thread 1 errs. Each thread peeks at its last error, and then takes it twice.
__global__ void errs(Mistake mistake, int* log, cudaStream_t host_stream, int* seen, char* name) {
  if (threadIdx.x == 1) make(mistake, log, host_stream);
  __syncthreads();
  seen += 3 * threadIdx.x;
  seen[0] = cudaPeekAtLastError(), seen[1] = cudaGetLastError(), seen[2] = cudaGetLastError();
  if (threadIdx.x != 1) return;
  for (auto* at = cudaGetErrorName(cudaError_t(seen[0])); *at;) *name++ = *at++;
  for (auto* at = cudaGetErrorString(cudaError_t(seen[0])); *at;) *name++ = *at++;
}

TEST(bad_calls_fail_for_their_thread) {
  check::only_on_anywarp("CUDA leaves some of these undefined");
  OK(cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 32));
  cudaStream_t stream = new_stream();
  struct {
    Mistake mistake;
    cudaError_t error;
    const char* word;
  } const cases[] = {{NO_BLOCKS, cudaErrorInvalidConfiguration, "grid"},
                     {LARGE_BLOCK, cudaErrorInvalidConfiguration, "block"},
                     {SHARED, cudaErrorInvalidValue, "shared memory"},
                     {FUNCTION, cudaErrorInvalidDeviceFunction, "not a kernel"},
                     {STREAM, cudaErrorInvalidResourceHandle, "stream"},
                     {FLAGS, cudaErrorInvalidValue, "flags"},
                     {TAIL_EVENT, cudaErrorInvalidValue, "events"},
                     {DIRECTION, cudaErrorInvalidMemcpyDirection, "copy"},
                     {LOCAL, cudaErrorInvalidValue, "local"},
                     {TAILS, cudaErrorLaunchPendingCountExceeded, "PendingLaunchCount"},
                     {HEAP, cudaErrorMemoryAllocation, nullptr}};
  for (auto& it : cases) {
    check::context = "mistake " + check::show(it.mistake);
    Buffer<int> log(40), seen(9);
    Buffer<char> name(200);
    auto run = [&] {
      errs<<<1, 3>>>(it.mistake, log, stream, seen, name);
      return cudaDeviceSynchronize();
    };
    if (it.word)
      REFUSED(run(), cudaSuccess, "errs", it.word);
    else
      OK(run());
    EQUAL(seen.read(), vector<int>{0, 0, 0, it.error, it.error, 0, 0, 0, 0});
    EQUAL(entries(log).size(), size_t(it.mistake == TAILS ? 32 : 0));
    EQUAL(std::string(name.read().data()),
          std::string(cudaGetErrorName(it.error)) + cudaGetErrorString(it.error));
  }
}

// Notes a value and any error. Without a graph it relaunches its own, while the log is short.
__global__ void launcher(int* log, int value, cudaGraphExec_t graph, cudaStream_t stream) {
  note(log, value);
  if (graph || *log < 5) cudaGraphLaunch(graph ? graph : cudaGetCurrentGraphExec(), stream);
  if (cudaError_t error = cudaGetLastError()) note(log, -error);
}

TEST(kernels_launch_graphs) {
  cudaStream_t stream = new_stream();
  auto captured = [&](auto work) {
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    OK(cudaStreamEndCapture(stream, &graph));
    return graph;
  };
  auto made = [&](bool is_for_device, auto work) {
    cudaGraphInstantiateParams params{};
    if (is_for_device)
      params.flags = cudaGraphInstantiateFlagDeviceLaunch | cudaGraphInstantiateFlagUpload;
    params.uploadStream = stream;
    cudaGraphExec_t executable;
    OK(cudaGraphInstantiateWithParams(&executable, captured(work), &params));
    return executable;
  };
  Buffer<int> log(20), copy(20);
  auto notes = [&](int value) { leaf<<<1, 1, 0, stream>>>(log, value); };
  auto launches = [&](int value, cudaGraphExec_t graph, cudaStream_t into) {
    launcher<<<1, 1, 0, stream>>>(log, value, graph, into);
  };
  auto run = [&](cudaGraphExec_t executable) {
    OK(cudaMemsetAsync(log, 0, sizeof(int), stream));
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaGraphExecDestroy(executable));
    notes(9);
    return cudaStreamSynchronize(stream);
  };

  // A tail launch follows its whole graph, that graph's children, and their tail launches.
  auto grandchild = made(true, [&] { notes(4); });
  auto child = made(true, [&] { launches(3, grandchild, cudaStreamGraphTailLaunch); });
  auto tail = made(true, [&] {
    notes(5);
    OK(cudaMemcpyAsync(copy, log, 20 * sizeof(int), cudaMemcpyDefault, stream));
  });
  OK(run(made(false, [&] {
    launches(1, tail, cudaStreamGraphTailLaunch);
    launches(2, child, cudaStreamGraphFireAndForget);
  })));
  EQUAL(entries(log), {1, 2, 3, 4, 5, 9});
  EQUAL(entries(copy), {1, 2, 3, 4, 5});
  unsigned long long flags;
  OK(cudaGraphExecGetFlags(tail, &flags));
  EQUAL(flags, cudaGraphInstantiateFlagDeviceLaunch);

  // Each launch has the graph as it was uploaded before it.
  auto parent =
      made(false, [&] { launches(1, grandchild, cudaStreamGraphFireAndForgetAsSibling); });
  OK(cudaMemsetAsync(log, 0, sizeof(int), stream));
  Gate gate(stream);
  OK(cudaGraphLaunch(parent, stream));
  cudaGraphExecUpdateResultInfo result;
  OK(cudaGraphExecUpdate(grandchild, captured([&] { notes(7); }), &result));
  OK(cudaGraphUpload(grandchild, stream));
  OK(cudaGraphLaunch(parent, stream));
  gate.open();
  EQUAL(entries(log), {1, 4, 1, 7});

  OK(run(made(true, [&] { launches(1, nullptr, cudaStreamGraphTailLaunch), notes(2); })));
  EQUAL(entries(log), {1, 2, 1, 2, 1, 2, 9});

  check::only_on_anywarp("CUDA does not say how each of these fails");
  auto fails = [&](bool is_for_device, cudaGraphExec_t graph, cudaStream_t into, const char* word) {
    auto executable = made(is_for_device, [&] { launches(1, graph, into); });
    REFUSED(run(executable), cudaSuccess, "launcher", word);
    EQUAL(entries(log), {1, -cudaErrorInvalidValue, 9});
  };
  OK(cudaGraphExecDestroy(child));
  fails(false, child, cudaStreamGraphTailLaunch, "uploaded");
  fails(false, parent, cudaStreamGraphTailLaunch, "uploaded");
  fails(false, tail, 0, "streams for graphs");
  fails(true, nullptr, cudaStreamGraphFireAndForget, "itself");
  cudaGraph_t graph =
      captured([&] { notes(1), cudaLaunchHostFunc(stream, [](void*) {}, nullptr); });
  REFUSED(cudaGraphInstantiate(&child, graph, cudaGraphInstantiateFlagDeviceLaunch),
          cudaErrorInvalidValue, "type Host");
}

struct Answers {
  int device, devices, processors, blocks, no_blocks, version;
  size_t heap, pending;
  cudaFuncCache cache;
  cudaFuncAttributes kernel;
  cudaError_t error;
};

__global__ void ask(Answers* to) {
  cudaGetDevice(&to->device);
  cudaGetDeviceCount(&to->devices);
  cudaRuntimeGetVersion(&to->version);
  cudaDeviceGetAttribute(&to->processors, cudaDevAttrMultiProcessorCount, to->device);
  cudaDeviceGetLimit(&to->heap, cudaLimitMallocHeapSize);
  cudaDeviceGetLimit(&to->pending, cudaLimitDevRuntimePendingLaunchCount);
  cudaDeviceGetCacheConfig(&to->cache);
  cudaFuncGetAttributes(&to->kernel, bounded);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&to->blocks, bounded, 64, 20000);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&to->no_blocks, bounded, 65, 0);
  to->error = cudaGetLastError();
}

TEST(queries_agree_with_the_hosts) {
  Buffer<Answers> answers(1);
  ask<<<1, 1>>>(answers);
  EQUAL(answers.read()[0].pending, 2048u);
  OK(cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 100000));
  OK(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
  OK(cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, 30000));
  ask<<<1, 1>>>(answers);
  Answers got = answers.read()[0], host;
  OK(cudaGetDeviceCount(&host.devices));
  OK(cudaDeviceGetAttribute(&host.processors, cudaDevAttrMultiProcessorCount, 0));
  OK(cudaDeviceGetLimit(&host.heap, cudaLimitMallocHeapSize));
  OK(cudaFuncGetAttributes(&host.kernel, bounded));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&host.blocks, bounded, 64, 20000));
  OK(got.error);
  EQUAL(got.device, 0);
  EQUAL(got.devices, host.devices);
  CHECK(got.version >= 13000);
  EQUAL(got.processors, host.processors);
  EQUAL(got.heap, host.heap);
  EQUAL(got.pending, 100000u);
  EQUAL(got.cache, cudaFuncCachePreferL1);
  EQUAL(got.kernel.maxThreadsPerBlock, 64);
  EQUAL(got.kernel.maxDynamicSharedSizeBytes, 30000);
  EQUAL(got.kernel.ptxVersion, host.kernel.ptxVersion);
  EQUAL(got.kernel.binaryVersion, host.kernel.binaryVersion);
  CHECK(got.blocks >= 1 && got.blocks <= host.blocks);
  EQUAL(got.no_blocks, 0);
}
