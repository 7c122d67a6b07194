// Conditional nodes, and branches of a graph that wait for each other.
#include <cuda.h>

#include <atomic>

#include "runtime.h"

using Condition = cudaGraphConditionalHandle;
using Nodes = std::vector<cudaGraphNode_t>;

// Appends a digit unless it is 0, and gives a condition the next value of a script.
__global__ void step(long* number, int digit, Condition condition, int** script) {
  if (digit) *number = *number * 10 + digit;
  if (script) cudaGraphSetConditional(condition, *(*script)++);
}

__global__ void repeat_until(const int* flag, Condition condition) {
  cudaGraphSetConditional(condition, !*flag);
}

// Raises one flag, and then waits for another.
__global__ void meet(volatile int* own, volatile int* other) {
  *own = 1;
  __threadfence_system();
  while (!*other) {
  }
}

static cudaGraph_t new_graph() {
  cudaGraph_t graph;
  OK(cudaGraphCreate(&graph, 0));
  return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  return executable;
}

// Without a value, it has no default.
static Condition new_condition(cudaGraph_t graph, int value = -1) {
  Condition condition;
  const unsigned flags = value < 0 ? 0 : cudaGraphCondAssignDefault;
  OK(cudaGraphConditionalHandleCreate(&condition, graph, value, flags));
  return condition;
}

struct Conditional {
  cudaGraphNodeParams params{cudaGraphNodeTypeConditional};
  cudaGraphNode_t node;

  Conditional(Condition condition, cudaGraphConditionalNodeType type, unsigned size = 1) {
    params.conditional = {condition, type, size};
  }
  cudaError_t add(cudaGraph_t graph, Nodes after = {}) {
    return cudaGraphAddNode(&node, graph, after.data(), nullptr, after.size(), &params);
  }
  Conditional in(cudaGraph_t graph, Nodes after = {}) { return OK(add(graph, after)), *this; }
  cudaGraph_t body(int index = 0) const { return params.conditional.phGraph_out[index]; }
};

template <class... Arguments>
static cudaGraphNode_t add(cudaGraph_t graph, Nodes after, void (*kernel)(Arguments...),
                           std::decay_t<Arguments>... arguments) {
  void* pointers[] = {&arguments...};
  cudaKernelNodeParams params{(void*)kernel, 1, 1, 0, pointers};
  cudaGraphNode_t node;
  OK(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &params));
  return node;
}

// The digits that a launch writes, when its conditions get these values in turn.
struct Run {
  cudaStream_t stream = new_stream(cudaStreamNonBlocking);
  long* number = pinned<long>(1);
  int *values = pinned<int>(64), **script = pinned<int*>(1);

  cudaGraphNode_t append(cudaGraph_t graph, int digit, Nodes after = {}, Condition condition = 0) {
    return add(graph, after, step, number, digit, condition, condition ? script : nullptr);
  }
  void prepare(std::vector<int> given) {
    *number = 0, *script = values;
    std::copy(given.begin(), given.end(), values);
  }
  long of(cudaGraphExec_t executable, std::vector<int> given = {}) {
    prepare(given);
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaStreamSynchronize(stream));
    EQUAL(size_t(*script - values), given.size());
    return *number;
  }
};

