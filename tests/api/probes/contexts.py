"""Start-up, devices, contexts and entry points."""

from frame import *


@group(start=False)
def before_init():
    row("cuDriverGetVersion", status, cu.DriverGetVersion, INT)
    row("cuDeviceGetCount", cu.DeviceGetCount, INT)
    row("cuCtxGetCurrent", cu.CtxGetCurrent, PTR)
    row("cuMemAlloc", cu.MemAlloc, PTR, 4)
    row("cuGetErrorName", cu.GetErrorName, 1, TEXT)
    row("cuModuleGetLoadingMode", cu.ModuleGetLoadingMode, INT)
    row("cuGetProcAddress", cu.GetProcAddress, b"cuInit", PTR, 12000, 0, INT)
    row("cuLibraryLoadData", cu.LibraryLoadData, PTR, ptx(), None, None, 0, None, None, 0)
    row("cuInit with flags", cu.Init, 1)
    row("cuInit twice", lambda: [cu.Init(0), cu.Init(0)])


@group(start=False)
def without_a_context():
    cu.Init(0)
    row("cuCtxGetCurrent", cu.CtxGetCurrent, PTR)
    row("cuCtxGetDevice", cu.CtxGetDevice, INT)
    row("cuCtxSynchronize", cu.CtxSynchronize)
    row("cuCtxPopCurrent", cu.CtxPopCurrent, PTR)
    row("cuCtxSetCurrent of null", cu.CtxSetCurrent, 0)
    row("cuCtxPushCurrent of null", cu.CtxPushCurrent, 0)
    row("cuCtxDestroy of null", cu.CtxDestroy, 0)
    row("cuCtxGetApiVersion", cu.CtxGetApiVersion, 0, INT)
    row("cuMemAlloc", cu.MemAlloc, PTR, 4)
    row("cuMemFree of null", cu.MemFree, 0)
    row("cuMemHostAlloc", cu.MemHostAlloc, PTR, 4, 0)
    row("cuMemGetInfo", status, cu.MemGetInfo, SIZE, SIZE)
    row("cuStreamCreate", cu.StreamCreate, PTR, 0)
    row("cuStreamQuery of null", cu.StreamQuery, 0)
    row("cuEventCreate", cu.EventCreate, PTR, 0)
    row("cuModuleLoadData", cu.ModuleLoadData, PTR, ptx())
    row("cuLibraryLoadData", cu.LibraryLoadData, PTR, ptx(), None, None, 0, None, None, 0)
    row("cuLinkCreate", cu.LinkCreate, 0, None, None, PTR)
    row("cuGraphCreate", cu.GraphCreate, PTR, 0)
    row("cuDeviceGetDefaultMemPool", cu.DeviceGetDefaultMemPool, PTR, 0)
    row("cuMemAddressReserve", cu.MemAddressReserve, PTR, 2 * MIB, 0, 0, 0)
    row(
        "cuPointerGetAttribute of a host address",
        cu.PointerGetAttribute,
        INT,
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        pageable(8),
    )
    row("cuThreadExchangeStreamCaptureMode", cu.ThreadExchangeStreamCaptureMode, c.c_int(0))


@group()
def from_a_thread_without_a_context():
    stream, event, cell, function, host = new_stream(), new_event(), alloc(64), kernel(), pinned(64)
    graph = instantiate(captured(lambda it: launch(function, cell, stream=it)))
    for name, *call in [
        ("cuStreamSynchronize", cu.StreamSynchronize, stream),
        ("cuStreamQuery", cu.StreamQuery, stream),
        ("cuEventRecord", cu.EventRecord, event, stream),
        ("cuEventQuery", cu.EventQuery, event),
        ("cuEventSynchronize", cu.EventSynchronize, event),
        ("cuStreamWaitEvent", cu.StreamWaitEvent, stream, event, 0),
        ("cuLaunchKernel in a stream", launch, function, cell, 1, stream),
        ("cuLaunchKernel in the null stream", launch, function, cell),
        ("cuGraphLaunch", cu.GraphLaunch, graph, stream),
        ("cuMemcpyDtoH", cu.MemcpyDtoH, host, cell, 4),
        ("cuMemcpyDtoHAsync", cu.MemcpyDtoHAsync, host, cell, 4, stream),
        ("cuMemsetD8Async", cu.MemsetD8Async, cell, 0, 4, stream),
        ("cuMemAllocAsync", cu.MemAllocAsync, PTR, 4, stream),
        (
            "cuPointerGetAttribute",
            cu.PointerGetAttribute,
            INT,
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            cell,
        ),
        ("cuMemGetAddressRange", cu.MemGetAddressRange, PTR, SIZE, cell),
        (
            "cuFuncGetAttribute",
            cu.FuncGetAttribute,
            INT,
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
            function,
        ),
        ("cuMemFree", cu.MemFree, alloc(4)),
        ("cuMemFreeHost", cu.MemFreeHost, pinned(4)),
        ("cuEventDestroy", cu.EventDestroy, new_event()),
        ("cuStreamDestroy", cu.StreamDestroy, new_stream()),
        ("cuModuleUnload", cu.ModuleUnload, module()),
    ]:
        row(name, in_thread, *call)


