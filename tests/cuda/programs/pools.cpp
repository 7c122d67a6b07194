// Stream-ordered allocation, in streams and in graphs; virtual memory; advice and its attributes.
#include "ordering.h"

constexpr CUmemLocation DEVICE{CU_MEM_LOCATION_TYPE_DEVICE, 0}, HOST{CU_MEM_LOCATION_TYPE_HOST};
constexpr auto PINNED = CU_MEM_ALLOCATION_TYPE_PINNED;
constexpr auto READ_WRITE = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
constexpr char LARGER_STEPS[] = "NVIDIA's driver reserves 32 MiB at a time, and releases it later";

static size_t gauge(CUmemoryPool pool, CUmemPool_attribute which) {
  size_t bytes = 1;
  OK(cuMemPoolGetAttribute(pool, which, &bytes));
  return bytes;
}

static CUdeviceptr take(size_t bytes, CUstream stream) {
  CUdeviceptr pointer;
  OK(cuMemAllocAsync(&pointer, bytes, stream));
  return pointer;
}

template <class T = uint64_t>
T about(CUdeviceptr pointer, CUpointer_attribute which) {
  T value{};
  OK(cuPointerGetAttribute(&value, which, pointer));
  return value;
}

TEST(memory_is_reused_in_stream_order) {
  start();
  CHECK(attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED));
  CUstream stream = new_stream(), other = new_stream();
  CUdeviceptr out = zeroed(8), ordinary = zeroed(4);
  CUmemoryPool pool;
  OK(cuDeviceGetDefaultMemPool(&pool, 0));

  // Nothing here may wait for the stream.
  Gate gate(stream);
  CUdeviceptr first = take(2 * MiB, stream);
  EQUAL(about<CUmemoryPool>(first + 5, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE), pool);
  OK(cuMemsetD32Async(first, 1, 1, stream));
  OK(cuMemcpyDtoDAsync(out, first, 4, stream));
  OK(cuMemFreeAsync(first, stream));
  OK(cuMemFreeAsync(ordinary, stream));
  REFUSED(cuMemFreeAsync(first, stream), INVALID, "double free");
  CUdeviceptr apart = take(2 * MiB, other), low = take(MiB, stream), high = take(MiB, stream);
  CHECK(apart != first && low == first && high == first + MiB);
  OK(cuMemFreeAsync(high, stream)), OK(cuMemFree(apart)), OK(cuMemFreeAsync(low, stream));
  OK(cuStreamSynchronize(other));
  EQUAL(take(2 * MiB, stream), first);
  OK(cuMemsetD32Async(first, 2, 1, stream));
  REFUSED(cuMemsetD8Async(first + 1, 0, 2 * MiB, stream), INVALID, "past the end");
  ONLY_ON_ANYWARP(LARGER_STEPS) {
    EQUAL(gauge(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 2 * MiB);
    EQUAL(gauge(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 4 * MiB);
  }
  gate.open();
  CHECK(read_int(out) == 1 && read_int(first) == 2);
  REFUSED(cuMemAllocAsync(&apart, SIZE_MAX, stream), CUDA_ERROR_OUT_OF_MEMORY, "cannot allocate");
  REFUSED(cuMemPoolDestroy(pool), INVALID, "default");

  check::only_on_anywarp(LARGER_STEPS);
  // A synchronisation shrinks the pool to its threshold, and a trim below that.
  EQUAL(gauge(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 2 * MiB);
  size_t threshold = SIZE_MAX, zero = 0;
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  EQUAL(gauge(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD), threshold);
  OK(cuMemFreeAsync(first, stream));
  OK(cuStreamSynchronize(stream));
  EQUAL(take(100, other), first);
  OK(cuMemFreeAsync(first, other));
  OK(cuMemPoolTrimTo(pool, 1));
  EQUAL(gauge(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 2 * MiB);
  OK(cuMemPoolTrimTo(pool, 0));
  EQUAL(gauge(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0u);
  EQUAL(gauge(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 4 * MiB);
  REFUSED(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &threshold), INVALID, "to 0");
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &zero));
  EQUAL(gauge(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 0u);
}

TEST(pools_of_ones_own) {
  start();
  CUstream stream = new_stream(), other = new_stream();
  CUdeviceptr out = zeroed(4), first, second;
  CUmemoryPool pool, got, standard;
  CUmemPoolProps properties{PINNED, CU_MEM_HANDLE_TYPE_NONE, DEVICE, nullptr, 2 * MiB};
  OK(cuMemPoolCreate(&pool, &properties));
  OK(cuDeviceSetMemPool(0, pool));
  OK(cuDeviceGetMemPool(&got, 0));
  EQUAL(got, pool);

  // The limit is rounded up. A full pool makes one stream wait for another's free, if it may.
  Gate gate(stream);
  first = take(32 * MiB, stream);
  OK(cuMemsetD32Async(first, 1, 1, stream));
  OK(cuMemcpyDtoDAsync(out, first, 4, stream));
  OK(cuMemFreeAsync(first, stream));
  for (int allowed : {0, 1}) {
    OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &allowed));
    STATUS(cuMemAllocFromPoolAsync(&second, 4, pool, other),
           allowed ? 0 : CUDA_ERROR_OUT_OF_MEMORY);
  }
  EQUAL(second, first);
  OK(cuMemsetD32Async(second, 2, 1, other));
  STATUS(cuStreamQuery(other), CUDA_ERROR_NOT_READY);
  gate.open();

  CUmemLocation device = DEVICE, host = HOST;
  CUmemAccess_flags flags;
  CUmemAccessDesc access{DEVICE, CU_MEM_ACCESS_FLAGS_PROT_NONE};
  REFUSED(cuMemPoolSetAccess(pool, &access, 1), CUDA_ERROR_INVALID_DEVICE, "keeps full access");
  OK(cuMemPoolGetAccess(&flags, pool, &device));
  EQUAL(flags, READ_WRITE);
  OK(cuMemPoolDestroy(pool));
  REFUSED(cuMemPoolTrimTo(pool, 0), INVALID, "not a live pool");
  OK(cuMemGetMemPool(&got, &device, PINNED));
  OK(cuMemGetDefaultMemPool(&standard, &device, PINNED));
  EQUAL(got, standard);
  CHECK(read_int(out) == 1 && read_int(second) == 2);
  OK(cuMemFree(second));

  properties = {PINNED, CU_MEM_HANDLE_TYPE_NONE, HOST};
  OK(cuMemPoolCreate(&pool, &properties));
  REFUSED(cuMemSetMemPool(&device, PINNED, pool), INVALID, "another place");
  OK(cuMemSetMemPool(&host, PINNED, pool));
  OK(cuMemGetMemPool(&got, &host, PINNED));
  EQUAL(got, pool);
  access.flags = READ_WRITE;
  OK(cuMemPoolSetAccess(pool, &access, 1));
  OK(cuMemPoolGetAccess(&flags, pool, &device));
  EQUAL(flags, READ_WRITE);
  OK(cuMemAllocFromPoolAsync(&first, 4, pool, stream));
  OK(cuMemsetD32Async(first, 5, 1, stream));
  OK(cuStreamSynchronize(stream));
  EQUAL(*(int*)first, 5);

  properties.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  OK(cuMemPoolCreate(&pool, &properties));
  OK(cuMemAllocFromPoolAsync(&second, 4, pool, stream));
  EQUAL(about<unsigned>(second, CU_POINTER_ATTRIBUTE_MEMORY_TYPE), unsigned(CU_MEMORYTYPE_HOST));
  properties.location.id = 9999;
  REFUSED(cuMemPoolCreate(&pool, &properties), INVALID, "NUMA node 9999");

  OK(cuMemGetDefaultMemPool(&pool, &device, CU_MEM_ALLOCATION_TYPE_MANAGED));
  OK(cuMemAllocFromPoolAsync(&second, 4, pool, stream));
  EQUAL(about<unsigned>(second, CU_POINTER_ATTRIBUTE_IS_MANAGED), 1u);

  // A pool's memory outlives the context.
  CUdeviceptr lasting = take(4, stream);
  size_t bytes = 4, index = 0;
  CUmemcpyAttributes order{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  OK(cuMemcpyBatchAsync(&lasting, &first, &bytes, 1, &order, &index, 1, stream));
  OK(cuStreamSynchronize(stream));
  OK(cuDevicePrimaryCtxReset(0));
  start();
  EQUAL(read_int(lasting), 5);

  check::only_on_anywarp("NVIDIA's pools of host memory can be exported");
  properties = {PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, {CU_MEM_LOCATION_TYPE_HOST_NUMA}};
  REFUSED(cuMemPoolCreate(&pool, &properties), UNSUPPORTED, "export");
}

TEST(a_full_device_takes_back_what_pools_hold) {
  check::only_on_the_cpu(
      "it needs most of the device's memory, which only the CPU leaves untouched");
  check::limit_memory();
  start();
  CUmemoryPool pool;
  size_t free, threshold = SIZE_MAX;
  OK(cuMemGetInfo(&free, nullptr));
  OK(cuDeviceGetDefaultMemPool(&pool, 0));
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  CUdeviceptr pointer = take(free / 8 * 5, nullptr);
  OK(cuMemFreeAsync(pointer, nullptr));
  OK(cuCtxSynchronize());
  CHECK(gauge(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) > free / 2);
  OK(cuMemAlloc(&pointer, free / 2));
  EQUAL(gauge(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0u);
}

TEST(graphs_allocate_and_free) {
  CUcontext context = start();
  CUstream stream = new_stream();
  CUdeviceptr out = zeroed(8), temporary[2], pointer;
  auto graph_bytes = [](CUgraphMem_attribute which) {
    size_t bytes = 1;
    OK(cuDeviceGetGraphMemAttribute(0, which, &bytes));
    return bytes;
  };
  CUgraph graph = captured(stream, [&] {
    for (int i : {0, 1}) {
      temporary[i] = take(4 * MiB - i, stream);
      OK(cuMemsetD32Async(temporary[i], i + 1, 1, stream));
      OK(cuMemcpyDtoDAsync(out + 4 * i, temporary[i], 4, stream));
      OK(cuMemFreeAsync(temporary[i], stream));
    }
    REFUSED(cuMemFreeAsync(out, stream), INVALID, "allocation node");
  });
  EQUAL(temporary[0], temporary[1]);
  CUgraphExec executable = instantiate(graph), second;
  OK(cuGraphLaunch(executable, stream)), OK(cuGraphLaunch(executable, stream));
  CHECK(read_int(out) == 1 && read_int(out + 4) == 2);
  ONLY_ON_ANYWARP(LARGER_STEPS) {
    EQUAL(graph_bytes(CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT), 4 * MiB);
  }
  CUgraph clone;
  REFUSED(cuGraphInstantiate(&second, graph, 0), UNSUPPORTED, "two executables");
  REFUSED(cuGraphClone(&clone, graph), UNSUPPORTED, "cloned");
  REFUSED(cuGraphDestroyNode(listed(cuGraphGetNodes, graph)[1]), UNSUPPORTED, "lose nodes");
  OK(cuGraphExecDestroy(executable)), OK(cuGraphDestroy(graph));
  OK(cuDeviceGraphMemTrim(0));
  EQUAL(graph_bytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT), 0u);
  ONLY_ON_ANYWARP(LARGER_STEPS) {
    EQUAL(graph_bytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH), 4 * MiB);
  }
  size_t zero = 0;
  OK(cuDeviceSetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, &zero));
  EQUAL(graph_bytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH), 0u);

  // An allocation that outlasts its launch, and its graph.
  CUgraph freeing = new_graph();
  CUgraphNode allocation, free, node;
  CUDA_MEM_ALLOC_NODE_PARAMS params{{PINNED, CU_MEM_HANDLE_TYPE_NONE, DEVICE}, nullptr, 0, 100},
      got;
  OK(cuGraphAddMemAllocNode(&allocation, graph = new_graph(), nullptr, 0, &params));
  CUDA_MEMSET_NODE_PARAMS setting{params.dptr, 0, 7, 4, 1, 1};
  EQUAL(params.dptr % 512, 0u);
  REFUSED(cuGraphAddMemsetNode(&node, graph, &allocation, 1, &setting, nullptr), INVALID, "context");
  OK(cuGraphAddMemsetNode(&node, graph, &allocation, 1, &setting, context));
  OK(cuGraphAddMemFreeNode(&free, freeing, nullptr, 0, params.dptr));
  REFUSED(cuGraphAddMemFreeNode(&node, freeing, nullptr, 0, params.dptr), INVALID, "twice");
  OK(cuGraphMemAllocNodeGetParams(allocation, &got));
  OK(cuGraphMemFreeNodeGetParams(free, &pointer));
  CHECK(got.bytesize == 100 && got.dptr == params.dptr && pointer == params.dptr);
  executable = instantiate(graph), second = instantiate(freeing);
  REFUSED(cuGraphLaunch(second, stream), INVALID, "not allocated");
  OK(cuGraphLaunch(executable, stream));
  REFUSED(cuGraphLaunch(executable, stream), INVALID, "not freed");
  OK(cuGraphLaunch(second, stream)), OK(cuGraphLaunch(executable, stream));
  OK(cuMemFreeAsync(pointer, stream));
  REFUSED(cuMemFree(pointer), INVALID, "freed already");
  OK(cuGraphExecDestroy(executable)), OK(cuGraphExecDestroy(second));
  executable = instantiate(graph, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
  OK(cuGraphLaunch(executable, stream)), OK(cuGraphLaunch(executable, stream));
  OK(cuGraphExecDestroy(executable)), OK(cuGraphDestroy(graph)), OK(cuGraphDestroy(freeing));
  EQUAL(read_int(pointer), 7);
  OK(cuMemFree(pointer));
  ONLY_ON_ANYWARP(LARGER_STEPS) {
    EQUAL(graph_bytes(CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT), 0u);
  }

  CUgraphNodeParams any{CU_GRAPH_NODE_TYPE_MEM_ALLOC};
  any.alloc = {params.poolProps, nullptr, 0, 8};
  OK(cuGraphAddNode(&node, new_graph(), nullptr, nullptr, 0, &any));
  OK(cuGraphMemAllocNodeGetParams(node, &got));
  CHECK(any.alloc.dptr && any.alloc.dptr == got.dptr);
  REFUSED(cuGraphNodeSetParams(node, &any), UNSUPPORTED, "allocation");
}

