"""Allocations, pointers, copies, pools, virtual memory and sharing between processes."""

from frame import *


@group(loose=["large allocations are aligned to 2 MiB"])
def allocation():
    row("0 bytes", cu.MemAlloc, PTR, 0)
    row("0 bytes pinned by cuMemAllocHost", cu.MemAllocHost, PTR, 0)
    row("0 bytes pinned by cuMemHostAlloc", cu.MemHostAlloc, PTR, 0, 0)
    row("0 bytes managed", cu.MemAllocManaged, PTR, 0, CU_MEM_ATTACH_GLOBAL)
    row("0 bytes in stream order", cu.MemAllocAsync, PTR, 0, 0)
    row("to a null pointer", cu.MemAlloc, None, 4)
    row(
        "a petabyte, and then a word",
        lambda: [tried(cu.MemAlloc, PTR, 1 << 50), tried(cu.MemAlloc, PTR, 4)],
    )
    row("the largest size", cu.MemAlloc, PTR, -1)
    row("managed without flags", cu.MemAllocManaged, PTR, 4, 0)
    row("pinned with unknown flags", cu.MemHostAlloc, PTR, 4, 64)
    for name, make in [
        ("device", lambda size: cu.MemAlloc(PTR, size)),
        ("pinned", lambda size: cu.MemHostAlloc(PTR, size, 0)),
        ("managed", lambda size: cu.MemAllocManaged(PTR, size, 1)),
        ("pool", lambda size: cu.MemAllocAsync(PTR, size, 0)),
    ]:
        row(
            f"small {name} allocations are aligned to 256 and 512 bytes",
            lambda: [
                all(make(size) % unit == 0 for size in (1, 1, 3, 100, 257, 700, 700, 5000))
                for unit in (256, 512)
            ],
        )
    row(
        "large allocations are aligned to 2 MiB",
        lambda: all(
            cu.MemAlloc(PTR, size) % (2 * MIB) == 0 for size in (2 * MIB, 3 * MIB + 1, 20 * MIB)
        ),
    )
    row("free of null", cu.MemFree, 0)
    row("free of null, pinned", cu.MemFreeHost, 0)
    row("free of null, in stream order", cu.MemFreeAsync, 0, 0)
    row("free of an inner address", cu.MemFree, alloc(1024) + 256)
    row("free of an inner pinned address", cu.MemFreeHost, pinned(8192) + 4096)
    row("cuMemFree of pinned memory", cu.MemFree, pinned(64))
    row("cuMemFreeHost of device memory", cu.MemFreeHost, alloc(64))
    row("cuMemFreeHost of managed memory", cu.MemFreeHost, cu.MemAllocManaged(PTR, 64, 1))
    row("cuMemFree of pageable memory", cu.MemFree, pageable(64))
    row(
        "cuMemGetInfo with one null",
        lambda: [status(cu.MemGetInfo, None, SIZE), status(cu.MemGetInfo, SIZE, None)],
    )
    row(
        "cuMemGetInfo's total is the device's",
        lambda: cu.MemGetInfo(SIZE, SIZE)[1] == cu.DeviceTotalMem(SIZE, 0),
    )


@group()
def pitched_allocation():
    for width, height, element in [
        (1, 1, 4),
        (100, 7, 4),
        (512, 7, 8),
        (513, 7, 16),
        (4000, 3, 4),
        (0, 7, 4),
        (100, 0, 4),
        (100, 7, 1),
        (100, 7, 2),
        (100, 7, 32),
    ]:
        row(
            f"{width} x {height} with elements of {element}",
            cu.MemAllocPitch,
            PTR,
            SIZE,
            width,
            height,
            element,
        )