@group(start=False)
def primary_context():
    cu.Init(0)
    state = lambda: cu.DevicePrimaryCtxGetState(0, INT, INT)
    row("flags and activity at first", state)
    row("release without a retain", cu.DevicePrimaryCtxRelease, 0)
    row("reset without a retain", cu.DevicePrimaryCtxReset, 0)
    row(
        "flags set while inactive",
        lambda: [cu.DevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_BLOCKING_SYNC), state()],
    )
    context = cu.DevicePrimaryCtxRetain(PTR, 0)
    row("a retain makes it active and not current", lambda: [state(), cu.CtxGetCurrent(PTR)])
    cu.CtxSetCurrent(context)
    row("cuCtxGetFlags", cu.CtxGetFlags, INT)
    row("cuCtxGetApiVersion", cu.CtxGetApiVersion, context, INT)
    row(
        "flags set while active",
        lambda: [cu.DevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_YIELD), state()],
    )
    row("two scheduling flags", cu.DevicePrimaryCtxSetFlags, 0, 3)
    row("the flag MAP_HOST", cu.DevicePrimaryCtxSetFlags, 0, CU_CTX_MAP_HOST)
    row("cuCtxDestroy", cu.CtxDestroy, context)

    @steps("after a reset: state, still current, allocation")
    def _():
        cu.DevicePrimaryCtxReset(0)
        yield state()
        yield cu.CtxGetCurrent(PTR) == context
        yield tried(cu.MemAlloc, PTR, 4)

    row("after a reset: cuCtxGetDevice", cu.CtxGetDevice, INT)
    row(
        "a retain after a reset gives the same handle, which works",
        lambda: [cu.DevicePrimaryCtxRetain(PTR, 0) == context, tried(cu.MemAlloc, PTR, 4)],
    )

    @steps("a reset keeps the count of retains")
    def _():
        for _ in range(3):
            yield [tried(cu.DevicePrimaryCtxRelease, 0), state()[1]]

    row(
        "after the last release: still current, allocation",
        lambda: [cu.CtxGetCurrent(PTR) == context, tried(cu.MemAlloc, PTR, 4)],
    )
    row("after the last release: cuCtxSetCurrent", cu.CtxSetCurrent, context)


@group()
def context_stack():
    names = {cu.CtxGetCurrent(PTR): "primary", 0: "null"}
    current, pop = lambda: names[cu.CtxGetCurrent(PTR)], lambda: names[cu.CtxPopCurrent(PTR)]
    primary, own = next(iter(names)), cu.CtxCreate(PTR, None, 0, 0)
    names[own] = "own"
    row("creating pushes", lambda: [current(), pop(), current()])
    row(
        "one context pushed twice",
        lambda: [cu.CtxPushCurrent(own), cu.CtxPushCurrent(own), pop(), pop(), current()],
    )
    row(
        "setting replaces the top",
        lambda: [cu.CtxPushCurrent(primary), cu.CtxSetCurrent(own), pop(), current()],
    )
    row("setting null pops", lambda: [cu.CtxPushCurrent(own), cu.CtxSetCurrent(0), current()])
    row("a new thread has none", in_thread, current)
    row("identifiers differ", lambda: cu.CtxGetId(own, SIZE) != cu.CtxGetId(primary, SIZE))
    row(
        "destroying the current one pops",
        lambda: [cu.CtxPushCurrent(own), cu.CtxDestroy(own), current()],
    )
    row("unknown flags", cu.CtxCreate, PTR, None, 1 << 20, 0)
    row("a device that is not there", cu.CtxCreate, PTR, None, 0, 99)

    @steps("destroyed by another thread while current")
    def _():
        doomed = cu.CtxCreate(PTR, None, 0, 0)
        yield in_thread(cu.CtxDestroy, doomed)
        yield cu.CtxGetCurrent(PTR) == doomed
        yield tried(cu.MemAlloc, PTR, 4)
        yield tried(cu.CtxPopCurrent, PTR)