TEST(graphs_share_memory_that_is_not_in_use) {
  check::only_on_anywarp(LARGER_STEPS);
  start();
  if (!attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
    check::skip("the device has no virtual memory management");
  }
  CUstream first = new_stream(), second = new_stream();
  int *out = pinned<int>(4), *open = pinned<int>(1);
  const auto mebibytes = [](CUgraphMem_attribute which = CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT) {
    size_t bytes = 1;
    OK(cuDeviceGetGraphMemAttribute(0, which, &bytes));
    return bytes / MiB;
  };
  // Each writes its number at the end of its memory, and copies that out. The first pauses between.
  CUdeviceptr starts[4];
  CUgraphExec graphs[4];
  for (int i : {0, 1, 2, 3}) {
    const size_t bytes = i == 2 ? 36 * MiB : 4 * MiB;
    CUgraph graph = captured(first, [&] {
      const CUdeviceptr word = (starts[i] = take(bytes, first)) + bytes - 4;
      OK(cuMemsetD32Async(word, i + 1, 1, first));
      if (i == 0) OK(cuStreamWaitValue32(first, CUdeviceptr(open), 1, 0));
      OK(cuMemcpyAsync(CUdeviceptr(out + i), word, 4, first));
      if (i != 3) OK(cuMemFreeAsync(starts[i], first));
    });
    graphs[i] = instantiate(graph);
    OK(cuGraphDestroy(graph));
  }
  const auto finish = [&] {
    __atomic_store_n(open, 1, __ATOMIC_SEQ_CST);
    OK(cuCtxSynchronize());
    const std::vector<int> got(out, out + 4);
    return *open = 0, std::fill(out, out + 4, 0), got;
  };
  CHECK(mebibytes() == 0 && starts[0] != starts[1]);
  REFUSED(cuMemsetD8(starts[0], 0, 1), INVALID, "never launched");
  for (int i : {1, 2}) OK(cuGraphUpload(graphs[i], first));
  for (int i : {0, 1, 2}) OK(cuGraphLaunch(graphs[i], first));
  EQUAL(finish(), std::vector{1, 2, 3, 0});
  CHECK(mebibytes() == 36 && mebibytes(CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT) == 36);
  OK(cuDeviceGraphMemTrim(0));
  EQUAL(mebibytes(), 0u);

  // A graph that runs beside another moves to other memory.
  OK(cuGraphLaunch(graphs[1], first)), finish();
  OK(cuGraphLaunch(graphs[0], first));
  EQUAL(mebibytes(), 4u);
  OK(cuGraphLaunch(graphs[1], second));
  EQUAL(mebibytes(), 8u);
  OK(cuStreamSynchronize(second));
  EQUAL(finish(), std::vector{1, 2, 0, 0});
  OK(cuDeviceGraphMemTrim(0));

  // So does one whose memory has gone to a lasting allocation, even before its last launch has run.
  for (int i : {1, 0, 3, 0, 1}) OK(cuGraphLaunch(graphs[i], first));
  EQUAL(finish(), std::vector{1, 2, 0, 4});
  EQUAL(mebibytes(), 8u);
  OK(cuDeviceGraphMemTrim(0));
  CHECK(mebibytes() == 4 && read_int(starts[3] + 4 * MiB - 4) == 4);
  OK(cuMemFree(starts[3]));
  EQUAL(mebibytes(), 4u);

  // A launch keeps its memory when the graph has gone.
  OK(cuGraphLaunch(graphs[0], first));
  for (CUgraphExec graph : graphs) OK(cuGraphExecDestroy(graph));
  EQUAL(finish(), std::vector{1, 0, 0, 0});
  OK(cuDeviceGraphMemTrim(0));
  CHECK(mebibytes() == 0 && mebibytes(CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT) == 0);
}

