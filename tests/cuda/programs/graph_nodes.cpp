// The parameters of nodes: reading them, and changing them in a graph or in its executable.
#include "ordering.h"

static CUDA_MEMCPY3D download_of(void* to, CUdeviceptr from, size_t bytes) {
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE, copy.srcDevice = from;
  copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = to;
  copy.WidthInBytes = bytes, copy.Height = copy.Depth = 1;
  return copy;
}

// Sets, appends a digit, copies to the host, and doubles there.
TEST(parameters_are_read_and_changed) {
  CUcontext context = start();
  Digits digits;
  int* out = pinned<int>(3);
  CUgraph graph = new_graph();
  CUgraphNode set, copy, host;
  CUDA_MEMSET_NODE_PARAMS setting{digits.number, 0, 1, 4, 1, 1}, setting_got;
  CUDA_MEMCPY3D copying = download_of(out, digits.number, 4), copying_got;
  CUDA_HOST_NODE_PARAMS call{[](void* it) { *(int*)it *= 2; }, out}, call_got;
  OK(cuGraphAddMemsetNode(&set, graph, nullptr, 0, &setting, context));
  CUgraphNode kernel = digits.add(graph, 2, {set});
  OK(cuGraphAddMemcpyNode(&copy, graph, &kernel, 1, &copying, context));
  OK(cuGraphAddHostNode(&host, graph, &copy, 1, &call));
  auto run = [&](CUgraphExec executable) {
    out[0] = out[1] = out[2] = 0;
    digits.after(executable);
    return std::vector<int>(out, out + 3);
  };
  CUgraphExec executable = instantiate(graph);
  EQUAL(run(executable), std::vector{24, 0, 0});

  CUDA_KERNEL_NODE_PARAMS launching;
  digits.digit = 0;
  OK(cuGraphKernelNodeGetParams(kernel, &launching));
  CHECK(launching.func == digits.kernel && launching.blockDimX == 1 && !launching.extra);
  EQUAL(*(CUdeviceptr*)launching.kernelParams[0], digits.number);
  EQUAL(*(int*)launching.kernelParams[1], 2);
  OK(cuGraphMemsetNodeGetParams(set, &setting_got));
  CHECK(!std::memcmp(&setting, &setting_got, sizeof setting));
  OK(cuGraphMemcpyNodeGetParams(copy, &copying_got));
  CHECK(copying_got.dstMemoryType == CU_MEMORYTYPE_HOST && copying_got.dstHost == out);
  CHECK(copying_got.srcDevice == digits.number && copying_got.WidthInBytes == 4);
  OK(cuGraphHostNodeGetParams(host, &call_got));
  CHECK(call_got.fn == call.fn && call_got.userData == out);
  REFUSED(cuGraphHostNodeGetParams(copy, &call_got), INVALID, "Memcpy", "Host");
  REFUSED(cuGraphHostNodeSetParams(copy, &call), INVALID, "Memcpy", "Host");

  // Changing the graph leaves its executable alone, and the other way round.
  struct {
    CUdeviceptr number;
    int digit;
  } packed{digits.number, 4};
  size_t size = 12;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, 0};
  launching.kernelParams = nullptr, launching.extra = extra;
  setting.value = 3, copying.dstHost = call.userData = out + 1;
  OK(cuGraphKernelNodeSetParams(kernel, &launching));
  OK(cuGraphMemsetNodeSetParams(set, &setting));
  OK(cuGraphMemcpyNodeSetParams(copy, &copying));
  OK(cuGraphHostNodeSetParams(host, &call));
  OK(cuGraphKernelNodeGetParams(kernel, &launching));
  CHECK(launching.extra && !launching.kernelParams);
  ONLY_ON_ANYWARP("NVIDIA's driver gives the buffer back in a form that has not been recorded") {
    CHECK(!std::memcmp(launching.extra[1], &packed, 12) && *(size_t*)launching.extra[3] == 12);
  }
  EQUAL(run(executable), std::vector{24, 0, 0});
  launching = digits.params(6), setting.value = 5, copying.dstHost = call.userData = out + 2;
  OK(cuGraphExecKernelNodeSetParams(executable, kernel, &launching));
  OK(cuGraphExecMemsetNodeSetParams(executable, set, &setting, context));
  OK(cuGraphExecMemcpyNodeSetParams(executable, copy, &copying, context));
  OK(cuGraphExecHostNodeSetParams(executable, host, &call));
  EQUAL(run(executable), std::vector{0, 0, 112});
  EQUAL(run(instantiate(graph)), std::vector{0, 68, 0});

  unsigned enabled = 1;
  CUgraphNodeParams any{CU_GRAPH_NODE_TYPE_MEMSET};
  any.memset = {digits.number, 0, 0x0102, 2, 2, 1, context};
  OK(cuGraphExecNodeSetParams(executable, set, &any));
  OK(cuGraphNodeSetEnabled(executable, kernel, 0));
  OK(cuGraphNodeGetEnabled(executable, kernel, &enabled));
  EQUAL(enabled, 0u);
  EQUAL(run(executable), std::vector{0, 0, 0x02040204});
  REFUSED(cuGraphNodeSetEnabled(executable, host, 0), INVALID, "Host");
  REFUSED(cuGraphNodeSetEnabled(executable, digits.add(graph, 1), 0), INVALID, "not made from");

  CUgraphNode node;
  setting.elementSize = 3, launching.blockDimX = 2000;
  REFUSED(cuGraphAddMemsetNode(&node, graph, nullptr, 0, &setting, context), INVALID, "size is 3");
  REFUSED(cuGraphAddKernelNode(&node, graph, nullptr, 0, &launching), INVALID, "2000x1x1");
  copying.WidthInBytes = 8;
  REFUSED(cuGraphMemcpyNodeSetParams(copy, &copying), INVALID, "past the end");
  copying.WidthInBytes = copying.srcPitch = copying.dstPitch = copying.Height = 2;
  REFUSED(cuGraphExecMemcpyNodeSetParams(executable, copy, &copying, context), INVALID, "one-dim");

  CUkernelNodeAttrValue value{};
  value.priority = -2;
  node = digits.add(graph, 1);
  OK(cuGraphKernelNodeSetAttribute(kernel, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &value));
  OK(cuGraphKernelNodeCopyAttributes(node, kernel));
  OK(cuGraphKernelNodeGetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &(value = {})));
  EQUAL(value.priority, -2);
  REFUSED(cuGraphKernelNodeGetAttribute(set, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &value), INVALID,
          "Memset");
}