TEST(conditions_choose_and_repeat_in_stream_order) {
  Run run;
  // while (a) { 1; switch (b) { 2, 3, if (c) 4 else 5 } }; 9
  cudaGraphNode_t four, root;
  auto build = [&](int first, int last) {
    cudaGraph_t graph = new_graph();
    const Condition a = new_condition(graph, first), b = new_condition(graph);
    const auto loop = Conditional(a, cudaGraphCondTypeWhile).in(graph);
    const auto cases = Conditional(b, cudaGraphCondTypeSwitch, 3)
                           .in(loop.body(), {run.append(loop.body(), 1, {}, b)});
    run.append(loop.body(), 0, {cases.node}, a);
    run.append(cases.body(0), 2), run.append(cases.body(1), 3);
    const Condition c = new_condition(cases.body(2));
    const auto either = Conditional(c, cudaGraphCondTypeIf, 2)
                            .in(cases.body(2), {run.append(cases.body(2), 0, {}, c)});
    four = run.append(either.body(0), 4), run.append(either.body(1), 5);
    run.append(graph, last, {root = loop.node});
    return graph;
  };
  cudaGraph_t graph = build(1, 9);
  cudaGraphExec_t executable = instantiate(graph);
  cudaGraphNodeType type;
  OK(cudaGraphNodeGetType(root, &type));
  EQUAL(int(type), int(cudaGraphNodeTypeConditional));
  EQUAL(run.of(executable, {0, 1, 1, 7, 2, 5, 1, 2, 0, 1, 3, 0}), 1213141519);
  OK(cudaGraphNodeSetEnabled(executable, four, 0));
  EQUAL(run.of(executable, {2, 1, 0}), 19);
  OK(cudaGraphNodeSetEnabled(executable, four, 1));
  cudaGraphExecUpdateResultInfo info;
  OK(cudaGraphExecUpdate(executable, build(0, 8), &info));
  EQUAL(run.of(executable), 8);
  OK(cudaGraphExecUpdate(executable, graph = build(1, 7), &info));
  OK(cudaGraphDestroy(graph));

  // Nothing waits for the gate, and each launch keeps what it had, with the default afresh.
  cudaStream_t other = new_stream(cudaStreamNonBlocking);
  cudaEvent_t start, end;
  OK(cudaEventCreate(&start)), OK(cudaEventCreate(&end));
  run.prepare({2, 1, 0, 0, 0});
  OK(cudaEventRecord(start, run.stream));
  Gate gate(run.stream);
  OK(cudaGraphLaunch(executable, run.stream)), OK(cudaGraphLaunch(executable, run.stream));
  OK(cudaGraphExecUpdate(executable, build(0, 6), &info));
  OK(cudaGraphLaunch(executable, other));
  OK(cudaGraphExecDestroy(executable));
  OK(cudaEventRecord(end, other));
  OK(cudaStreamWaitEvent(0, end));
  step<<<1, 1>>>(run.number, 3, 0, nullptr);
  STATUS(cudaEventQuery(end), cudaErrorNotReady);
  STATUS(cudaStreamQuery(other), cudaErrorNotReady);
  gate.open();
  OK(cudaStreamSynchronize(0));
  EQUAL(*run.number, 14712763);
  float forth, back;
  OK(cudaEventElapsedTime(&forth, start, end)), OK(cudaEventElapsedTime(&back, end, start));
  CHECK(forth > 0 && back < 0);

  // A loop within a capture, whose body is captured too: a run of kernels, and a set.
  OK(cudaStreamBeginCapture(run.stream, cudaStreamCaptureModeGlobal));
  step<<<1, 1, 0, run.stream>>>(run.number, 1, 0, nullptr);
  cudaStreamCaptureStatus status;
  const cudaGraphNode_t* last;
  OK(cudaStreamGetCaptureInfo(run.stream, &status, nullptr, &graph, &last));
  const Condition again = new_condition(graph, 1);
  auto loop = Conditional(again, cudaGraphCondTypeWhile).in(graph, {*last});
  OK(cudaStreamUpdateCaptureDependencies(run.stream, &loop.node, nullptr, 1,
                                         cudaStreamSetCaptureDependencies));
  OK(cudaStreamBeginCaptureToGraph(other, loop.body(), nullptr, nullptr, 0,
                                   cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 17; i++) step<<<1, 1, 0, other>>>(run.number, i == 9 ? 2 : 0, 0, nullptr);
  step<<<1, 1, 0, other>>>(run.number, 0, again, run.script);
  OK(cudaMemsetAsync(run.values + 63, 1, 1, other));
  OK(cudaStreamEndCapture(other, nullptr));
  step<<<1, 1, 0, run.stream>>>(run.number, 3, 0, nullptr);
  OK(cudaStreamEndCapture(run.stream, &graph));
  EQUAL(run.of(instantiate(graph), {1, 1, 1, 0}), 122223);
  EQUAL(run.values[63], 1);
}

TEST(exit_does_not_wait_for_a_loop) {
  check::only_on_anywarp("it leaves a loop running");
  Run run;
  cudaGraph_t graph = new_graph();
  run.append(Conditional(new_condition(graph, 1), cudaGraphCondTypeWhile).in(graph).body(), 1);
  OK(cudaGraphLaunch(instantiate(graph), run.stream));
  while (*(volatile long*)run.number == 0) usleep(100);
  STATUS(cudaStreamQuery(run.stream), cudaErrorNotReady);
}

TEST(misused_conditions_are_refused) {
  check::only_on_anywarp("most of NVIDIA's answers to these have not been recorded");
  constexpr auto INVALID = cudaErrorInvalidValue, UNSUPPORTED = cudaErrorNotSupported;
  Run run;
  cudaGraph_t graph = new_graph(), other = new_graph();
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  cudaGraphInstantiateParams outcome{};
  Condition condition;
  REFUSED(cudaGraphConditionalHandleCreate(&condition, graph, 0, 2), INVALID, "flags");
  condition = new_condition(graph, 1);
  REFUSED(cudaGraphInstantiateWithParams(&executable, graph, &outcome), INVALID, "no node has");
  EQUAL(int(outcome.result_out), int(cudaGraphInstantiateConditionalHandleUnused));
  REFUSED(Conditional(condition, cudaGraphCondTypeIf).add(other), INVALID, "handle");
  REFUSED(Conditional(condition, cudaGraphCondTypeWhile, 2).add(graph), INVALID, "not 2");
  REFUSED(Conditional(condition, cudaGraphCondTypeSwitch, 0).add(graph), INVALID, "not 0");
  auto loop = Conditional(condition, cudaGraphCondTypeWhile).in(graph);
  REFUSED(cudaGraphNodeSetParams(loop.node, &loop.params), UNSUPPORTED, "conditional");
  REFUSED(cudaGraphAddChildGraphNode(&node, other, nullptr, 0, graph), UNSUPPORTED, "child");
  REFUSED(cudaGraphDestroy(loop.body()), INVALID, "body");
  REFUSED(cudaGraphInstantiate(&executable, loop.body()), INVALID, "body");
  cudaHostNodeParams call{[](void*) {}};
  OK(cudaGraphAddHostNode(&node, loop.body(), nullptr, 0, &call));
  REFUSED(cudaGraphInstantiateWithParams(&executable, graph, &outcome), UNSUPPORTED, "Host");
  EQUAL(outcome.errNode_out, node);
  OK(cudaGraphDestroyNode(node));

  // A handle that was never made is a fault, and that ends a loop which has no other end.
  run.append(loop.body(), 1, {}, condition ^ 1ull << 48);
  executable = instantiate(graph);
  run.append(Conditional(new_condition(other), cudaGraphCondTypeIf).in(other).body(), 1);
  cudaGraphExecUpdateResultInfo info;
  STATUS(cudaGraphExecUpdate(executable, other, &info), cudaErrorGraphExecUpdateFailure);
  EQUAL(int(info.result), int(cudaGraphExecUpdateErrorParametersChanged));
  run.prepare({0});
  const auto launch_and_wait = [&] {
    const cudaError_t status = cudaGraphLaunch(executable, run.stream);
    return status ? status : cudaStreamSynchronize(run.stream);
  };
  REFUSED(launch_and_wait(), cudaErrorLaunchFailure, "step");
}

static cudaGraphNode_t add_meeting_on_host(cudaGraph_t graph, Nodes after, int* own, int* other) {
  using Flags = std::pair<std::atomic_int*, std::atomic_int*>;
  const auto meet = [](void* given) {
    auto [own, other] = *(Flags*)given;
    for (*own = 1; !*other;) usleep(100);
  };
  cudaHostNodeParams call{meet, new Flags((std::atomic_int*)own, (std::atomic_int*)other)};
  cudaGraphNode_t node;
  OK(cudaGraphAddHostNode(&node, graph, after.data(), after.size(), &call));
  return node;
}

// Graphs whose older nodes cannot end without later ones.
struct Meetings : Run {
  int* flags = pinned<int>(2);

  Meetings() {
    check::only_on_anywarp("CUDA does not promise that branches overlap");
    // With these, a GPU's driver has no hardware queue left that it need not share.
    for (int i = 0; i < 5; i++) step<<<1, 1, 0, new_stream()>>>(number, 0, 0, nullptr);
  }
  cudaGraphNode_t raise_flag(cudaGraph_t graph) {
    cudaMemsetParams params{flags, 0, 1, 4, 1, 1};
    cudaGraphNode_t node;
    OK(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &params));
    return node;
  }
  // Two branches that meet, of which so many do that on the host. The second is a child graph.
  cudaGraph_t fork(int on_host) {
    const auto side = [&](cudaGraph_t graph, Nodes after, int own) {
      if (own < on_host) return add_meeting_on_host(graph, after, flags + own, flags + !own);
      return add(graph, after, meet, flags + own, flags + !own);
    };
    cudaGraph_t graph = new_graph(), child = new_graph();
    cudaGraphNode_t root = append(graph, 1), left = append(graph, 3, {side(graph, {root}, 0)}),
                    right;
    side(child, {append(child, 2)}, 1);
    OK(cudaGraphAddChildGraphNode(&right, graph, &root, 1, child));
    append(graph, 4, {left, right});
    return graph;
  }
  void check(cudaGraph_t graph, long digits) {
    cudaGraphExec_t executable = instantiate(graph);
    for (int i = 0; i < 2; i++) flags[0] = flags[1] = 0, EQUAL(of(executable), digits);
  }
};