TEST(graphs_take_turns_on_a_full_device) {
  check::only_on_the_cpu("it fills the device");
  check::limit_memory();
  start();
  CUstream first = new_stream(), second = new_stream();
  size_t free, reserved;
  OK(cuMemGetInfo(&free, nullptr));
  const auto taking = [&](std::vector<CUdeviceptr> blocks) {
    return instantiate(captured(first, [&] {
      for (CUdeviceptr& it : blocks) it = take(free / 5 * 3, first);
      for (CUdeviceptr it : blocks) OK(cuMemFreeAsync(it, first));
    }));
  };
  Gate gate(first);
  OK(cuGraphLaunch(taking({0}), first)), OK(cuGraphLaunch(taking({0}), second));
  STATUS(cuStreamQuery(second), CUDA_ERROR_NOT_READY);
  gate.open();
  OK(cuStreamSynchronize(second));
  // An ordinary allocation takes back what graphs only keep.
  CUdeviceptr plain;
  OK(cuMemAlloc(&plain, free / 5 * 3)), OK(cuMemFree(plain));
  REFUSED(cuGraphLaunch(taking({0, 0}), first), CUDA_ERROR_OUT_OF_MEMORY, "allocate");
  OK(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &reserved));
  EQUAL(reserved, 0u);
}

