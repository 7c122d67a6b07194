"""Building, updating and running graphs."""

from frame import *


def memset_node(
    graph, target, value=1, width=1, height=1, pitch=0, element=4, context=None, after=()
):
    setting = Record(
        "CUDA_MEMSET_NODE_PARAMS",
        dst=target,
        value=value,
        elementSize=element,
        width=width,
        height=height,
        pitch=pitch,
    )
    return cu.GraphAddMemsetNode(
        PTR,
        graph,
        list(after),
        len(after),
        setting,
        cu.CtxGetCurrent(PTR) if context is None else context,
    )


@group()
def graph_building():
    cell, function, context = alloc(4096), kernel(), cu.CtxGetCurrent(PTR)
    copy_node = lambda *shape, **more: cu.GraphAddMemcpyNode(
        PTR, new_graph(), None, 0, copy_3d(*shape, **more), context
    )
    row("flags", cu.GraphCreate, PTR, 1)
    row("an empty graph runs", lambda: cu.GraphLaunch(instantiate(new_graph()), 0))
    row("unknown flags of instantiation", instantiate, new_graph(), 1 << 20)
    row(
        "the upload flag without parameters",
        instantiate,
        new_graph(),
        CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD,
    )
    row("destroying null", lambda: [tried(cu.GraphDestroy, 0), tried(cu.GraphExecDestroy, 0)])
    row(
        "a kernel node of too many threads",
        lambda: add_kernel(new_graph(), function, cell, threads=2000),
    )
    row(
        "a kernel node with an empty grid",
        lambda: add_kernel(new_graph(), function, cell, gridDimX=0),
    )
    row("a kernel node without a function", lambda: add_kernel(new_graph(), 0, cell))
    row(
        "a kernel node with too much shared memory",
        lambda: add_kernel(new_graph(), function, cell, sharedMemBytes=49 * KIB),
    )
    row("a set node without a context", lambda: memset_node(new_graph(), cell, context=0))
    row("a set node of width 0", lambda: memset_node(new_graph(), cell, width=0))
    row("a set node of height 0", lambda: memset_node(new_graph(), cell, height=0))
    row("a set node with elements of 8", lambda: memset_node(new_graph(), cell, element=8))
    row(
        "a set node whose value passes its element",
        lambda: memset_node(new_graph(), cell, 0x1FF, element=1),
    )
    row("a copy node of 0 bytes", copy_node, cell, cell + 64, 0)
    row("a copy node from pageable memory", copy_node, pageable(64), cell, 64)
    row("a copy node past its allocation", copy_node, cell, alloc(64), 4096)

    graph = new_graph()
    nodes = [cu.GraphAddEmptyNode(PTR, graph, None, 0) for _ in range(4)]
    for first, second in (2, 3), (0, 3), (1, 2), (0, 1):
        cu.GraphAddDependencies(graph, [nodes[first]], [nodes[second]], None, 1)
    indices = lambda found: [nodes.index(it) for it in found]
    row("order of the nodes", lambda: indices(listed(cu.GraphGetNodes, graph)))
    row(
        "order of a node's dependencies",
        lambda: indices(
            listed(lambda items, count: cu.GraphNodeGetDependencies(nodes[3], items, None, count))
        ),
    )

    @steps("order of the edges", mark=LOOSE)
    def _():
        sources, targets = (c.c_uint64 * 4)(), (c.c_uint64 * 4)()
        cu.GraphGetEdges(graph, sources, targets, None, c.c_size_t(4))
        return list(zip(indices(sources), indices(targets), strict=True))

    row("listing into an array with a count of 0", cu.GraphGetNodes, graph, [0], SIZE)
    row(
        "a cycle: the edge, the instantiation",
        lambda: [
            tried(cu.GraphAddDependencies, graph, [nodes[3]], [nodes[0]], None, 1),
            tried(instantiate, graph),
        ],
    )

    @steps("parameters are copied when the node is made, and read back")
    def _():
        graph, value, target = new_graph(), c.c_int(5), alloc(4)
        node = add_kernel(graph, function, target, kernelParams=[c.c_uint64(target), value])
        value.value = 6
        got = Record("CUDA_KERNEL_NODE_PARAMS")
        cu.GraphKernelNodeGetParams(node, got)
        yield peek(c.c_uint64.from_address(got["kernelParams"] + 8).value)
        yield [got["func"] == function, got["extra"], Handle(got["kern"]), Handle(got["ctx"])]
        executable = instantiate(graph)
        cu.GraphDestroy(graph)
        cu.GraphLaunch(executable, 0)
        yield download(target)

    @steps("a node made from a packed buffer is read back as")
    def _():
        got = Record("CUDA_KERNEL_NODE_PARAMS")
        extra = [1, struct.pack("<Qi", cell, 1), 2, c.c_size_t(12), 0]
        cu.GraphKernelNodeGetParams(
            add_kernel(new_graph(), function, cell, kernelParams=0, extra=extra), got
        )
        return [Handle(got["kernelParams"]), Handle(got["extra"])]

    @steps("a captured copy from pageable memory reads at the launch")
    def _():
        host, target = c.c_int(1), alloc(4)
        executable = instantiate(captured(lambda it: cu.MemcpyHtoDAsync(target, host, 4, it)))
        host.value = 2
        cu.GraphLaunch(executable, 0)
        return download(target)

    @steps("a captured set and copy are read back as")
    def _():
        graph = captured(
            lambda it: [
                cu.MemsetD8Async(cell, 7, 64, it),
                cu.MemcpyDtoDAsync(cell, cell + 64, 40, it),
            ]
        )
        setting, copying = Record("CUDA_MEMSET_NODE_PARAMS"), Record("CUDA_MEMCPY3D")
        first, second = listed(cu.GraphGetNodes, graph)
        cu.GraphMemsetNodeGetParams(first, setting)
        cu.GraphMemcpyNodeGetParams(second, copying)
        yield setting.read("value", "elementSize", "width", "height")
        yield copying.read("srcMemoryType", "dstMemoryType", "WidthInBytes", "Height", "Depth")


