// Graphs that are built node by node: their structure, their launches and their user objects.
#include <fstream>
#include <iterator>

#include "ordering.h"

TEST(edges_decide_the_order) {
  start();
  Digits digits;
  CUgraph graph = new_graph();
  CUgraphNode last = digits.add(graph, 3), first = digits.add(graph, 1), joint;
  CUgraphNode middle = digits.add(graph, 2, {first});
  OK(cuGraphAddEmptyNode(&joint, graph, &middle, 1));
  OK(cuGraphAddDependencies(graph, &joint, &last, 1));
  CUgraphExec original = instantiate(graph);
  EQUAL(digits.after(original), 123);

  EQUAL(listed(cuGraphGetNodes, graph), Nodes{last, first, middle, joint});
  EQUAL(listed(cuGraphGetRootNodes, graph), Nodes{first});
  EQUAL(listed(cuGraphNodeGetDependencies, last), Nodes{joint});
  EQUAL(listed(cuGraphNodeGetDependentNodes, first), Nodes{middle});
  EQUAL(type_of(joint), CU_GRAPH_NODE_TYPE_EMPTY);
  Nodes from(4, first), to(4, first);
  size_t count = 4;
  OK(cuGraphGetEdges(graph, from.data(), to.data(), &count));
  EQUAL(count, 3u);
  ONLY_ON_ANYWARP("NVIDIA's driver lists edges in another order") {
    EQUAL(from, Nodes{joint, first, middle, nullptr});
    EQUAL(to, Nodes{last, middle, joint, nullptr});
  }
  count = 1, from[1] = joint;
  OK(cuGraphGetNodes(graph, from.data(), &count));
  CHECK(count == 1 && from[0] == last && from[1] == joint);

  CUgraph clone;
  CUgraphNode twin, node;
  OK(cuGraphClone(&clone, graph));
  OK(cuGraphNodeFindInClone(&twin, middle, clone));
  REFUSED(cuGraphNodeFindInClone(&node, twin, clone), INVALID, "no clone");
  REFUSED(cuGraphAddEmptyNode(&node, graph, &twin, 1), INVALID, "not a node of this graph");
  CUgraphNode twice[] = {first, first};
  REFUSED(cuGraphAddEmptyNode(&node, graph, twice, 2), INVALID, "twice");
  REFUSED(cuGraphAddDependencies(graph, &first, &middle, 1), INVALID, "exists");
  REFUSED(cuGraphAddDependencies(graph, &first, &first, 1), INVALID, "itself");
  REFUSED(cuGraphRemoveDependencies(graph, &first, &last, 1), INVALID, "no such edge");

  OK(cuGraphAddDependencies(graph, &last, &first, 1));
  CUgraphExec executable;
  CUDA_GRAPH_INSTANTIATE_PARAMS params{};
  REFUSED(cuGraphInstantiateWithParams(&executable, graph, &params), INVALID, "cycle");
  CHECK(params.result_out == CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE && params.hErrNode_out);
  OK(cuGraphRemoveDependencies(graph, &joint, &last, 1));
  OK(cuGraphDestroyNode(middle));
  ONLY_ON_ANYWARP("NVIDIA's driver may crash on a handle that was destroyed") {
    REFUSED(cuGraphDestroyNode(middle), INVALID, "not a live graph node");
  }
  params.flags = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD | CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
  OK(cuGraphInstantiateWithParams(&executable, graph, &params));
  CHECK(params.result_out == CUDA_GRAPH_INSTANTIATE_SUCCESS && !params.hErrNode_out);
  cuuint64_t flags;
  OK(cuGraphExecGetFlags(executable, &flags));
  EQUAL(flags, cuuint64_t(CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY));
  OK(cuGraphDestroy(graph));
  OK(cuGraphUpload(executable, nullptr));
  EQUAL(digits.after(executable), 31);
  EQUAL(digits.after(original), 123);
  EQUAL(digits.after(instantiate(clone)), 123);
  OK(cuGraphExecDestroy(executable));
  ONLY_ON_ANYWARP("NVIDIA's driver may crash on a handle that was destroyed") {
    REFUSED(cuGraphLaunch(executable, nullptr), INVALID, "not a live executable");
    REFUSED(cuGraphDestroy(graph), INVALID, "not a live graph");
  }

  // Edges with ports.
  graph = new_graph();
  first = digits.add(graph, 4), last = digits.add(graph, 5);
  CUgraphEdgeData data{CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER}, got{}, unknown{9};
  OK(cuGraphAddDependencies_v2(graph, &last, &first, &data, 1));
  REFUSED(cuGraphAddDependencies_v2(graph, &first, &last, &unknown, 1), INVALID, "port");
  REFUSED(cuGraphGetEdges(graph, &node, &twin, &count), CUDA_ERROR_LOSSY_QUERY, "port");
  OK(cuGraphGetEdges_v2(graph, &node, &twin, &got, &count));
  CHECK(node == last && twin == first && got.from_port == data.from_port);
  OK(cuGraphNodeGetDependentNodes_v2(last, &node, &(got = {}), &count));
  CHECK(node == first && got.from_port == data.from_port);
  EQUAL(digits.after(instantiate(graph)), 54);
  REFUSED(cuGraphRemoveDependencies(graph, &last, &first, 1), INVALID, "no such edge");
  OK(cuGraphRemoveDependencies_v2(graph, &last, &first, &data, 1));
  REFUSED(cuGraphInstantiate(&executable, new_graph(), CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH),
          INVALID, "needs a kernel");
}