TEST(virtual_memory) {
  check::limit_memory();
  start();
  CUmemAllocationProp properties{PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, DEVICE}, got;
  CUmemGenericAllocationHandle low, high, handle;
  CUdeviceptr base;
  size_t unit, before, after;
  if (!attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
    REFUSED(cuMemAddressReserve(&base, 2 * MiB, 0, 0, 0), UNSUPPORTED, "virtual memory");
    REFUSED(cuMemCreate(&low, 2 * MiB, &properties, 0), UNSUPPORTED, "virtual memory");
    return;
  }
  OK(cuMemGetAllocationGranularity(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
  // Threads, a GPU's code and the queue on which HIP maps take memory too, so they come first.
  OK(cuMemAddressReserve(&base, unit, 0, 0, 0)), OK(cuMemCreate(&low, unit, &properties, 0));
  OK(cuMemMap(base, unit, 0, low, 0)), OK(cuMemUnmap(base, unit));
  OK(cuMemRelease(low)), OK(cuMemAddressFree(base, unit));
  CUfunction count_up = function(load());
  OK(cuMemFree(zeroed(4 * unit))), check_count_up(count_up);
  OK(cuMemGetInfo(&before, nullptr));
  const size_t reserved = size_t(32) << 30;
  OK(cuMemAddressReserve(&base, reserved, 8 * unit, 0, 0));
  EQUAL(base % (8 * unit), 0u);
  REFUSED(cuMemCreate(&low, unit + 4096, &properties, 0), INVALID, "granularity");
  REFUSED(cuMemCreate(&low, unit << 30, &properties, 0), CUDA_ERROR_OUT_OF_MEMORY, "allocate");
  OK(cuMemCreate(&low, unit, &properties, 0)), OK(cuMemCreate(&high, 2 * unit, &properties, 0));
  OK(cuMemMap(base, unit, 0, low, 0)), OK(cuMemMap(base + unit, 2 * unit, 0, high, 0));
  REFUSED(cuMemMap(base + 2 * unit, unit, 0, low, 0), INVALID, "already mapped");
  REFUSED(cuMemMap(base + reserved, unit, 0, low, 0), INVALID, "reservation");
  REFUSED(cuMemMap(base + 4 * unit, 2 * unit, 0, low, 0), UNSUPPORTED, "exceed");
  OK(cuMemRelease(low));
  ONLY_ON_ANYWARP("NVIDIA's driver may crash on a handle that was destroyed") {
    REFUSED(cuMemRelease(low), INVALID, "not a live handle");
  }

  // Kernels, sets and copies run across the seam.
  CUdeviceptr seam = base + unit - 80;
  int first = 1000, values[2];
  REFUSED(cuMemcpyDtoH(values, base, 4), INVALID, "cuMemSetAccess");
  CUmemAccessDesc access{DEVICE, READ_WRITE};
  OK(cuMemSetAccess(base, 3 * unit, &access, 1));
  OK(cuMemsetD32(base, 7, 3 * unit / 4));
  void* arguments[] = {&seam, &first};
  OK(launch(count_up, 40, arguments));
  EQUAL(download<int>(seam, 41), generate(41, [](int i) { return i < 40 ? 1000 + i : 7; }));
  REFUSED(cuMemcpyDtoH(values, base + 3 * unit - 4, 8), INVALID, "not mapped");
  ONLY_ON_ANYWARP("NVIDIA's driver crashes on an address that is not mapped") {
    REFUSED(cuMemcpy(CUdeviceptr(values), base + 3 * unit, 4), INVALID, "not all in");
  }
  EQUAL(about(seam + 80, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR), base);
  EQUAL(about(seam + 80, CU_POINTER_ATTRIBUTE_RANGE_SIZE), reserved);
  EQUAL(about(seam + 90, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR), base + unit);
  EQUAL(about(seam + 90, CU_POINTER_ATTRIBUTE_MAPPING_SIZE), 2 * unit);
  EQUAL(about<unsigned>(seam, CU_POINTER_ATTRIBUTE_MEMORY_TYPE), unsigned(CU_MEMORYTYPE_DEVICE));

  // The same pages at a second address, by way of a file descriptor, and only for reading.
  int file;
  CUdeviceptr alias = base + 8 * unit;
  OK(cuMemRetainAllocationHandle(&handle, (void*)seam));
  EQUAL(handle, low);
  OK(cuMemGetAllocationPropertiesFromHandle(&got, low));
  CHECK(got.type == PINNED && got.requestedHandleTypes == properties.requestedHandleTypes);
  OK(cuMemExportToShareableHandle(&file, low, got.requestedHandleTypes, 0));
  OK(cuMemImportFromShareableHandle(&handle, (void*)intptr_t(file), got.requestedHandleTypes));
  close(file);
  OK(cuMemMap(alias, unit, 0, handle, 0));
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_READ;
  OK(cuMemSetAccess(alias, unit, &access, 1));
  unsigned long long flags;
  OK(cuMemGetAccess(&flags, &DEVICE, alias + 8));
  EQUAL(flags, 1u);
  OK(cuMemsetD32(base + 4, 9, 1));
  EQUAL(download<int>(alias, 3), std::vector{7, 9, 7});
  REFUSED(cuMemsetD32(alias, 0, 1), INVALID, "write");
  OK(cuMemRelease(handle)), OK(cuMemRelease(low)), OK(cuMemRelease(high));
  void* other = (void*)intptr_t(memfd_create("other", 0));
  REFUSED(cuMemImportFromShareableHandle(&handle, other, got.requestedHandleTypes),
          CUDA_ERROR_UNKNOWN, "not exported");

  REFUSED(cuMemFree(base), INVALID, "cuMemUnmap");
  REFUSED(cuMemUnmap(base, 2 * unit), INVALID, "part of a mapping");
  REFUSED(cuMemAddressFree(base, reserved), INVALID, "still mapped");
  OK(cuMemsetD8Async(base, 0, 3 * unit, nullptr));
  OK(cuMemUnmap(base + 4 * unit, unit));
  ONLY_ON_ANYWARP("a range that is only partly mapped has not been recorded") {
    OK(cuMemUnmap(base + unit, 5 * unit));
    REFUSED(cuMemcpyDtoH(values, base + unit, 4), INVALID, "not in any allocation");
    REFUSED(cuMemUnmap(base + reserved, unit), INVALID, "reservation");
  }
  OK(cuMemUnmap(base, 3 * unit)), OK(cuMemUnmap(alias, unit));
  ONLY_ON_ANYWARP("NVIDIA's driver crashes on an address that is not mapped") {
    REFUSED(cuMemcpyDtoH(values, base, 4), INVALID, "not in any allocation");
  }
  OK(cuMemAddressFree(base, reserved));
  OK(cuMemGetInfo(&after, nullptr));
  EQUAL(after, before);
}

// As llama.cpp grows its pool. Boxes and overlapping copies then run across the seams.
TEST(mappings_of_different_sizes) {
  start();
  if (!attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED))
    check::skip("the device has no virtual memory management");
  CUmemAllocationProp properties{PINNED, CU_MEM_HANDLE_TYPE_NONE, DEVICE};
  CUmemAccessDesc access{DEVICE, READ_WRITE};
  CUdeviceptr base;
  OK(cuMemAddressReserve(&base, 64 * MiB, 0, 0, 0));
  for (int round = 0; round < 2; round++) {
    size_t size = 0;
    for (size_t more : {4 * MiB, 2 * MiB, 8 * MiB}) {
      CUmemGenericAllocationHandle handle;
      OK(cuMemCreate(&handle, more, &properties, 0));
      OK(cuMemMap(base + size, more, 0, handle, 0));
      OK(cuMemRelease(handle));
      OK(cuMemSetAccess(base + size, more, &access, 1));
      size += more;
    }
    CUdeviceptr start = base + 4 * MiB - 40, other = base + 6 * MiB - 24;
    auto values = generate(20, [=](int i) { return 100 * round + i; });
    OK(cuMemcpyHtoD(start, values.data(), 80));
    OK(cuMemsetD2D32Async(start + 4, 16, 7, 2, 5, nullptr));
    for (int i = 0; i < 20; i++)
      if (i % 4 == 1 || i % 4 == 2) values[i] = 7;
    EQUAL(download<int>(start, 20), values);

    CUDA_MEMCPY2D rows{};
    rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    rows.srcDevice = start, rows.srcPitch = 16, rows.dstDevice = other, rows.dstPitch = 12;
    rows.WidthInBytes = 12, rows.Height = 5;
    OK(cuMemcpy2DAsync(&rows, nullptr));
    EQUAL(download<int>(other, 15), generate(15, [&](int i) { return values[i / 3 * 4 + i % 3]; }));
    ONLY_ON_ANYWARP("CUDA defines no result for a copy that overlaps itself") {
      OK(cuMemcpyDtoDAsync(start + 4, start, 80, nullptr));
      EQUAL(download<int>(start + 4, 20), values);
    }
    OK(cuMemUnmap(base, size));
  }
  OK(cuMemAddressFree(base, 64 * MiB));
}

TEST(advice_is_reported_back) {
  start();
  constexpr size_t PAGE = 4096;
  CUdeviceptr managed, plain = zeroed(8);
  OK(cuMemAllocManaged(&managed, 4 * PAGE, CU_MEM_ATTACH_GLOBAL));
  auto ask = [&](CUmem_range_attribute which, int page, int pages) {
    int value = 99;
    OK(cuMemRangeGetAttribute(&value, 4, which, managed + page * PAGE, pages * PAGE));
    return value;
  };
  constexpr auto MOSTLY = CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY,
                 PREFERRED = CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION,
                 PREFETCHED = CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION;
  ONLY_ON_ANYWARP("NVIDIA's driver needs a location that this advice does not use") {
    OK(cuMemAdvise(managed, PAGE, CU_MEM_ADVISE_SET_READ_MOSTLY, {}));
  }
  OK(cuMemAdvise(managed, 4 * PAGE, CU_MEM_ADVISE_SET_READ_MOSTLY, DEVICE));
  OK(cuMemAdvise(managed + PAGE + 1, 1, CU_MEM_ADVISE_UNSET_READ_MOSTLY, DEVICE));
  CHECK(ask(MOSTLY, 0, 1) == 1 && ask(MOSTLY, 0, 2) == 0 && ask(MOSTLY, 2, 2) == 1);
  OK(cuMemAdvise(managed, PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, HOST));
  OK(cuMemAdvise(managed + PAGE, PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, DEVICE));
  CHECK(ask(PREFERRED, 0, 1) == CU_DEVICE_CPU && ask(PREFERRED, 1, 1) == 0);
  EQUAL(ask(PREFERRED, 0, 2), CU_DEVICE_INVALID);

  CUstream stream = new_stream();
  CUdeviceptr ranges[] = {managed, managed + PAGE, managed + 2 * PAGE};
  size_t sizes[] = {PAGE, PAGE, PAGE}, firsts[] = {0, 2};
  CUmemLocation places[] = {DEVICE, HOST};
  OK(cuMemPrefetchBatchAsync(ranges, sizes, 3, places, firsts, 2, 0, stream));
  CHECK(ask(PREFETCHED, 0, 2) == 0 && ask(PREFETCHED, 2, 1) == CU_DEVICE_CPU);
  OK(cuMemDiscardAndPrefetchBatchAsync(ranges + 2, sizes, 1, places, firsts, 1, 0, stream));
  OK(cuMemPrefetchAsync(managed + 3 * PAGE, PAGE, DEVICE, 0, stream));
  OK(cuMemDiscardBatchAsync(ranges, sizes, 2, 0, stream));
  OK(cuStreamAttachMemAsync(stream, managed, 0, CU_MEM_ATTACH_SINGLE));
  REFUSED(cuMemDiscardBatchAsync(&plain, firsts + 1, 1, 0, stream), INVALID, "not managed");

  OK(cuMemAdvise(managed, 4 * PAGE, CU_MEM_ADVISE_SET_ACCESSED_BY, DEVICE));
  int type = 99, visitors[2];
  void* data[] = {&type, visitors};
  size_t bytes[] = {4, 8};
  CUmem_range_attribute which[] = {CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE,
                                   CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY};
  OK(cuMemRangeGetAttributes(data, bytes, which, 2, managed, 4 * PAGE));
  CHECK(type == DEVICE.type && visitors[0] == 0 && visitors[1] == CU_DEVICE_INVALID);
  REFUSED(cuMemRangeGetAttribute(visitors, 8, MOSTLY, managed, PAGE), INVALID, "8 bytes");

  unsigned on = 1;
  OK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, plain));
  EQUAL(about<unsigned>(plain + 4, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS), 1u);
  OK(cuLaunchHostFunc(nullptr, [](void*) { usleep(20000); }, nullptr));
  OK(cuMemsetD8(plain, 1, 8));
  OK(cuStreamQuery(nullptr));
  REFUSED(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_IS_MANAGED, plain), INVALID, "be set");
  REFUSED(cuMemHostRegister((void*)PAGE, PAGE, 0), INVALID, "not all in host memory");
}