@group()
def graph_updates():
    cell, locked, function, other = (
        alloc(4096),
        pinned(4096),
        kernel(),
        kernel(entry(body="st.global.u32 [p], v;")),
    )
    managed = cu.MemAllocManaged(PTR, 4096, 1)

    def update(before, after):
        executable, outcome = (
            instantiate(captured(before)),
            Record("CUgraphExecUpdateResultInfo", result=99, errorNode=0),
        )
        result = tried(cu.GraphExecUpdate, executable, captured(after), outcome)
        return [result, outcome["result"], Handle(outcome["errorNode"])]

    run = lambda **how: lambda it: launch(how.pop("function", function), cell, stream=it, **how)
    fill = lambda size, target=cell: lambda it: cu.MemsetD8Async(target, 1, size, it)
    copy = lambda target, source, size=64: lambda it: cu.MemcpyAsync(target, source, size, it)
    both = lambda *works: lambda it: [work(it) for work in works]
    for name, before, after in [
        ("another value", run(), run(value=2)),
        ("another shape", run(), run(grid=(5, 1, 1), block=(64, 1, 1), shared=256)),
        ("another function", run(), run(function=other)),
        ("a node more", run(), both(run(), run())),
        ("a node fewer", both(run(), run()), run()),
        ("no nodes", run(), both()),
        ("a set for a kernel", run(), fill(4)),
        ("a longer set", fill(4), fill(4096)),
        ("a set of another allocation", fill(4), fill(4, alloc(4))),
        ("a set of pinned memory for device memory", fill(4), fill(4, locked)),
        ("a longer copy", copy(cell, locked), copy(cell, locked, 4096)),
        ("a copy the other way", copy(cell, locked), copy(locked, cell)),
        ("a copy from the device for one from the host", copy(cell, locked), copy(cell, cell + 64)),
        (
            "a copy from managed memory for one from the device",
            copy(cell, cell + 64),
            copy(cell, managed),
        ),
        (
            "a 2-D copy of another height",
            *[
                lambda it, rows=rows: cu.Memcpy2DAsync(
                    copy_2d(cell, cell + 2048, 16, rows, 32, 32), it
                )
                for rows in (2, 3)
            ],
        ),
        (
            "allocations of another size",
            *[
                lambda it, size=size: cu.MemFreeAsync(cu.MemAllocAsync(PTR, size, it), it)
                for size in (64, 4096)
            ],
        ),
    ]:
        row(name, update, before, after)

    graph, target = new_graph(), alloc(4)
    node, empty = add_kernel(graph, function, target), cu.GraphAddEmptyNode(PTR, graph, None, 0)
    executable = instantiate(graph)
    added = lambda: [cu.MemsetD32(target, 0, 1), cu.GraphLaunch(executable, 0), download(target)][2]
    row(
        "changing the graph leaves the executable",
        lambda: [
            cu.GraphKernelNodeSetParams(node, kernel_parameters(function, target, 2)),
            added(),
        ],
    )
    row(
        "changing one node of the executable",
        lambda: [
            cu.GraphExecKernelNodeSetParams(
                executable, node, kernel_parameters(function, target, 3)
            ),
            added(),
        ],
    )
    row(
        "a disabled node stays so through an update",
        lambda: [
            cu.GraphNodeSetEnabled(executable, node, 0),
            cu.GraphExecUpdate(executable, graph, Record("CUgraphExecUpdateResultInfo")),
            cu.GraphNodeGetEnabled(executable, node, INT),
            added(),
        ],
    )
    row("disabling an empty node", cu.GraphNodeSetEnabled, executable, empty, 0)
    row(
        "changing a node that came later",
        lambda: cu.GraphExecKernelNodeSetParams(
            executable, add_kernel(graph, function, target), kernel_parameters(function, target)
        ),
    )