TEST(children_and_dot) {
  start();
  Digits digits;
  CUgraph child = new_graph(), graph = new_graph(), embedded;
  digits.add(child, 3, {digits.add(child, 2)});
  CUgraphNode first = digits.add(graph, 1), node, moved;
  OK(cuGraphAddChildGraphNode(&node, graph, &first, 1, child));
  CUgraphNode last = digits.add(graph, 9, {node});
  OK(cuGraphChildGraphNodeGetGraph(node, &embedded));
  CHECK(embedded != child);
  REFUSED(cuGraphDestroy(embedded), INVALID, "child graph node");
  REFUSED(cuGraphChildGraphNodeGetGraph(first, &embedded), INVALID, "Kernel", "Graph");
  CUgraphExec executable = instantiate(graph);
  EQUAL(digits.after(executable), 1239);

  CUgraph other = new_graph();
  CUgraphNode five = digits.add(other, 5);
  REFUSED(cuGraphExecChildGraphNodeSetParams(executable, node, other),
          CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "topology");
  digits.add(other, 6, {five});
  OK(cuGraphExecChildGraphNodeSetParams(executable, node, other));
  EQUAL(digits.after(executable), 1569);
  digits.add(embedded, 4, {listed(cuGraphGetNodes, embedded)[1]});
  EQUAL(digits.after(instantiate(graph)), 12349);

  CUgraphNodeParams params{CU_GRAPH_NODE_TYPE_GRAPH};
  params.graph = {other};
  OK(cuGraphNodeSetParams(node, &params));
  params.graph = {graph, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE};
  ONLY_ON_ANYWARP("NVIDIA's driver lets a graph be moved into itself") {
    REFUSED(cuGraphAddNode(&moved, graph, &last, 1, &params), INVALID, "into itself");
  }
  params.graph.graph = child;
  OK(cuGraphAddNode(&moved, graph, &last, 1, &params));
  OK(cuGraphChildGraphNodeGetGraph(moved, &embedded));
  EQUAL(embedded, child);
  EQUAL(digits.after(instantiate(graph)), 156923);

  std::string path = "/proc/self/fd/" + std::to_string(memfd_create("dot", 0));
  OK(cuGraphDebugDotPrint(graph, path.c_str(), CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE));
  std::ifstream file(path);
  std::string text(std::istreambuf_iterator<char>(file), {});
  auto occurrences = [&](const char* word) {
    int found = 0;
    for (size_t at = 0; (at = text.find(word, at)) != text.npos; at++) found++;
    return found;
  };
  CHECK(occurrences("digraph") == 1 && occurrences("append") == 6 && occurrences(" -> ") == 5);
  REFUSED(cuGraphDebugDotPrint(graph, "/dev/null/dot", 0), CUDA_ERROR_OPERATING_SYSTEM, "/dot");
  OK(cuGraphDestroy(graph));
  size_t count;
  ONLY_ON_ANYWARP("NVIDIA's driver may crash on a handle that was destroyed") {
    REFUSED(cuGraphGetNodes(child, nullptr, &count), INVALID, "not a live graph");
  }
}

