"""Streams, events, capture and faults."""

from frame import *


@group()
def streams():
    stream, cell, locked = new_stream(), alloc(64), pinned(64)
    least, greatest = cu.CtxGetStreamPriorityRange(INT, INT)
    priority = lambda wanted: cu.StreamGetPriority(cu.StreamCreateWithPriority(PTR, 0, wanted), INT)
    row("unknown flags", new_stream, 2)
    row("priorities are clamped", lambda: [priority(100) == least, priority(-100) == greatest])
    row("there are several priorities", lambda: greatest < least)
    for name, special in ("null", 0), ("legacy", 1), ("per-thread", 2):
        row(
            f"the {name} stream's flags, priority and context",
            lambda: [
                cu.StreamGetFlags(special, INT),
                cu.StreamGetPriority(special, INT),
                cu.StreamGetCtx(special, PTR) == cu.CtxGetCurrent(PTR),
            ],
        )
        row(f"destroying the {name} stream", cu.StreamDestroy, special)
    row(
        "null and legacy have one identifier, per-thread another",
        lambda: [cu.StreamGetId(0, SIZE) == cu.StreamGetId(it, SIZE) for it in (1, 2)],
    )
    row("cuStreamGetDevice", cu.StreamGetDevice, stream, INT)
    row("a null host function", cu.LaunchHostFunc, stream, None, None)
    row(
        "a callback with flags",
        cu.StreamAddCallback,
        stream,
        c.cast(libc.getpid, c.c_void_p).value,
        None,
        1,
    )
    row("writing a value to an odd address", cu.StreamWriteValue32, stream, cell + 1, 1, 0)
    row("writing a value to pageable memory", cu.StreamWriteValue32, stream, pageable(8), 1, 0)
    row(
        "writing a value to pinned memory",
        lambda: [
            cu.StreamWriteValue32(stream, locked, 4, 0),
            cu.StreamSynchronize(stream),
            peek(locked),
        ],
    )
    row("an empty batch of operations", cu.StreamBatchMemOp, stream, 0, bytes(48), 0)

    @steps("the null stream's query sees a blocking stream's work, and not a non-blocking one's")
    def _():
        for flags in 0, CU_STREAM_NON_BLOCKING:
            with Gate(new_stream(flags)):
                yield tried(cu.StreamQuery, 0)
            cu.CtxSynchronize()

    @steps("calls from a host function", mark=LOOSE)
    def _():
        seen = []
        callback = c.CFUNCTYPE(None, c.c_void_p)(
            lambda _: seen.extend([status(cu.CtxGetCurrent, PTR), status(cu.MemAlloc, PTR, 4)])
        )
        cu.LaunchHostFunc(stream, c.cast(callback, c.c_void_p).value, None)
        cu.StreamSynchronize(stream)
        return seen