@group()
def context_limits():
    def rounded(limit, value):
        cu.CtxSetLimit(limit, value)
        return cu.CtxGetLimit(SIZE, limit)

    row("default stack", cu.CtxGetLimit, SIZE, CU_LIMIT_STACK_SIZE)
    row("default heap", cu.CtxGetLimit, SIZE, CU_LIMIT_MALLOC_HEAP_SIZE)
    row("default printf buffer", cu.CtxGetLimit, SIZE, CU_LIMIT_PRINTF_FIFO_SIZE, mark=DEVICE)
    row("default pending launches", cu.CtxGetLimit, SIZE, CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT)
    row(
        "depth of device synchronisation",
        cu.CtxGetLimit,
        SIZE,
        CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH,
        mark=DEVICE,
    )
    row(
        "default fetch granularity",
        cu.CtxGetLimit,
        SIZE,
        CU_LIMIT_MAX_L2_FETCH_GRANULARITY,
        mark=DEVICE,
    )
    row("an unknown limit", cu.CtxGetLimit, SIZE, 99)
    row("a stack of 1001 bytes", rounded, CU_LIMIT_STACK_SIZE, 1001, mark=LOOSE)
    row("a stack of 4096 bytes", rounded, CU_LIMIT_STACK_SIZE, 4096)
    row("a stack of 1 MiB", rounded, CU_LIMIT_STACK_SIZE, MIB)
    row("a heap of 1001 bytes", rounded, CU_LIMIT_MALLOC_HEAP_SIZE, 1001, mark=LOOSE)
    row("a heap of 64 MiB", rounded, CU_LIMIT_MALLOC_HEAP_SIZE, 64 * MIB)
    row("range of priorities", cu.CtxGetStreamPriorityRange, INT, INT, mark=DEVICE)
    row(
        "cache configuration",
        lambda: [cu.CtxGetCacheConfig(INT), cu.CtxSetCacheConfig(1), cu.CtxGetCacheConfig(INT)],
    )
    row("cuCtxResetPersistingL2Cache", cu.CtxResetPersistingL2Cache)
    row("cuProfilerStart and Stop", lambda: [tried(cu.ProfilerStart), tried(cu.ProfilerStop)])


@group(start=False)
def devices():
    cu.Init(0)
    bus = cu.DeviceGetPCIBusId(CHARS, 256, 0)
    row("ordinal -1", cu.DeviceGet, INT, -1)
    row("ordinal 99", cu.DeviceGet, INT, 99)
    row("attribute 0", cu.DeviceGetAttribute, INT, 0, 0)
    row("attribute 9999", cu.DeviceGetAttribute, INT, 9999, 0)
    row("attribute of device 99", cu.DeviceGetAttribute, INT, 1, 99)
    row("attribute to null", cu.DeviceGetAttribute, None, 1, 0)
    row("length of a name cut to 4 bytes", lambda: len(cu.DeviceGetName(CHARS, 4, 0)))
    row("lengths of the bus address's parts", lambda: [len(it) for it in bus.split(b":")])
    row("bus address into 5 bytes", status, cu.DeviceGetPCIBusId, CHARS, 5, 0)
    row("found by its bus address", cu.DeviceGetByPCIBusId, INT, bus)
    row("a malformed bus address", cu.DeviceGetByPCIBusId, INT, b"nonsense")
    row("an absent bus address", cu.DeviceGetByPCIBusId, INT, b"00ee:ee:1e.0")
    row("its own peer", cu.DeviceCanAccessPeer, INT, 0, 0)
    row("peer attribute with itself", cu.DeviceGetP2PAttribute, INT, 1, 0, 0)
    row("cuDeviceGetLuid", status, cu.DeviceGetLuid, CHARS, INT, 0)
    row("name", cu.DeviceGetName, CHARS, 256, 0, mark=DEVICE)
    row("driver version", cu.DriverGetVersion, INT, mark=DEVICE)
    # The same on every GPU since Ampere, by NVIDIA's table of technical specifications.
    common = """MAX_THREADS_PER_BLOCK MAX_BLOCK_DIM_X MAX_BLOCK_DIM_Y MAX_BLOCK_DIM_Z
        MAX_GRID_DIM_X MAX_GRID_DIM_Y MAX_GRID_DIM_Z MAX_SHARED_MEMORY_PER_BLOCK
        TOTAL_CONSTANT_MEMORY WARP_SIZE MAX_PITCH MAX_REGISTERS_PER_BLOCK
        MAX_REGISTERS_PER_MULTIPROCESSOR TEXTURE_ALIGNMENT TEXTURE_PITCH_ALIGNMENT
        UNIFIED_ADDRESSING""".split()
    for number, name in DEVICE_ATTRIBUTES.items():
        if not name.startswith("PCI_"):
            row(name, cu.DeviceGetAttribute, INT, number, 0, mark="" if name in common else DEVICE)