@group()
def pointer_attributes():
    registered = pageable(8192)
    cu.MemHostRegister(registered, 8192, CU_MEMHOSTREGISTER_DEVICEMAP)
    variable = cu.ModuleGetGlobal(
        PTR, SIZE, module(".visible .global .align 4 .b8 g[1000];", entry()), b"g"
    )[0]
    for name, base in [
        ("device", alloc(1000)),
        ("pinned", pinned(1000)),
        ("managed", cu.MemAllocManaged(PTR, 1000, 1)),
        ("registered", registered),
        ("variable", variable),
    ]:
        describe_pointer(name, base + 100, base)
    kind = lambda pointer: cu.PointerGetAttribute(INT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pointer)
    row("null", tried, kind, 0)
    row("the byte after an allocation of 1000", tried, kind, alloc(1000) + 1000)
    row("an unknown attribute", cu.PointerGetAttribute, SIZE, 999, alloc(4))
    row(
        "buffer identifiers differ",
        lambda: len(
            {
                cu.PointerGetAttribute(SIZE, CU_POINTER_ATTRIBUTE_BUFFER_ID, alloc(4))
                for _ in range(3)
            }
        ),
    )

    for name, pointer in ("pageable", pageable(8)), ("null", 0):

        @steps(f"several attributes of a {name} pointer")
        def _():
            which = ints(
                CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                CU_POINTER_ATTRIBUTE_IS_MANAGED,
                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                CU_POINTER_ATTRIBUTE_CONTEXT,
                CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                CU_POINTER_ATTRIBUTE_HOST_POINTER,
            )
            cells = [
                c.c_int(7),
                c.c_int(7),
                c.c_int(7),
                c.c_uint64(7),
                c.c_uint64(7),
                c.c_uint64(7),
            ]
            cu.PointerGetAttributes(6, which, cells, pointer)
            return ["itself" if it.value == pointer != 0 else it.value for it in cells]


@group()
def copies():
    small, other, host, locked = upload(range(250)), alloc(1000), pageable(MIB), pinned(1000)
    row(
        "0 bytes between nulls",
        lambda: [
            tried(cu.MemcpyHtoD, 0, None, 0),
            tried(cu.MemcpyDtoH, None, 0, 0),
            tried(cu.MemcpyDtoD, 0, 0, 0),
            tried(cu.Memcpy, 0, 0, 0),
            tried(cu.MemcpyAsync, 0, 0, 0, 0),
        ],
    )
    row("to null", cu.MemcpyHtoD, 0, host, 4)
    row("from null", cu.MemcpyHtoD, other, None, 4)
    row("one byte past an allocation of 1000", cu.MemcpyHtoD, other, host, 1001)
    row("one byte past the source", cu.MemcpyDtoH, host, other, 1001)
    row("one byte past pinned memory", cu.MemcpyDtoH, locked, alloc(4096), 1001)
    row("pageable to pageable by cuMemcpy", cu.Memcpy, host, host + 64, 16)
    row("pageable to pageable by cuMemcpyAsync", cu.MemcpyAsync, host, host + 64, 16, 0)
    row("cuMemcpyHtoD to pinned memory", cu.MemcpyHtoD, locked, host, 16)
    row("cuMemcpyHtoD to pageable memory", cu.MemcpyHtoD, host + 64, host, 16)
    row(
        "cuMemcpyHtoD from device memory",
        lambda: [cu.MemcpyHtoD(other, small + 4, 8), download(other, 2)],
    )
    row(
        "cuMemcpyDtoH to device memory",
        lambda: [cu.MemcpyDtoH(other, small + 12, 8), download(other, 2)],
    )
    row("cuMemcpyDtoH from pinned memory", cu.MemcpyDtoH, host, locked, 16)
    row("cuMemcpyDtoH from pageable memory", cu.MemcpyDtoH, host, host + 64, 16)
    row("cuMemcpyDtoD from pinned memory", cu.MemcpyDtoD, other, locked, 16)
    row("cuMemcpyDtoD from pageable memory", cu.MemcpyDtoD, other, host, 16)
    row("onto itself", lambda: [cu.MemcpyDtoD(small, small, 1000), download(small, 3)])
    row(
        "cuMemcpyPeer within a context",
        lambda: cu.MemcpyPeer(other, cu.CtxGetCurrent(PTR), small, cu.CtxGetCurrent(PTR), 8),
    )
    row("2-D with no width", cu.Memcpy2D, copy_2d(small, other, 0, 4, 16, 16))
    row("2-D with no height", cu.Memcpy2D, copy_2d(small, other, 16, 0, 16, 16))
    row("2-D with no height between nulls", cu.Memcpy2D, copy_2d(0, 0, 16, 0, 16, 16))
    row("2-D wider than its pitch", cu.Memcpy2D, copy_2d(small, other, 16, 2, 8, 16))
    row("2-D of one row, wider than its pitch", cu.Memcpy2D, copy_2d(small, other, 16, 1, 8, 8))
    row("2-D of one row with pitch 0", cu.Memcpy2D, copy_2d(small, other, 16, 1, 0, 0))
    row(
        "2-D of two rows with pitch 0",
        lambda: [cu.Memcpy2D(copy_2d(small, other, 8, 2, 0, 0)), download(other, 4)],
    )
    row("2-D with odd pitches", cu.Memcpy2D, copy_2d(small, other, 5, 3, 7, 9))
    row(
        "2-D with odd pitches, unaligned form",
        cu.Memcpy2DUnaligned,
        copy_2d(small, other, 5, 3, 7, 9),
    )
    row(
        "2-D whose last row ends the allocation",
        cu.Memcpy2DUnaligned,
        copy_2d(small, other, 100, 4, 300, 300),
    )
    row(
        "2-D whose last row passes it",
        cu.Memcpy2DUnaligned,
        copy_2d(small, other, 101, 4, 300, 300),
    )
    row(
        "2-D whose offset passes the pitch",
        cu.Memcpy2DUnaligned,
        copy_2d(small, other, 16, 2, 32, 32, srcXInBytes=24),
    )
    row(
        "2-D with memory type 0", cu.Memcpy2D, copy_2d(small, other, 16, 2, 16, 16, srcMemoryType=0)
    )