@group()
def conditional_nodes():
    context = cu.CtxGetCurrent(PTR)
    adder = kernel()

    def conditional(graph, kind, size, default, after=()):
        handle = cu.GraphConditionalHandleCreate(
            PTR, graph, context, default, CU_GRAPH_COND_ASSIGN_DEFAULT
        )
        node = Record(
            "CUgraphNodeParams",
            type=CU_GRAPH_NODE_TYPE_CONDITIONAL,
            conditional__handle=handle,
            conditional__type=kind,
            conditional__size=size,
            conditional__ctx=context,
            conditional__phGraph_out=0,
        )
        cu.GraphAddNode(PTR, graph, list(after), None, len(after), node)
        return handle, (c.c_uint64 * size).from_address(node["conditional__phGraph_out"])[:]

    def chosen(kind, size, default):
        graph, cell = new_graph(), alloc(4)
        for number, body in enumerate(conditional(graph, kind, size, default)[1], 1):
            add_kernel(body, adder, cell, number)
        cu.GraphLaunch(instantiate(graph), 0)
        return download(cell)[0]

    row("if", lambda: [chosen(CU_GRAPH_COND_TYPE_IF, 1, it) for it in (0, 1, 7)])
    row("if and else", lambda: [chosen(CU_GRAPH_COND_TYPE_IF, 2, it) for it in (0, 1)])
    row("switch", lambda: [chosen(CU_GRAPH_COND_TYPE_SWITCH, 3, it) for it in (0, 2, 3)])
    row(
        "if with three bodies",
        lambda: status(conditional, new_graph(), CU_GRAPH_COND_TYPE_IF, 3, 0),
    )

    @steps("while, launched twice: the body counts and goes on below 5")
    def _():
        counter = kernel(
            ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);",
            entry(
                body="""
            atom.global.add.u32 r, [p], 1; setp.lt.u32 q, r, 4; selp.u32 r, 1, 0, q;
            ld.global.u64 x, [p+8];
            { .param .b64 a; .param .b32 b; st.param.b64 [a], x; st.param.b32 [b], r;
              call.uni cudaGraphSetConditional, (a, b); }"""
            ),
        )
        graph = new_graph()
        handle, (body,) = conditional(graph, CU_GRAPH_COND_TYPE_WHILE, 1, 1)
        cell = upload([0, handle], "Q")
        add_kernel(body, counter, cell)
        executable = instantiate(graph)
        for _ in range(2):
            cu.GraphLaunch(executable, 0)
            yield download(cell)

    @steps("an empty body, a second instantiation, a clone")
    def _():
        graph = new_graph()
        conditional(graph, CU_GRAPH_COND_TYPE_IF, 1, 1)
        return [
            tried(instantiate, graph),
            tried(instantiate, graph),
            tried(cu.GraphClone, PTR, graph),
        ]

    @steps("a body filled by a capture")
    def _():
        graph, cell, stream = new_graph(), alloc(4), new_stream()
        cu.StreamBeginCaptureToGraph(
            stream, conditional(graph, CU_GRAPH_COND_TYPE_IF, 1, 1)[1][0], None, None, 0, 0
        )
        launch(adder, cell, 9, stream)
        cu.StreamEndCapture(stream, PTR)
        cu.GraphLaunch(instantiate(graph), 0)
        return download(cell)