TEST(updates_say_what_changed) {
  CUcontext context = start();
  Digits digits;
  auto chain = [&](int a, int b, int c) {
    CUgraph graph = new_graph();
    digits.add(graph, c, {digits.add(graph, b, {digits.add(graph, a)})});
    return graph;
  };
  CUgraph original = chain(1, 2, 3);
  CUgraphExec executable = instantiate(original, CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  CUgraphExecUpdateResultInfo info;
  auto refused = [&](CUgraph graph, CUgraphExecUpdateResult result, CUgraphNode node) {
    EQUAL(STATUS(cuGraphExecUpdate(executable, graph, &info), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE),
          std::string());
    EQUAL(info.result, result);
    ONLY_ON_ANYWARP("NVIDIA's driver blames another node in one of these") {
      EQUAL(info.errorNode, node);
    }
  };

  // Nodes pair by their edges, whatever the order of their making.
  CUgraph graph = new_graph();
  CUgraphNode c = digits.add(graph, 6), a = digits.add(graph, 4), b = digits.add(graph, 5, {a});
  refused(graph, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, b);
  OK(cuGraphAddDependencies(graph, &b, &c, nullptr, 1));
  OK(cuGraphExecUpdate(executable, graph, &info));
  CHECK(info.result == CU_GRAPH_EXEC_UPDATE_SUCCESS && !info.errorNode);
  EQUAL(digits.after(executable), 456);
  OK(cuGraphAddDependencies(graph, &a, &c, nullptr, 1));
  refused(graph, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, c);
  refused(new_graph(), CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, nullptr);

  graph = new_graph();
  a = digits.add(graph, 7);
  OK(cuGraphAddEmptyNode(&b, graph, &a, 1));
  digits.add(graph, 7, {b});
  refused(graph, CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, b);
  graph = chain(7, 7, 7);
  CUkernelNodeAttrValue value{};
  value.priority = -1;
  b = listed(cuGraphGetNodes, graph)[1];
  OK(cuGraphKernelNodeSetAttribute(b, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &value));
  refused(graph, CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED, b);
  if (attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)) {
    graph = chain(7, 8, 9), b = listed(cuGraphGetNodes, graph)[1], value.cooperative = 1;
    OK(cuGraphKernelNodeSetAttribute(b, CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &value));
    refused(graph, CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED, b);
    EQUAL(digits.after(instantiate(graph)), 789);
  }
  create_context();
  Digits theirs;
  OK(cuCtxPopCurrent(nullptr));
  graph = new_graph();
  c = theirs.add(graph, 7, {digits.add(graph, 7, {digits.add(graph, 7)})});
  refused(graph, CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE, c);
  REFUSED(cuGraphExecUpdate(executable, nullptr, &info), INVALID, "null");
  EQUAL(int(info.result), 0);

  // A failed update changes nothing, and the original's nodes still name the executable's.
  OK(cuGraphNodeSetEnabled(executable, listed(cuGraphGetNodes, original)[1], 0));
  EQUAL(digits.after(executable), 46);
  OK(cuGraphExecUpdate(executable, chain(7, 8, 9), &info));
  EQUAL(digits.after(executable), 79);

  auto rectangle = [&](size_t rows) {
    CUDA_MEMSET_NODE_PARAMS setting{zeroed(64), 8, 1, 1, 4, rows};
    OK(cuGraphAddMemsetNode(&a, graph = new_graph(), nullptr, 0, &setting, context));
    return graph;
  };
  executable = instantiate(rectangle(2));
  OK(cuGraphExecUpdate(executable, rectangle(2), &info));
  rectangle(3);
  refused(graph, CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED, a);
}

