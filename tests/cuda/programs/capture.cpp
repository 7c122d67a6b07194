// Stream capture, and the other work that a stream orders: its attributes and memory operations.
#include <thread>

#include "ordering.h"

constexpr auto GLOBAL = CU_STREAM_CAPTURE_MODE_GLOBAL, RELAXED = CU_STREAM_CAPTURE_MODE_RELAXED,
               THREAD_LOCAL = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;

static CUstreamCaptureStatus status_of(CUstream stream) {
  CUstreamCaptureStatus status;
  OK(cuStreamIsCapturing(stream, &status));
  return status;
}

static Nodes dependencies(CUstream stream, CUgraph* graph = nullptr) {
  CUstreamCaptureStatus status;
  const CUgraphNode* nodes;
  size_t count;
  OK(cuStreamGetCaptureInfo(stream, &status, nullptr, graph, &nodes, &count));
  EQUAL(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  return Nodes(nodes, nodes + count);
}

TEST(captures_become_nodes_and_edges) {
  start();
  Digits digits;
  int* out = pinned<int>(1);
  CUstream stream = new_stream(), side = new_stream();
  CUevent fork = new_event(), join = new_event();
  CUgraph seen,
      graph = captured(stream, [&] {
        EQUAL(dependencies(stream, &seen), Nodes{});
        OK(cuMemsetD32Async(digits.number, 1, 1, stream));
        OK(cuEventRecord(fork, stream));
        OK(cuStreamWaitEvent(side, fork, 0));
        EQUAL(status_of(side), CU_STREAM_CAPTURE_STATUS_ACTIVE);
        digits.append(2, side);
        OK(cuLaunchHostFunc(stream, [](void* it) { *(int*)it = -1; }, out));
        OK(cuEventRecord(join, side));
        OK(cuStreamWaitEvent(stream, join, 0));
        CUgraphNode node = digits.add(seen, 3, dependencies(stream));
        OK(cuStreamUpdateCaptureDependencies(stream, &node, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
        OK(cuMemcpyDtoHAsync(out, digits.number, 4, stream));
        ONLY_ON_ANYWARP("NVIDIA leaves this undefined") {
          REFUSED(cuGraphDestroy(seen), CUDA_ERROR_ILLEGAL_STATE, "captured");
        }
      });
  EQUAL(graph, seen);
  EQUAL(status_of(side), CU_STREAM_CAPTURE_STATUS_NONE);
  CHECK(digits.take() == 0 && *out == 0);
  Nodes nodes = listed(cuGraphGetNodes, graph);
  EQUAL(generate(nodes.size(), [&](int i) { return type_of(nodes[i]); }),
        std::vector{CU_GRAPH_NODE_TYPE_MEMSET, CU_GRAPH_NODE_TYPE_KERNEL, CU_GRAPH_NODE_TYPE_HOST,
                    CU_GRAPH_NODE_TYPE_KERNEL, CU_GRAPH_NODE_TYPE_MEMCPY});
  EQUAL(listed(cuGraphNodeGetDependentNodes, nodes[0]), Nodes{nodes[1], nodes[2]});
  EQUAL(listed(cuGraphNodeGetDependencies, nodes[3]), Nodes{nodes[2], nodes[1]});
  CHECK(digits.after(instantiate(graph)) == 123 && *out == 123);

  OK(cuStreamBeginCaptureToGraph(side, graph, &nodes[4], nullptr, 1, THREAD_LOCAL));
  OK(cuStreamUpdateCaptureDependencies(side, &nodes[0], 1, CU_STREAM_ADD_CAPTURE_DEPENDENCIES));
  EQUAL(dependencies(side), Nodes{nodes[4], nodes[0]});
  digits.append(4, side);
  OK(cuStreamEndCapture(side, &seen));
  EQUAL(seen, graph);
  EQUAL(digits.after(instantiate(graph)), 1234);
  REFUSED(cuStreamUpdateCaptureDependencies(side, nullptr, 0, 0), CUDA_ERROR_ILLEGAL_STATE,
          "not capturing");
}

TEST(what_spoils_a_capture) {
  CUcontext context = start();
  Digits digits;
  CUstream stream = new_stream(CU_STREAM_DEFAULT), side = new_stream();
  CUevent event = new_event();
  CUgraph graph;
  CUdeviceptr pointer;
  auto spoils = [&](CUstreamCaptureMode mode, auto action) {
    OK(cuStreamBeginCapture(stream, mode));
    action();
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    STATUS(cuMemsetD32Async(digits.number, 1, 1, stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    STATUS(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    CHECK(!graph && status_of(stream) == CU_STREAM_CAPTURE_STATUS_NONE);
  };
  auto allows = [&](CUstreamCaptureMode mode, auto action) {
    OK(cuStreamBeginCapture(stream, mode));
    action();
    OK(cuStreamEndCapture(stream, &graph));
  };
  auto elsewhere = [&](auto action) {
    return [=] { std::thread([&] { OK(cuCtxSetCurrent(context)), action(); }).join(); };
  };
  auto fork = [&] { OK(cuEventRecord(event, stream)), OK(cuStreamWaitEvent(side, event, 0)); };
  constexpr auto FORBIDDEN = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  auto refused = [&] { REFUSED(cuMemAlloc(&pointer, 4), FORBIDDEN, "allocating"); };
  auto granted = [&] { OK(cuMemAlloc(&pointer, 4)), OK(cuStreamSynchronize(side)); };

  spoils(GLOBAL, refused), spoils(GLOBAL, elsewhere(refused)), spoils(THREAD_LOCAL, refused);
  allows(THREAD_LOCAL, elsewhere(granted)), allows(RELAXED, granted);
  allows(GLOBAL, [&] {
    auto mode = RELAXED;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    EQUAL(mode, GLOBAL);
    granted();
    OK(cuThreadExchangeStreamCaptureMode(&mode));
  });
  spoils(GLOBAL, [&] { REFUSED(cuMemFree(pointer), FORBIDDEN, "freeing"); });
  spoils(GLOBAL, [&] { REFUSED(cuMemAllocAsync(&pointer, 4, side), FORBIDDEN, "not capturing"); });
  spoils(GLOBAL, [&] {
    CUgraphExec executable;
    dependencies(stream, &graph);
    REFUSED(cuGraphInstantiate(&executable, graph, 0), FORBIDDEN, "captured");
  });
  spoils(GLOBAL,
         [&] { REFUSED(launch(digits.kernel, 2000, digits.arguments, stream), INVALID, "block"); });
  spoils(RELAXED, [&] { REFUSED(cuStreamSynchronize(stream), FORBIDDEN, "synchronising"); });
  spoils(RELAXED, [&] { REFUSED(cuCtxSynchronize(), FORBIDDEN, "context"); });
  spoils(RELAXED, [&] {
    CUstreamCaptureStatus status;
    STATUS(cuStreamIsCapturing(nullptr, &status), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    REFUSED(cuMemsetD32Async(pointer, 0, 1, nullptr), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "legacy");
  });
  spoils(RELAXED,
         [&] { fork(), REFUSED(cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT, "event"); });
  spoils(RELAXED, [&] {
    fork(), REFUSED(cuStreamEndCapture(side, &graph), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "began");
  });
  OK(cuEventRecord(event, side));
  spoils(RELAXED, [&] {
    REFUSED(cuStreamWaitEvent(stream, event, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "uncaptured");
  });
  spoils(RELAXED, [&] {
    OK(cuStreamBeginCapture(side, RELAXED));
    OK(cuEventRecord(event, side));
    REFUSED(cuStreamWaitEvent(stream, event, 0), CUDA_ERROR_STREAM_CAPTURE_MERGE, "different");
    STATUS(cuStreamEndCapture(side, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
  allows(GLOBAL, [&] {
    REFUSED(cuStreamBeginCapture(stream, GLOBAL), CUDA_ERROR_ILLEGAL_STATE, "already");
  });
  OK(cuStreamBeginCapture(stream, GLOBAL));
  elsewhere([&] {
    REFUSED(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "thread");
  })();
  EQUAL(status_of(stream), CU_STREAM_CAPTURE_STATUS_NONE);

  OK(cuStreamBeginCapture(stream, GLOBAL));
  fork(), digits.append(1, side);
  REFUSED(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "not waited");
  allows(GLOBAL, [&] {
    fork(), digits.append(1, side);
    OK(cuStreamUpdateCaptureDependencies(side, nullptr, 0, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  });
  REFUSED(cuStreamBeginCapture(nullptr, GLOBAL), FORBIDDEN, "legacy");
  OK(cuStreamBeginCapture(stream, GLOBAL));
  OK(cuStreamDestroy(stream));
  granted();
  EQUAL(digits.take(), 0);
}

TEST(stream_attributes) {
  start();
  CUstream stream = new_stream(), other = new_stream();
  CUstreamAttrValue value{}, got{};
  OK(cuStreamGetAttribute(stream, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &got));
  EQUAL(int(got.syncPolicy), -1);
  REFUSED(cuStreamSetAttribute(stream, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value), INVALID,
          "policy");
  REFUSED(cuStreamGetAttribute(stream, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &got), INVALID, "stream");
  value.syncPolicy = CU_SYNC_POLICY_YIELD;
  OK(cuStreamSetAttribute(stream, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &value));
  value.priority = -100;
  OK(cuStreamSetAttribute(stream, CU_STREAM_ATTRIBUTE_PRIORITY, &value));
  OK(cuStreamCopyAttributes(other, stream));
  OK(cuStreamGetAttribute(other, CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY, &got));
  EQUAL(got.syncPolicy, CU_SYNC_POLICY_YIELD);
  int priority, greatest;
  OK(cuCtxGetStreamPriorityRange(nullptr, &greatest));
  OK(cuStreamGetPriority(other, &priority));
  EQUAL(priority, greatest);
  unsigned long long ids[2];
  OK(cuStreamGetId(stream, ids)), OK(cuStreamGetId(other, ids + 1));
  CHECK(ids[0] != ids[1]);
}

TEST(streams_wait_for_values) {
  CUcontext context = start();
  CHECK(attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS));
  CUstream stream = new_stream(), other = new_stream();
  auto* word = pinned<uint64_t>(2);
  CUdeviceptr flag = CUdeviceptr(word), reached = flag + 8, on_device = zeroed(16);
  auto load = [&](int i) { return __atomic_load_n(word + i, __ATOMIC_SEQ_CST); };
  struct {
    int bits;
    unsigned test;
    uint64_t value, holds, passes;
  } waits[] = {
      {32, CU_STREAM_WAIT_VALUE_GEQ, 0xfffffff0, 0xffffffe0, 3},
      {32, CU_STREAM_WAIT_VALUE_EQ, 5, 6, 0x100000005},
      {32, CU_STREAM_WAIT_VALUE_AND, 6, 9, 4},
      {32, CU_STREAM_WAIT_VALUE_NOR, 0xffff, 0xffff0000, 0x7fff0000},
      {64, CU_STREAM_WAIT_VALUE_GEQ, 1ull << 32, 7, 1ull << 32},
      {64, CU_STREAM_WAIT_VALUE_EQ, 5, 0x100000005, 5},
      {64, CU_STREAM_WAIT_VALUE_NOR, 0xffffffff, ~0ull, ~0ull >> 1},
  };
  for (auto it : waits) {
    check::context = "test " + check::show(it.test) + " of bits " + check::show(it.bits);
    word[0] = it.holds, word[1] = 0;
    OK(cuStreamWriteValue32(stream, reached, 1, 0));
    OK(it.bits == 32 ? cuStreamWaitValue32(stream, flag, it.value, it.test)
                     : cuStreamWaitValue64(stream, flag, it.value, it.test));
    OK(cuStreamWriteValue64(stream, reached, 2ull << 32, 0));
    while (!load(1)) std::this_thread::yield();
    // Long enough for a wait that wrongly passes to show; a right one does not depend on it.
    usleep(5000);
    EQUAL(load(1), 1u);
    __atomic_store_n(word, it.passes, __ATOMIC_SEQ_CST);
    OK(cuStreamSynchronize(stream));
    EQUAL(load(1), 2ull << 32);
  }
  check::context = "";

  // One stream lets another go on, through device memory.
  CUstreamBatchMemOpParams batch[3] = {};
  batch[0].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, on_device, {1}, CU_STREAM_WAIT_VALUE_EQ};
  batch[1].memoryBarrier = {CU_STREAM_MEM_OP_BARRIER};
  batch[2].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, on_device + 8, {7}};
  OK(cuStreamBatchMemOp(stream, 3, batch, 0));
  STATUS(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  OK(cuStreamWriteValue32(other, on_device, 1, 0));
  EQUAL(read_int(on_device + 8), 7);

  CUgraph graph = new_graph();
  CUgraphNode node;
  CUDA_BATCH_MEM_OP_NODE_PARAMS params{context, 3, batch}, got;
  auto written = [&](CUgraphExec executable) {
    OK(cuGraphLaunch(executable, stream));
    return read_int(on_device + 8);
  };
  batch[2].writeValue.value = 8;
  OK(cuGraphAddBatchMemOpNode(&node, graph, nullptr, 0, &params));
  CUgraphExec executable = instantiate(graph);
  batch[2].writeValue.value = 9;
  OK(cuGraphBatchMemOpNodeGetParams(node, &got));
  CHECK(got.ctx == context && got.count == 3 && got.paramArray[2].writeValue.value == 8);
  OK(cuGraphBatchMemOpNodeSetParams(node, &params));
  EQUAL(written(executable), 8);
  EQUAL(written(instantiate(graph)), 9);
  batch[2].writeValue.value = 10, params.count = 2;
  REFUSED(cuGraphExecBatchMemOpNodeSetParams(executable, node, &params), INVALID, "shape");
  params.count = 3;
  OK(cuGraphExecBatchMemOpNodeSetParams(executable, node, &params));
  EQUAL(written(executable), 10);
  graph = captured(stream, [&] { OK(cuStreamWriteValue32(stream, on_device + 8, 11, 0)); });
  EQUAL(read_int(on_device + 8), 10);
  EQUAL(written(instantiate(graph)), 11);

  REFUSED(cuStreamWriteValue64(stream, on_device + 4, 0, 0), INVALID, "aligned");
  REFUSED(cuStreamWriteValue32(stream, CUdeviceptr(&node), 0, 0), INVALID, "not in any allocation");
  REFUSED(cuStreamWaitValue32(stream, on_device, 0, 4), INVALID, "flags");
  OK(cuStreamBatchMemOp(stream, 0, batch, 0));
  REFUSED(cuStreamWaitValue32(stream, on_device, 0, CU_STREAM_WAIT_VALUE_FLUSH), UNSUPPORTED,
          "remote writes");
}

TEST(batches_of_copies) {
  start();
  CUstream stream = new_stream();
  CUdeviceptr out = zeroed(64);
  int *early = pinned<int>(1), late = 0;
  *early = 1;
  CUdeviceptr to[] = {out, out + 4}, from[] = {CUdeviceptr(early), CUdeviceptr(&late)};
  size_t sizes[] = {4, 4}, firsts[] = {0, 1}, failed;
  CUmemcpyAttributes orders[] = {{CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL},
                                 {CU_MEMCPY_SRC_ACCESS_ORDER_STREAM}};
  Gate gate(stream);
  OK(cuLaunchHostFunc(stream, [](void* it) { *(int*)it = 2; }, &late));
  const bool stays_shut = check::runs_anywarps_part("NVIDIA's driver waits for the stream here");
  if (!stays_shut) gate.open();
  OK(cuMemcpyBatchAsync(to, from, sizes, 1, orders, firsts, 1, &failed, stream));
  *early = 3;
  gate.open();
  OK(cuMemcpyBatchAsync(to + 1, from + 1, sizes, 1, orders + 1, firsts, 1, &failed, stream));
  CHECK(read_int(out) == 1 && read_int(out + 4) == 2);

  sizes[1] = 100;
  REFUSED(cuMemcpyBatchAsync(to, from, sizes, 2, orders, firsts, 2, &failed, stream), INVALID,
          "copy 1", "past the end");
  CHECK(failed == 1 && read_int(out) == 1);
  REFUSED(cuMemcpyBatchAsync(to, from, sizes, 1, orders, firsts, 2, &failed, stream), INVALID,
          "indices");

  auto source = generate(8, [](int i) { return char(i + 1); });
  CUDA_MEMCPY3D_BATCH_OP box{};
  box.src.type = box.dst.type = CU_MEMCPY_OPERAND_TYPE_POINTER;
  box.src.op.ptr = {CUdeviceptr(source.data())}, box.dst.op.ptr = {out + 16, 3, 3};
  box.extent = {2, 2, 2};
  REFUSED(cuMemcpy3DBatchAsync(1, &box, &failed, 0, stream), INVALID, "order");
  box.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_ANY;
  OK(cuMemcpy3DBatchAsync(1, &box, &failed, 0, stream));
  OK(cuStreamSynchronize(stream));
  EQUAL(download<char>(out + 16, 14), std::vector<char>{1, 2, 0, 3, 4, 0, 0, 0, 0, 5, 6, 0, 7, 8});
}