@group(timed=True)
def waiting_of_copies():
    cell, host, locked, busy = alloc(MIB), pageable(MIB), pinned(MIB), new_stream()
    row("cuMemsetD8 of device memory", waits, 0, cu.MemsetD8, cell, 0, 64)
    row("cuMemsetD8 of pinned memory", waits, 0, cu.MemsetD8, locked, 0, 64)
    row("cuMemcpyDtoD", waits, 0, cu.MemcpyDtoD, cell, cell + 64, 64)
    row("cuMemcpyHtoD from pinned memory", waits, 0, cu.MemcpyHtoD, cell, locked, 64)
    row("cuMemcpyHtoD from 64 pageable bytes", waits, 0, cu.MemcpyHtoD, cell, host, 64, mark=LOOSE)
    row(
        "cuMemcpyHtoDAsync from 64 pageable bytes",
        waits,
        busy,
        cu.MemcpyHtoDAsync,
        cell,
        host,
        64,
        busy,
    )
    row(
        "cuMemcpyHtoDAsync from a pageable MiB",
        waits,
        busy,
        cu.MemcpyHtoDAsync,
        cell,
        host,
        MIB,
        busy,
        mark=LOOSE,
    )
    row(
        "cuMemcpyDtoHAsync to pageable memory",
        waits,
        busy,
        cu.MemcpyDtoHAsync,
        host,
        cell,
        64,
        busy,
    )
    row(
        "cuMemcpyDtoHAsync to pinned memory",
        waits,
        busy,
        cu.MemcpyDtoHAsync,
        locked,
        cell,
        64,
        busy,
    )
    row(
        "cuMemcpyAsync from pinned to pinned",
        waits,
        busy,
        cu.MemcpyAsync,
        locked,
        locked + 64,
        64,
        busy,
        mark=LOOSE,
    )
    row("cuMemcpyDtoH beside a non-blocking stream", waits, busy, cu.MemcpyDtoH, host, cell, 64)


@group(timed=True)
def waiting_of_allocations():
    busy = new_stream()
    row("cuMemAlloc", waits, busy, cu.MemAlloc, PTR, 4 * MIB)
    row("cuMemFree", waits, busy, cu.MemFree, alloc(4 * MIB))
    row("cuMemHostAlloc", waits, busy, cu.MemHostAlloc, PTR, 4 * MIB, 0)
    row("cuMemFreeHost", waits, busy, cu.MemFreeHost, pinned(4 * MIB))
    row("cuMemAllocAsync", waits, busy, cu.MemAllocAsync, PTR, 4 * MIB, busy)
    row("cuMemGetInfo", waits, busy, cu.MemGetInfo, SIZE, SIZE)
    row("cuModuleLoadData", waits, busy, module, mark=LOOSE)
    row("cuModuleUnload", waits, busy, cu.ModuleUnload, module(), mark=LOOSE)
    row("cuEventDestroy", waits, busy, cu.EventDestroy, new_event())
    row("cuStreamDestroy", waits, busy, cu.StreamDestroy, busy)