@group(
    start=False,
    loose=["'cuMemAlloc' at 99000 with flags 0", "text of status 700", "text of status 710"],
)
def entry_points():
    cu.Init(0)

    for name, version, flags in [
        ("cuMemAlloc", 12000, 0),
        ("cuMemAlloc_v2", 12000, 0),
        ("cuNothing", 12000, 0),
        ("", 12000, 0),
        ("cuMemAllocAsync", 11000, 0),
        ("cuMemAlloc", 99000, 0),
        ("cuMemAlloc", 0, 0),
        ("cuLaunchKernel", 12000, 2),
        ("cuMemAlloc", 12000, 2),
        ("cuMemAlloc", 12000, 64),
        ("cuGLGetDevices", 12000, 0),
        ("cuProfilerStart", 12000, 0),
    ]:
        row(
            f"'{name}' at {version} with flags {flags}",
            cu.GetProcAddress,
            name.encode(),
            PTR,
            version,
            flags,
            INT,
        )
    row("an unknown export table", cu.GetExportTable, PTR, bytes(range(16)))
    row("name of an unknown status", cu.GetErrorName, 12345, TEXT)
    row("text of an unknown status", cu.GetErrorString, 12345, TEXT)
    # Frameworks and their users search error messages for these.
    for code in 0, 2, 700, 710:
        row(f"text of status {code}", cu.GetErrorString, code, TEXT)


@peer
def devices_seen(setting):
    os.environ["CUDA_VISIBLE_DEVICES"] = setting
    yield tried(cu.Init, 0)
    yield tried(cu.DeviceGetCount, INT)


@group(start=False, loose=["'0,0'", "'0abc'"])
def visible_devices():
    for setting in "", "-1", "0", "99", "0,99", "99,0", "0,0", " 0", "0,", "none", "0abc":
        row(f"'{setting}'", devices_seen, setting)
    cu.Init(0)
    uuid = c.create_string_buffer(16)
    cu.DeviceGetUuid(uuid, 0)
    row("the start of a UUID", devices_seen, "GPU-" + uuid.raw.hex()[:8])


@group()
def green_contexts():
    def resource():
        whole = Record("CUdevResource", sm__smCount=0)
        cu.DeviceGetDevResource(0, whole, CU_DEV_RESOURCE_TYPE_SM)
        return whole

    def split(at_least):
        part, rest = Record("CUdevResource"), Record("CUdevResource")
        cu.DevSmResourceSplitByCount(part, c.c_uint(1), resource(), rest, 0, at_least)
        return part, rest

    green = lambda flags=CU_GREEN_CTX_DEFAULT_STREAM: cu.GreenCtxCreate(
        PTR, cu.DevResourceGenerateDesc(PTR, split(1)[0], 1), 0, flags
    )
    row(
        "the resource has every multiprocessor",
        lambda: resource()["sm__smCount"] == attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
    )
    row(
        "the smallest part and the rest",
        lambda: [it["sm__smCount"] for it in split(1)],
        mark=DEVICE,
    )
    row("a part larger than the device", status, split, 9999)
    row("creation without the stream flag", green, 0)
    row("a blocking stream", lambda: cu.GreenCtxStreamCreate(PTR, green(), 0, 0))
    row("an ordinary stream has none", cu.StreamGetGreenCtx, new_stream(), PTR)

    @steps("its stream runs the primary context's kernel")
    def _():
        own, cell = green(), alloc(4)
        stream = cu.GreenCtxStreamCreate(PTR, own, CU_STREAM_NON_BLOCKING, 0)
        yield cu.StreamGetGreenCtx(stream, PTR) == own
        launch(kernel(), cell, 5, stream)
        cu.StreamSynchronize(stream)
        yield download(cell)

    @steps("made current")
    def _():
        cu.CtxPushCurrent(cu.CtxFromGreenCtx(PTR, green()))
        yield result_of(kernel(), 6)