@group(
    loose=[
        "cuMemFree of null",
        "cuStreamGetPriority",
        "cuStreamGetFlags",
        "cuStreamGetId",
        "cuGraphInstantiate of another graph",
    ]
)
def calls_during_a_capture():
    cell, host, locked, function = alloc(4096), pageable(4096), pinned(4096), kernel()
    other, done, spare, spare_locked = new_stream(), new_event(), alloc(4), pinned(4)
    cu.EventRecord(done, other)
    graph = instantiate(captured(lambda it: launch(function, cell, stream=it)))
    for name, action in {
        "nothing": lambda it: None,
        "cuMemAlloc": lambda it: cu.MemAlloc(PTR, 4),
        "cuMemFree": lambda it: cu.MemFree(spare),
        "cuMemFree of null": lambda it: cu.MemFree(0),
        "cuMemHostAlloc": lambda it: cu.MemHostAlloc(PTR, 4, 0),
        "cuMemFreeHost": lambda it: cu.MemFreeHost(spare_locked),
        "cuMemGetInfo": lambda it: cu.MemGetInfo(SIZE, SIZE),
        "cuMemAllocAsync and cuMemFreeAsync": lambda it: cu.MemFreeAsync(
            cu.MemAllocAsync(PTR, 4, it), it
        ),
        "cuMemAllocAsync in another stream": lambda it: cu.MemAllocAsync(PTR, 4, other),
        "cuMemFreeAsync of earlier memory": lambda it: cu.MemFreeAsync(spare, it),
        "cuCtxSynchronize": lambda it: cu.CtxSynchronize(),
        "cuStreamSynchronize": cu.StreamSynchronize,
        "cuStreamQuery": cu.StreamQuery,
        "cuStreamSynchronize of another stream": lambda it: cu.StreamSynchronize(other),
        "cuStreamQuery of another stream": lambda it: cu.StreamQuery(other),
        "cuEventQuery of an earlier event": lambda it: cu.EventQuery(done),
        "cuEventSynchronize of an earlier event": lambda it: cu.EventSynchronize(done),
        "cuStreamWaitEvent for an earlier event": lambda it: cu.StreamWaitEvent(it, done, 0),
        "cuStreamWaitEvent for an event never recorded": lambda it: cu.StreamWaitEvent(
            it, new_event(), 0
        ),
        "cuStreamWaitEvent, external": lambda it: cu.StreamWaitEvent(
            it, done, CU_EVENT_WAIT_EXTERNAL
        ),
        "cuEventRecord": lambda it: cu.EventRecord(new_event(), it),
        "cuEventRecord, external": lambda it: cu.EventRecordWithFlags(
            new_event(), it, CU_EVENT_RECORD_EXTERNAL
        ),
        "cuStreamCreate and cuStreamDestroy": lambda it: cu.StreamDestroy(new_stream()),
        "cuStreamGetPriority": lambda it: cu.StreamGetPriority(it, INT),
        "cuStreamGetFlags": lambda it: cu.StreamGetFlags(it, INT),
        "cuStreamGetId": lambda it: cu.StreamGetId(it, SIZE),
        "cuModuleLoadData and a launch": lambda it: launch(kernel(), cell, stream=it),
        "a launch in the null stream": lambda it: launch(function, cell),
        "a launch of too many threads": lambda it: launch(
            function, cell, stream=it, block=(2000, 1, 1)
        ),
        "cuMemcpyHtoD": lambda it: cu.MemcpyHtoD(cell, host, 4),
        "cuMemcpyDtoH": lambda it: cu.MemcpyDtoH(host, cell, 4),
        "cuMemcpyHtoDAsync from pageable memory": lambda it: cu.MemcpyHtoDAsync(cell, host, 4, it),
        "cuMemcpyDtoHAsync to pageable memory": lambda it: cu.MemcpyDtoHAsync(host, cell, 4, it),
        "cuMemcpyAsync of 0 bytes": lambda it: cu.MemcpyAsync(cell, locked, 0, it),
        "cuMemsetD8Async of 0 bytes": lambda it: cu.MemsetD8Async(cell, 0, 0, it),
        "cuMemsetD8Async": lambda it: cu.MemsetD8Async(cell, 0, 64, it),
        "cuStreamWriteValue32": lambda it: cu.StreamWriteValue32(it, cell, 1, 0),
        "cuGraphLaunch": lambda it: cu.GraphLaunch(graph, it),
        "cuGraphInstantiate of another graph": lambda it: instantiate(new_graph()),
        "cuStreamBeginCapture": lambda it: cu.StreamBeginCapture(it, CU_STREAM_CAPTURE_MODE_GLOBAL),
    }.items():
        row(name, during_capture, action)