TEST(branches_that_wait_for_each_other_all_run) {
  Meetings run;
  for (int on_host : {1, 2}) run.check(run.fork(on_host), 1234);

  // A wait for a value, with a copy to pageable memory behind it.
  cudaGraph_t graph = new_graph();
  CUstreamBatchMemOpParams wait{};
  wait.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, CUdeviceptr(run.flags), {1}};
  CUDA_BATCH_MEM_OP_NODE_PARAMS batch{nullptr, 1, &wait};
  OK(cuCtxGetCurrent(&batch.ctx));
  cudaGraphNode_t node, copy;
  Buffer<int> seven(std::vector{7});
  int pageable = 0;
  OK(cuGraphAddBatchMemOpNode(&node, graph, nullptr, 0, &batch));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, &node, 1, &pageable, seven, 4, cudaMemcpyDefault));
  run.append(graph, 5, {copy, run.raise_flag(graph)});
  run.check(graph, 5);
  EQUAL(pageable, 7);

  // One loop waits for another's body, where a third waits for its own neighbour.
  const auto add_loop = [&](cudaGraph_t graph) {
    const Condition condition = new_condition(graph, 1);
    const auto loop = Conditional(condition, cudaGraphCondTypeWhile).in(graph);
    add(loop.body(), {}, repeat_until, run.flags, condition);
    return loop.node;
  };
  node = add_loop(graph = new_graph());
  const auto once = Conditional(new_condition(graph, 1), cudaGraphCondTypeIf).in(graph);
  run.append(once.body(), 6, {add_loop(once.body())});
  run.raise_flag(once.body());
  run.append(graph, 7, {node, once.node});
  run.check(graph, 67);
}

TEST(kernels_in_two_branches_wait_for_each_other) {
  Meetings run;
  run.check(run.fork(0), 1234);
}