TEST(updates_move_copies_between_kinds_of_memory) {
  start();
  CUstream stream = new_stream();
  CUdeviceptr device = zeroed(8);
  int* host = pinned<int>(2);
  auto copying = [&](CUdeviceptr to, CUdeviceptr from) {
    return captured(stream, [&] { OK(cuMemcpyAsync(to, from, 4, stream)); });
  };
  CUgraphExec executable = instantiate(copying(device, CUdeviceptr(host)));
  CUgraphExecUpdateResultInfo info;
  host[0] = 7;
  OK(cuGraphLaunch(executable, stream));
  for (CUgraph next : {copying(device + 4, device), copying(CUdeviceptr(host + 1), device + 4)}) {
    OK(cuGraphExecUpdate(executable, next, &info));
    OK(cuGraphLaunch(executable, stream));
  }
  CHECK(read_int(device + 4) == 7 && host[1] == 7);
}

// CUDA 11's forms, which its programs still ask for by version.
TEST(older_forms) {
  start();
  Digits digits;
  auto old = [](const char* name, auto... arguments) {
    void* address;
    OK(cuGetProcAddress(name, &address, 11000, 0, nullptr));
    return ((CUresult(*)(decltype(arguments)...))address)(arguments...);
  };
  CUgraph graph = new_graph(), empty = new_graph();
  CUgraphNode node, culprit;
  CUgraphExec executable;
  CUgraphExecUpdateResult result;
  char log[16] = "unset";
  // The first version ends before `kern`.
  auto params = digits.params(1), got = params;
  params.ctx = got.ctx = CUcontext(8), got.func = nullptr;
  OK(old("cuGraphAddKernelNode", &node, graph, nullptr, size_t(0), &params));
  OK(old("cuGraphKernelNodeGetParams", node, &got));
  CHECK(got.func == digits.kernel && got.ctx == CUcontext(8));
  OK(old("cuGraphInstantiate", &executable, graph, &culprit, log, sizeof log));
  EQUAL(digits.after(executable), 1);
  digits.digit = 2;
  OK(old("cuGraphKernelNodeSetParams", node, &params));
  OK(old("cuGraphExecUpdate", executable, graph, &culprit, &result));
  EQUAL(digits.after(executable), 2);
  STATUS(old("cuGraphExecUpdate", executable, empty, &culprit, &result),
         CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  EQUAL(result, CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED);
}

TEST(event_nodes) {
  start();
  Digits digits;
  CUevent before = new_event(), after = new_event(), unused = new_event(), got;
  CUgraph graph = new_graph();
  CUgraphNode wait, record;
  OK(cuGraphAddEventWaitNode(&wait, graph, nullptr, 0, unused));
  CUgraphNode kernel = digits.add(graph, 2, {wait});
  OK(cuGraphAddEventRecordNode(&record, graph, &kernel, 1, unused));
  CUgraphExec changed = instantiate(graph);
  OK(cuGraphExecEventWaitNodeSetEvent(changed, wait, before));
  OK(cuGraphExecEventRecordNodeSetEvent(changed, record, after));
  OK(cuGraphEventWaitNodeSetEvent(wait, before));
  OK(cuGraphEventRecordNodeSetEvent(record, after));
  OK(cuGraphEventWaitNodeGetEvent(wait, &got));
  EQUAL(got, before);
  OK(cuGraphEventRecordNodeGetEvent(record, &got));
  EQUAL(got, after);
  REFUSED(cuGraphEventRecordNodeGetEvent(wait, &got), INVALID, "EventWait");

  CUstream first = new_stream(), second = new_stream(), third = new_stream();
  CUgraph external = captured(second, [&] {
    OK(cuStreamWaitEvent(second, before, CU_EVENT_WAIT_EXTERNAL));
    digits.append(2, second);
    OK(cuEventRecordWithFlags(after, second, CU_EVENT_RECORD_EXTERNAL));
  });
  for (CUgraphExec executable : {changed, instantiate(graph), instantiate(external)}) {
    Gate gate(first);
    digits.append(1, first);
    OK(cuEventRecord(before, first));
    OK(cuGraphLaunch(executable, second));
    STATUS(cuEventQuery(after), CUDA_ERROR_NOT_READY);
    OK(cuStreamWaitEvent(third, after, 0));
    digits.append(3, third);
    gate.open();
    EQUAL(digits.take(), 123);
  }
  REFUSED(cuEventRecordWithFlags(after, first, CU_EVENT_RECORD_EXTERNAL), CUDA_ERROR_ILLEGAL_STATE,
          "capture");
}