@group()
def capture_rules():
    cell, function, stream, side = alloc(64), kernel(), new_stream(), new_stream()
    begin = lambda it=stream, mode=CU_STREAM_CAPTURE_MODE_GLOBAL: cu.StreamBeginCapture(it, mode)
    end = lambda it=stream: tried(cu.StreamEndCapture, it, PTR)
    row("the null stream", cu.StreamBeginCapture, 0, 0)
    row("the per-thread stream", lambda: [begin(2), end(2)])
    row("an unknown mode", cu.StreamBeginCapture, new_stream(), 7)
    row("ending without beginning", end)
    for name, mode in ("global", 0), ("thread-local", 1), ("relaxed", 2):
        row(f"{name}: cuMemAlloc here", during_capture, lambda it: cu.MemAlloc(PTR, 4), mode)

        @steps(f"{name}: cuMemAlloc in another thread")
        def _():
            context = cu.CtxGetCurrent(PTR)
            begin(mode=mode)
            yield in_thread(lambda: [cu.CtxSetCurrent(context), cu.MemAlloc(PTR, 4)][1])
            yield end()

        @steps(f"{name}: ended by another thread, and then here")
        def _():
            own = new_stream()
            begin(own, mode)
            yield in_thread(end, own)
            yield end(own)

    row(
        "blocking stream: a launch in the null stream",
        during_capture,
        lambda it: launch(function, cell),
        0,
        0,
    )
    row(
        "blocking stream: is the null stream capturing",
        during_capture,
        lambda it: cu.StreamIsCapturing(0, INT),
        0,
        0,
    )

    @steps("once spoilt: status, a launch, the end, status, a launch")
    def _():
        begin()
        tried(cu.StreamSynchronize, stream)
        yield cu.StreamIsCapturing(stream, INT)
        yield tried(launch, function, cell, 1, stream)
        yield end()
        yield cu.StreamIsCapturing(stream, INT)
        yield tried(launch, function, cell, 1, stream)

    def fork():
        event = new_event()
        begin()
        cu.EventRecord(event, stream)
        cu.StreamWaitEvent(side, event, 0)
        return event

    row(
        "a fork without work need not join",
        lambda: [fork() and end(), cu.StreamIsCapturing(side, INT)],
    )
    row(
        "a fork with work must join",
        lambda: [
            fork() and launch(function, cell, 1, side),
            end(),
            cu.StreamIsCapturing(side, INT),
        ],
    )
    row("ended on the forked stream, and then on the first", lambda: [fork() and end(side), end()])

    @steps("a captured event after the end: query, synchronise, wait, record")
    def _():
        event = fork()
        end()
        return [
            tried(cu.EventQuery, event),
            tried(cu.EventSynchronize, event),
            tried(cu.StreamWaitEvent, side, event, 0),
            tried(cu.EventRecord, event, side),
        ]

    @steps("instantiating the graph under capture, and the end")
    def _():
        begin()
        yield tried(
            instantiate, cu.StreamGetCaptureInfo(stream, INT, SIZE, PTR, None, None, None)[2]
        )
        yield end()


def after_a_fault(body, pointer=None):
    cell, stream, event, locked = alloc(64), new_stream(), new_event(), pinned(4)
    function = kernel(entry(body=body))
    row(
        "synchronising",
        lambda: [
            status(launch, function, cell if pointer is None else pointer),
            tried(cu.CtxSynchronize),
        ],
    )
    return cell, stream, event, locked, function


@group(faults=True)
def null_store():
    cell, stream, event, locked, function = after_a_fault("st.global.u32 [p], v;", 0)
    for call, *values in [
        (cu.CtxSynchronize,),
        (cu.MemAlloc, PTR, 4),
        (cu.MemFree, cell),
        (cu.MemFreeHost, locked),
        (cu.StreamQuery, stream),
        (cu.StreamCreate, PTR, 0),
        (cu.StreamDestroy, stream),
        (cu.EventQuery, event),
        (cu.EventDestroy, event),
        (cu.MemGetInfo, SIZE, SIZE),
        (cu.CtxGetCurrent, PTR),
        (cu.CtxGetDevice, INT),
        (cu.DeviceGetAttribute, INT, 1, 0),
        (cu.ModuleLoadData, PTR, ptx()),
    ]:
        row(f"then {call.__name__}", status, call, *values)
    row(
        "then a reset and a retain",
        lambda: [tried(cu.DevicePrimaryCtxReset, 0), tried(cu.DevicePrimaryCtxRetain, PTR, 0)],
        mark=LOOSE,
    )


@group(faults=True)
def trap():
    after_a_fault("trap;")


@group(faults=True, loose=["synchronising"])
def misaligned_store():
    after_a_fault("st.global.u32 [p+1], v;")