@group(needs=has(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED))
def pools():
    default, stream, pool = cu.DeviceGetDefaultMemPool(PTR, 0), new_stream(), new_pool()
    gauge = lambda which: cu.MemPoolGetAttribute(pool, which, SIZE)
    row(
        "default reuse settings and threshold",
        lambda: (
            [cu.MemPoolGetAttribute(default, it, INT) for it in (1, 2, 3)]
            + [cu.MemPoolGetAttribute(default, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, SIZE)]
        ),
    )
    row("destroying the default pool", cu.MemPoolDestroy, default)
    first = cu.MemAllocFromPoolAsync(PTR, 1000, pool, stream)
    row("bytes used by 1000", gauge, CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
    row("bytes reserved for 1000", gauge, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, mark=DEVICE)
    cu.StreamSynchronize(stream)
    describe_pointer("pointer", first + 100, first)
    row(
        "a freed range is reused in its stream",
        lambda: [
            cu.MemFreeAsync(first, stream),
            cu.MemAllocFromPoolAsync(PTR, 1000, pool, stream) == first,
        ],
    )
    row(
        "a synchronisation releases everything",
        lambda: [
            cu.MemFreeAsync(first, stream),
            cu.StreamSynchronize(stream),
            gauge(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT),
        ],
    )
    row(
        "the high mark set to 1",
        cu.MemPoolSetAttribute,
        pool,
        CU_MEMPOOL_ATTR_USED_MEM_HIGH,
        c.c_uint64(1),
    )
    row(
        "the high mark set to 0",
        lambda: [
            cu.MemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, c.c_uint64(0)),
            gauge(CU_MEMPOOL_ATTR_USED_MEM_HIGH),
        ],
    )
    row(
        "the current use set",
        cu.MemPoolSetAttribute,
        pool,
        CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
        c.c_uint64(0),
    )
    row("a petabyte", cu.MemAllocAsync, PTR, 1 << 50, stream)
    row(
        "beyond a pool's largest size",
        lambda: cu.MemAllocFromPoolAsync(PTR, 256 * MIB, new_pool(maxSize=64 * MIB), stream),
    )
    row("cuMemFree of a pool's memory", lambda: cu.MemFree(cu.MemAllocAsync(PTR, 64, stream)))
    row("cuMemFreeAsync of plain memory", cu.MemFreeAsync, alloc(64), stream)
    row("cuMemFreeAsync of pinned memory", cu.MemFreeAsync, pinned(64), stream)
    row("cuMemFreeAsync of managed memory", cu.MemFreeAsync, cu.MemAllocManaged(PTR, 64, 1), stream)
    row(
        "its own device's access",
        cu.MemPoolGetAccess,
        INT,
        pool,
        Record("CUmemLocation", type=CU_MEM_LOCATION_TYPE_DEVICE),
    )
    row("its own device's access taken away", cu.MemPoolSetAccess, pool, access(0), 1)
    row("a pool without a type", lambda: new_pool(allocType=0))
    row("a pool on device 99", lambda: new_pool(location__id=99))
    row("a pool on the host", lambda: new_pool(location__type=CU_MEM_LOCATION_TYPE_HOST))
    row("a pool on NUMA node 0", lambda: new_pool(location__type=CU_MEM_LOCATION_TYPE_HOST_NUMA))

    @steps("destroying the current pool restores the default, and spares its memory")
    def _():
        cu.DeviceSetMemPool(0, pool)
        cell = cu.MemAllocAsync(PTR, 4, 0)
        cu.MemPoolDestroy(pool)
        yield cu.DeviceGetMemPool(PTR, 0) == default
        cu.MemsetD32(cell, 5, 1)
        yield download(cell)
        yield cu.MemFreeAsync(cell, 0)