TEST(launches_do_not_wait_or_overlap) {
  start();
  Digits digits;
  CUgraph graph = new_graph();
  digits.add(graph, 2, {digits.add(graph, 1)});
  CUgraphExec executable = instantiate(graph);
  CUstream first = new_stream(), second = new_stream();
  Gate gate(first);
  digits.append(7, first);
  OK(cuGraphLaunch(executable, first));
  OK(cuGraphLaunch(executable, second));
  OK(cuGraphExecDestroy(executable));
  STATUS(cuStreamQuery(second), CUDA_ERROR_NOT_READY);
  gate.open();
  EQUAL(digits.take(), 71212);

  // A node runs in the context of its function, whichever stream launches it.
  CUcontext other = create_context();
  Digits theirs;
  theirs.number = digits.number;
  OK(cuCtxPopCurrent(nullptr));
  graph = new_graph();
  digits.add(graph, 3, {theirs.add(graph, 2, {digits.add(graph, 1)})});
  executable = instantiate(graph);
  EQUAL(digits.after(executable), 123);
  check::only_on_anywarp("NVIDIA leaves this undefined");
  OK(cuCtxDestroy(other));
  REFUSED(cuGraphLaunch(executable, first), CUDA_ERROR_CONTEXT_IS_DESTROYED, "destroyed");
  EQUAL(digits.take(), 0);
}

TEST(user_objects_outlive_their_launches) {
  start();
  sem_t destroyed;
  sem_init(&destroyed, 0, 0);
  CUhostFn post = [](void* semaphore) { sem_post((sem_t*)semaphore); };
  // Destructors run in order, so a later object's shows whether an earlier one's has run.
  auto is_destroyed = [&] {
    sem_t later;
    sem_init(&later, 0, 0);
    CUuserObject probe;
    OK(cuUserObjectCreate(&probe, &later, post, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cuUserObjectRelease(probe, 1));
    Gate::wait(&later);
    return !sem_trywait(&destroyed);
  };
  CUuserObject object;
  REFUSED(cuUserObjectCreate(&object, &destroyed, post, 1, 0), INVALID, "flags");
  OK(cuUserObjectCreate(&object, &destroyed, post, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  OK(cuUserObjectRetain(object, 2));
  REFUSED(cuUserObjectRetain(object, 0), INVALID, "count");
  CUgraph graph = new_graph(), clone;
  OK(cuGraphRetainUserObject(graph, object, 2, CU_GRAPH_USER_OBJECT_MOVE));
  OK(cuGraphRetainUserObject(graph, object, 1, 0));
  ONLY_ON_ANYWARP("NVIDIA's driver does not check the counts of references") {
    REFUSED(cuUserObjectRelease(object, 2), INVALID, "has 1 references");
  }
  OK(cuUserObjectRelease(object, 1));
  OK(cuGraphClone(&clone, graph));
  ONLY_ON_ANYWARP("NVIDIA's driver does not check the counts of references") {
    REFUSED(cuGraphReleaseUserObject(graph, object, 4), INVALID, "has 3 references");
  }
  OK(cuGraphReleaseUserObject(graph, object, 3));
  CHECK(!is_destroyed());

  CUgraphExec executable = instantiate(clone);
  OK(cuGraphDestroy(clone));
  CHECK(!is_destroyed());
  CUstream stream = new_stream();
  Gate gate(stream);
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphExecDestroy(executable));
  CHECK(!is_destroyed());
  gate.open();
  Gate::wait(&destroyed);
  ONLY_ON_ANYWARP("NVIDIA's driver does not check the counts of references") {
    REFUSED(cuUserObjectRetain(object, 1), INVALID, "not a live user object");
  }
}