@group(
    needs=has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED),
    loose=["mapping at an offset", "mapping a part"],
)
def virtual_memory():
    page = 2 * MIB
    create = lambda size=page, **more: cu.MemCreate(PTR, size, physical(**more), 0)
    reserve = lambda size=page: cu.MemAddressReserve(PTR, size, 0, 0, 0)
    row(
        "granularities",
        lambda: [cu.MemGetAllocationGranularity(SIZE, physical(), it) for it in (0, 1)],
    )
    row("reserving 0 bytes", cu.MemAddressReserve, PTR, 0, 0, 0, 0)
    row("reserving 4096 bytes", cu.MemAddressReserve, PTR, 4096, 0, 0, 0)
    row("reserving with an alignment of 3", cu.MemAddressReserve, PTR, page, 3, 0, 0)
    row(
        "reserving with an alignment of 1 GiB",
        lambda: cu.MemAddressReserve(PTR, page, 1 << 30, 0, 0) % (1 << 30),
    )
    row("reserving a terabyte", cu.MemAddressReserve, PTR, 1 << 40, 0, 0, 0)
    row(
        "a hint that is taken gives another address",
        lambda: (lambda it: cu.MemAddressReserve(PTR, page, 0, it, 0) != it)(reserve()),
    )
    row("creating 0 bytes", create, 0)
    row("creating 4096 bytes", create, 4096)
    row("creating for RDMA", lambda: create(allocFlags__gpuDirectRDMACapable=1), mark=DEVICE)
    row(
        "creating with a fabric handle",
        lambda: create(requestedHandleTypes=CU_MEM_HANDLE_TYPE_FABRIC),
        mark=DEVICE,
    )
    row(
        "creating on NUMA node 0",
        lambda: create(location__type=CU_MEM_LOCATION_TYPE_HOST_NUMA),
        mark=DEVICE,
    )
    row("mapping at an offset", lambda: cu.MemMap(reserve(), page, page, create(2 * page), 0))
    row("mapping a part", lambda: cu.MemMap(reserve(), page, 0, create(2 * page), 0))
    row(
        "mapping more than there is", lambda: cu.MemMap(reserve(2 * page), 2 * page, 0, create(), 0)
    )
    row("mapping over a mapping", lambda: cu.MemMap(mapped(create()), page, 0, create(), 0))
    row("access to an unmapped range", lambda: cu.MemSetAccess(reserve(), page, access(), 1))
    row("unmapping an unmapped range", lambda: cu.MemUnmap(reserve(), page))
    row("unmapping half a mapping", lambda: cu.MemUnmap(mapped(create(2 * page), 2 * page), page))
    row("freeing a range that is mapped", lambda: cu.MemAddressFree(mapped(create()), page))
    row("freeing half a range", lambda: cu.MemAddressFree(reserve(2 * page), page))
    row("cuMemFree of a mapping", lambda: cu.MemFree(mapped(create())))
    row(
        "the type of a reserved address",
        lambda: cu.PointerGetAttribute(INT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reserve()),
    )
    row("the handle of plain memory", cu.MemRetainAllocationHandle, PTR, alloc(4))
    row(
        "exporting without having asked",
        lambda: status(cu.MemExportToShareableHandle, INT, create(), 1, 0),
    )
    handle = create()
    base = mapped(handle)
    describe_pointer("pointer", base + 100, base)
    row(
        "the retained handle is the same",
        lambda: cu.MemRetainAllocationHandle(PTR, base + 100) == handle,
    )
    row("two mappings alias", lambda: [cu.MemsetD32(base, 7, 1), download(mapped(handle))])

    @steps("two neighbours: before access, one set and one unmap for both, a copy across them")
    def _():
        both = reserve(2 * page)
        for offset in 0, page:
            piece = create()
            cu.MemMap(both + offset, page, 0, piece, 0)
            cu.MemRelease(piece)
        yield cu.MemGetAccess(SIZE, Record("CUmemLocation", type=CU_MEM_LOCATION_TYPE_DEVICE), both)
        yield cu.MemSetAccess(both, 2 * page, access(), 1)
        yield cu.MemcpyHtoD(both + page - 4, struct.pack("<2i", 1, 2), 8)
        yield download(both + page - 4, 2)
        yield cu.MemGetAddressRange(PTR, SIZE, both + page)
        yield cu.MemUnmap(both, 2 * page)


@peer
def open_memory(data):
    start()
    handle = IpcHandle.from_buffer_copy(data)
    pointer = cu.IpcOpenMemHandle(PTR, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
    yield download(pointer, 2)
    yield cu.MemGetAddressRange(PTR, SIZE, pointer)
    yield cu.IpcOpenMemHandle(PTR, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) == pointer
    launch(kernel(), pointer, 100)
    cu.CtxSynchronize()
    yield [tried(cu.IpcCloseMemHandle, pointer) for _ in range(3)]


@peer
def open_event(data):
    start()
    event = cu.IpcOpenEventHandle(PTR, IpcHandle.from_buffer_copy(data))
    yield tried(cu.EventQuery, event)
    yield tried(cu.EventDestroy, event)


@peer
def open_pages(descriptor):
    start()
    base = mapped(
        cu.MemImportFromShareableHandle(PTR, descriptor, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
    )
    yield download(base)


@peer
def open_pool(descriptor, data):
    start()
    pool = cu.MemPoolImportFromShareableHandle(
        PTR, descriptor, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0
    )
    yield download(cu.MemPoolImportPointer(PTR, pool, data))
    yield tried(cu.MemAllocFromPoolAsync, PTR, 4, pool, 0)


def exported(function, thing):
    data = c.create_string_buffer(64)
    function(data, thing)
    return data.raw


@group()
def ipc_memory():
    cell = upload(range(5, 255))
    row(
        "a second process reads, sizes, reopens, writes and closes",
        lambda: [open_memory(exported(cu.IpcGetMemHandle, cell)), download(cell)],
    )
    row(
        "an inner address gives the allocation's start",
        lambda: open_memory(exported(cu.IpcGetMemHandle, upload(range(250)) + 512)),
    )
    row(
        "two handles of one allocation are equal",
        lambda: exported(cu.IpcGetMemHandle, cell) == exported(cu.IpcGetMemHandle, cell),
    )
    row(
        "opened by its own process",
        lambda: cu.IpcOpenMemHandle(
            PTR, IpcHandle.from_buffer_copy(exported(cu.IpcGetMemHandle, cell)), 1
        ),
    )
    row("a handle of zeros", cu.IpcOpenMemHandle, PTR, IpcHandle(), 1)
    row("closing one's own memory", cu.IpcCloseMemHandle, alloc(4))
    for name, pointer in (
        ("pinned", pinned(64)),
        ("managed", cu.MemAllocManaged(PTR, 64, 1)),
        ("pool", cu.MemAllocAsync(PTR, 64, 0)),
    ):
        row(f"a handle of {name} memory", status, exported, cu.IpcGetMemHandle, pointer)


@group()
def ipc_events():
    row("an event for other processes with timing", new_event, CU_EVENT_INTERPROCESS)
    row(
        "a handle of an ordinary event",
        status,
        exported,
        cu.IpcGetEventHandle,
        new_event(CU_EVENT_DISABLE_TIMING),
    )

    @steps("a second process sees it pending, and then done")
    def _():
        event, stream = new_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING), new_stream()
        handle = exported(cu.IpcGetEventHandle, event)
        with Gate(stream):
            cu.EventRecord(event, stream)
            yield open_event(handle)
        cu.StreamSynchronize(stream)
        yield open_event(handle)


@group(needs=has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
def ipc_descriptors():
    @steps("physical memory")
    def _():
        handle = cu.MemCreate(PTR, 2 * MIB, physical(requestedHandleTypes=1), 0)
        cu.MemsetD32(mapped(handle), 31, 1)
        cu.CtxSynchronize()
        descriptor = cu.MemExportToShareableHandle(INT, handle, 1, 0)
        return open_pages(descriptor, descriptors=[descriptor])

    @steps("a pool")
    def _():
        pool = new_pool(handleTypes=1)
        descriptor, cell = (
            cu.MemPoolExportToShareableHandle(INT, pool, 1, 0),
            cu.MemAllocFromPoolAsync(PTR, 64, pool, 0),
        )
        cu.MemsetD32(cell, 32, 1)
        cu.CtxSynchronize()
        return open_pool(
            descriptor, exported(cu.MemPoolExportPointer, cell), descriptors=[descriptor]
        )

    row(
        "exporting the default pool",
        lambda: status(
            cu.MemPoolExportToShareableHandle, INT, cu.DeviceGetDefaultMemPool(PTR, 0), 1, 0
        ),
    )
