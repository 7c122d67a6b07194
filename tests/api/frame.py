"""What probes are written with: calls into the libraries, rows, groups and a few fixtures."""

import ast
import ctypes as c
import functools
import inspect
import os
import signal
import struct
import subprocess
import sys
import threading
from collections import namedtuple
from pathlib import Path

import abi
from abi import *

KIB, MIB = 1 << 10, 1 << 20
libc = c.CDLL(None)
libc.aligned_alloc.restype = c.c_uint64

# Calls. An integer goes as 64 bits, a ctypes object by its address, and a list as an array of
# 64-bit words. An `Out` in the arguments stands for a result, which the call returns.


class Failure(Exception):
    def __init__(self, function, status):
        super().__init__(f"{status} from {function}")
        self.status = status


class Handle(int):
    """An address or a handle, of which a row shows only whether it is null."""


Out = namedtuple("Out", "make read")
PTR = Out(c.c_uint64, lambda it: Handle(it.value))
INT = Out(lambda: c.c_int(-7), lambda it: it.value)
SIZE = Out(c.c_uint64, lambda it: it.value)
FLOAT = Out(c.c_float, lambda it: it.value)
TEXT = Out(c.c_char_p, lambda it: it.value)
CHARS = Out(lambda: c.create_string_buffer(256), lambda it: it.value)


class IpcHandle(c.Structure):
    """The one argument that goes by value in memory."""

    _fields_ = [("bytes", c.c_ubyte * 64)]


def argument(value):
    if isinstance(value, int):
        return c.c_uint64(value)
    if isinstance(value, list):
        return (c.c_uint64 * len(value))(*map(address, value))
    if isinstance(value, Record):
        return value.bytes
    return value if value is None or isinstance(value, (bytes, IpcHandle)) else c.byref(value)


KEPT = []


def address(value):
    if value is None or isinstance(value, int):
        return value or 0
    if isinstance(value, bytes):
        value = c.create_string_buffer(value)
    KEPT.append(argument(value) if isinstance(value, (list, Record)) else value)
    return c.addressof(KEPT[-1])


class Library:
    def __init__(self, file, prefix, statuses):
        self.file, self.prefix, self.statuses = file, prefix, statuses

    @functools.cached_property
    def loaded(self):
        return c.CDLL(self.file)

    def __getattr__(self, name):
        name = self.prefix + name

        def call(*values):
            cells = [it.make() if isinstance(it, Out) else it for it in values]
            status = getattr(self.loaded, abi.SYMBOLS.get(name, name))(*map(argument, cells))
            if status:
                raise Failure(name, self.statuses.get(status, str(status)))
            results = tuple(
                it.read(cell) for it, cell in zip(values, cells, strict=True) if isinstance(it, Out)
            )
            return results[0] if len(results) == 1 else results or None

        call.__name__ = name
        return call


cu = Library("libcuda.so.1", "cu", abi.DRIVER_STATUSES)
blas = Library("libcublas.so.13", "cublas", abi.BLAS_STATUSES)
lt = Library("libcublasLt.so.13", "cublasLt", abi.BLAS_STATUSES)
nvml = Library("libnvidia-ml.so.1", "nvml", abi.NVML_STATUSES)


class Record:
    """A C structure, zeroed. In a field's name, `__` stands for a dot."""

    def __init__(self, kind, /, **fields):
        size, self.layout = abi.LAYOUTS[kind]
        self.bytes = (c.c_ubyte * size)()
        self.set(**fields)

    def set(self, **fields):
        for name, value in fields.items():
            offset, size = self.layout[name]
            self.bytes[offset : offset + size] = (address(value) % (1 << 8 * size)).to_bytes(
                size, "little"
            )
        return self

    def __getitem__(self, name):
        offset, size = self.layout[name]
        return int.from_bytes(self.bytes[offset : offset + size], "little")

    def read(self, *names):
        return [self[name] for name in names]


def tried(function, *values):
    """The call's results, or the name of its status."""
    try:
        return function(*values)
    except Failure as failure:
        return failure.status


def status(function, *values):
    """The name of the call's status, or None for success."""
    try:
        function(*values)
    except Failure as failure:
        return failure.status


# Rows and groups.

DEVICE = "device"  # The value describes one GPU or one release, so a replay passes over it.
LOOSE = "loose"  # Undefined, incidental, or a refusal that may well be left out. Also passed over.
ROW_SECONDS = int(os.environ.get("PROBE_ROW_SECONDS", 60))
FAULTS, EXIT_FAULT = ("ILLEGAL_ADDRESS", "MISALIGNED_ADDRESS", "LAUNCH_FAILED"), 70
Group = namedtuple("Group", "run start needs timed faults loose")
GROUPS, PEERS = {}, {}
AT_ONCE = "returns at once"


def group(start=True, needs=None, timed=False, faults=False, loose=()):
    """
    start: make the primary context current first
    needs: says whether the device reports the feature
    timed: run after the other groups, on a quiet device
    faults: its kernels fault on purpose; elsewhere a fault counts as a crash of that row
    loose: names of rows to mark as LOOSE
    """

    def register(run):
        GROUPS[run.__name__] = Group(run, start, needs, timed, faults, loose)

    return register


def begin(group, file, names, recording):
    global current, report, left_out, recorded
    current, report, left_out, recorded = group, file, names, recording
    signal.alarm(ROW_SECONDS)


def show(value):
    if inspect.isgenerator(value):
        seen = []
        try:
            seen.extend(map(show, value))
        except Failure as failure:
            seen.append(str(failure))
        return "; ".join(seen)
    if isinstance(value, Handle):
        return "ok" if value else "null"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(show, value)) + "]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.9g}"
    if isinstance(value, bytes):
        return repr(value)[1:]
    return "ok" if value is None else " ".join(str(value).split())


def row(name, function, *values, mark=""):
    """Reports what function(*values) returns, yields or fails with."""
    global expected
    expected = recorded.get(name)
    mark = LOOSE if name in current.loose else mark
    report.write(f"{name}\t\t{mark}\n")
    if name in left_out:
        return
    signal.alarm(ROW_SECONDS)
    try:
        seen = show(function(*values))
    except Failure as failure:
        seen = failure.status if str(failure).endswith(" " + function.__name__) else str(failure)
    except Exception as error:
        seen = show(f"exception {error!r}")
    if current.start and not current.faults and status(cu.CtxSynchronize) in FAULTS:
        os._exit(EXIT_FAULT)
    report.write(f"{name}\t{seen or 'nothing'}\t{mark}\n")


def steps(name, mark=""):
    """A row as a decorator, for a function that yields several observations."""
    return lambda function: row(name, function, mark=mark)


def peer(function):
    """Makes the function run in a second process. Its arguments must be literals."""
    PEERS[function.__name__] = function

    def call(*values, descriptors=()):
        command = [
            sys.executable,
            Path(__file__).with_name("probe.py"),
            "--probes",
            inspect.getfile(function),
            "peer",
            function.__name__,
            repr(values),
        ]
        return (
            subprocess.run(command, pass_fds=descriptors, stdout=subprocess.PIPE, text=True).stdout
            or "crash"
        )

    return call


def serve(name, values):
    signal.alarm(ROW_SECONDS)
    print(show(PEERS[name](*ast.literal_eval(values))), flush=True)
    os._exit(0)


# Fixtures.


def start():
    cu.Init(0)
    context = cu.DevicePrimaryCtxRetain(PTR, 0)
    cu.CtxSetCurrent(context)
    return context


def attribute(which):
    return cu.DeviceGetAttribute(INT, which, 0)


def has(which):
    return lambda: attribute(which)


def capability(at_least):
    return lambda: (
        (
            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10
            + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        )
        >= at_least
    )


def ints(*values):
    return (c.c_int * len(values))(*values)


def alloc(size):
    pointer = cu.MemAlloc(PTR, size)
    cu.MemsetD8(pointer, 0, size)
    cu.StreamSynchronize(0)
    return pointer


def upload(values, code="i"):
    data = struct.pack(f"<{len(values)}{code}", *values)
    pointer = cu.MemAlloc(PTR, len(data))
    cu.MemcpyHtoD(pointer, data, len(data))
    cu.StreamSynchronize(0)
    return pointer


def download(pointer, count=1, code="i"):
    data = c.create_string_buffer(count * struct.calcsize(code))
    cu.CtxSynchronize()
    cu.MemcpyDtoH(data, pointer, len(data))
    return list(struct.unpack(f"<{count}{code}", data))


def pageable(size):
    pointer = libc.aligned_alloc(c.c_size_t(4096), c.c_size_t(size + -size % 4096))
    c.memset(pointer, 0, size)
    return pointer


def pinned(size, flags=0):
    pointer = cu.MemHostAlloc(PTR, size, flags)
    c.memset(pointer, 0, size)
    return pointer


def peek(pointer, count=1):
    return list((c.c_int * count).from_address(pointer))


def new_stream(flags=CU_STREAM_NON_BLOCKING):
    return cu.StreamCreate(PTR, flags)


def new_event(flags=0):
    return cu.EventCreate(PTR, flags)


class Gate:
    """Holds a stream back until it is opened."""

    def __init__(self, stream):
        self.semaphore, self.opened = pageable(64), False
        libc.sem_init(c.c_uint64(self.semaphore), 0, 0)
        cu.LaunchHostFunc(stream, c.cast(libc.sem_wait, c.c_void_p).value, self.semaphore)

    def open(self):
        self.opened = True
        libc.sem_post(c.c_uint64(self.semaphore))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.open()


def waits(stream, function, *values):
    """Whether the call waits for that stream's earlier work."""
    with Gate(stream) as gate:
        # A busy machine must not make a call that returns at once look like one that waits.
        timer = threading.Timer(ROW_SECONDS / 2 if expected == AT_ONCE else 2, gate.open)
        timer.start()
        result, waited = status(function, *values), gate.opened
        timer.cancel()
    cu.CtxSynchronize()
    return result or ("waits" if waited else AT_ONCE)


def in_thread(function, *values):
    results = []
    thread = threading.Thread(target=lambda: results.append(tried(function, *values)))
    thread.start()
    thread.join()
    return results[0]


HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"


def entry(name="k", body="red.global.add.u32 [p], v;", directives=""):
    """A kernel that has a pointer in p, a number in v and its thread's index in t."""
    return f""".visible .entry {name}(.param .u64 pointer, .param .u32 value) {directives} {{
  .reg .b64 p, x, y; .reg .b32 v, t, r; .reg .pred q;
  ld.param.u64 p, [pointer]; ld.param.u32 v, [value]; mov.u32 t, %tid.x;
  {body}
  ret;
}}
"""


def ptx(*parts):
    return (HEADER + "".join(parts or [entry()])).encode()


def module(*parts):
    return cu.ModuleLoadData(PTR, ptx(*parts))


def kernel(*parts):
    """By default, each thread adds the number to the word at the pointer."""
    return cu.ModuleGetFunction(PTR, module(*parts), b"k")


def parameters(pointer, value):
    return [c.c_uint64(pointer), c.c_int(value)]


def launch(function, pointer, value=1, stream=0, grid=(1, 1, 1), block=(1, 1, 1), shared=0):
    cu.LaunchKernel(function, *grid, *block, shared, stream, parameters(pointer, value), None)


def result_of(function, value=1, **shape):
    cell = alloc(4096)
    launch(function, cell, value, **shape)
    return download(cell)[0]


def launch_with(function, pointer, *attributes, stream=0, blocks=1):
    table = b"".join(bytes(it.bytes) for it in attributes)
    config = Record(
        "CUlaunchConfig",
        gridDimX=blocks,
        gridDimY=1,
        gridDimZ=1,
        blockDimX=1,
        blockDimY=1,
        blockDimZ=1,
        hStream=stream,
        attrs=table,
        numAttrs=len(attributes),
    )
    cu.LaunchKernelEx(config, function, parameters(pointer, 1), None)


def copy_2d(source, target, width, height, source_pitch, target_pitch, **more):
    return Record(
        "CUDA_MEMCPY2D",
        srcMemoryType=CU_MEMORYTYPE_UNIFIED,
        srcDevice=source,
        srcPitch=source_pitch,
        dstMemoryType=CU_MEMORYTYPE_UNIFIED,
        dstDevice=target,
        dstPitch=target_pitch,
        WidthInBytes=width,
        Height=height,
    ).set(**more)


def copy_3d(source, target, width, height=1, depth=1, **more):
    return Record(
        "CUDA_MEMCPY3D",
        srcMemoryType=CU_MEMORYTYPE_UNIFIED,
        srcDevice=source,
        srcPitch=width,
        srcHeight=height,
        dstMemoryType=CU_MEMORYTYPE_UNIFIED,
        dstDevice=target,
        dstPitch=width,
        dstHeight=height,
        WidthInBytes=width,
        Height=height,
        Depth=depth,
    ).set(**more)


def new_graph():
    return cu.GraphCreate(PTR, 0)


def kernel_parameters(function, pointer, value=1, threads=1, **more):
    return Record(
        "CUDA_KERNEL_NODE_PARAMS",
        func=function,
        gridDimX=1,
        gridDimY=1,
        gridDimZ=1,
        blockDimX=threads,
        blockDimY=1,
        blockDimZ=1,
        kernelParams=parameters(pointer, value),
    ).set(**more)


def add_kernel(graph, function, pointer, value=1, after=(), **more):
    return cu.GraphAddKernelNode(
        PTR, graph, list(after), len(after), kernel_parameters(function, pointer, value, **more)
    )


def listed(function, *owner):
    """What a function of the form f(owner, items, count) lists."""
    items, count = (c.c_uint64 * 64)(), c.c_size_t(64)
    function(*owner, items, count)
    return items[: count.value]


def node_types(graph):
    return [abi.NODE_TYPES[cu.GraphNodeGetType(it, INT)] for it in listed(cu.GraphGetNodes, graph)]


def instantiate(graph, flags=0):
    return cu.GraphInstantiateWithFlags(PTR, graph, flags)


def captured(work):
    """The graph of work(stream)."""
    stream = new_stream()
    cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        work(stream)
    finally:
        graph = tried(cu.StreamEndCapture, stream, PTR)
    if isinstance(graph, str):
        raise Failure("cuStreamEndCapture", graph)
    return graph


def during_capture(action, mode=CU_STREAM_CAPTURE_MODE_GLOBAL, flags=CU_STREAM_NON_BLOCKING):
    """Yields the status of action(stream) in a capture, then its graph's nodes or its error."""
    stream = new_stream(flags)
    cu.StreamBeginCapture(stream, mode)
    yield status(action, stream)
    graph = tried(cu.StreamEndCapture, stream, PTR)
    yield graph if isinstance(graph, str) else node_types(graph)


def new_pool(**more):
    return cu.MemPoolCreate(
        PTR,
        Record(
            "CUmemPoolProps",
            allocType=CU_MEM_ALLOCATION_TYPE_PINNED,
            location__type=CU_MEM_LOCATION_TYPE_DEVICE,
        ).set(**more),
    )


def physical(**more):
    return Record(
        "CUmemAllocationProp",
        type=CU_MEM_ALLOCATION_TYPE_PINNED,
        location__type=CU_MEM_LOCATION_TYPE_DEVICE,
    ).set(**more)


def access(flags=CU_MEM_ACCESS_FLAGS_PROT_READWRITE):
    return Record("CUmemAccessDesc", location__type=CU_MEM_LOCATION_TYPE_DEVICE, flags=flags)


def mapped(handle, size=2 * MIB):
    base = cu.MemAddressReserve(PTR, size, 0, 0, 0)
    cu.MemMap(base, size, 0, handle, 0)
    cu.MemSetAccess(base, size, access(), 1)
    return base


def describe_pointer(prefix, pointer, base):
    """Rows for the attributes of an address inside the allocation at `base`."""

    def ask(which, out=INT):
        return tried(cu.PointerGetAttribute, out, which, pointer)

    def near(which):
        value = ask(which, SIZE)
        return (
            value
            if isinstance(value, str)
            else value - base
            if abs(value - base) < MIB
            else "elsewhere"
        )

    flag = Out(c.c_int, lambda it: it.value)
    row(f"{prefix}, memory type", ask, CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
    row(
        f"{prefix}, device and host pointer",
        lambda: [
            near(CU_POINTER_ATTRIBUTE_DEVICE_POINTER),
            near(CU_POINTER_ATTRIBUTE_HOST_POINTER),
        ],
    )
    row(
        f"{prefix}, range",
        lambda: [
            near(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR),
            ask(CU_POINTER_ATTRIBUTE_RANGE_SIZE, SIZE),
        ],
    )
    row(
        f"{prefix}, context, ordinal, pool",
        lambda: [
            ask(CU_POINTER_ATTRIBUTE_CONTEXT, PTR),
            ask(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL),
            ask(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, PTR),
        ],
    )
    row(
        f"{prefix}, managed, mapped, synchronous, access",
        lambda: [
            ask(it, flag)
            for it in (
                CU_POINTER_ATTRIBUTE_IS_MANAGED,
                CU_POINTER_ATTRIBUTE_MAPPED,
                CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
            )
        ],
    )
    row(f"{prefix}, fit for IPC", ask, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, flag)

    @steps(f"{prefix}, cuMemGetAddressRange")
    def _():
        first, size = cu.MemGetAddressRange(SIZE, SIZE, pointer)
        return [first - base, size]


def new_array(width, height=0, depth=0, channels=1, format=CU_AD_FORMAT_FLOAT, flags=0):
    return cu.Array3DCreate(
        PTR,
        Record(
            "CUDA_ARRAY3D_DESCRIPTOR",
            Width=width,
            Height=height,
            Depth=depth,
            NumChannels=channels,
            Format=format,
            Flags=flags,
        ),
    )


def f32(value):
    return c.c_float(value)


def floats(*values):
    return upload(values, "f")


N, T = CUBLAS_OP_N, CUBLAS_OP_T
NAN, INF = float("nan"), float("inf")


class Product:
    """A cuBLASLt product of n x n matrices, with A transposed."""

    def __init__(
        self,
        a=CUDA_R_32F,
        d=CUDA_R_32F,
        compute=CUBLAS_COMPUTE_32F,
        scale=CUDA_R_32F,
        n=16,
        b=None,
        c_type=None,
    ):
        self.handle, self.description = lt.Create(PTR), lt.MatmulDescCreate(PTR, compute, scale)
        types = a, a if b is None else b, d if c_type is None else c_type, d
        self.layouts = [lt.MatrixLayoutCreate(PTR, it, n, n, n) for it in types]
        self.set(CUBLASLT_MATMUL_DESC_TRANSA, c.c_int(T))

    def set(self, which, value):
        lt.MatmulDescSetAttribute(self.description, which, value, c.sizeof(value))
        return self

    def search(self):
        preference, found = (
            lt.MatmulPreferenceCreate(PTR),
            Record("cublasLtMatmulHeuristicResult_t"),
        )
        lt.MatmulPreferenceSetAttribute(
            preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, c.c_size_t(4 * MIB), 8
        )
        return lt.MatmulAlgoGetHeuristic(
            self.handle, self.description, *self.layouts, preference, 1, found, INT
        )

    def run(self, a, b, d, c_matrix=None):
        alpha, beta = f32(1), f32(0)
        of_a, of_b, of_c, of_d = self.layouts
        lt.Matmul(
            self.handle,
            self.description,
            alpha,
            a,
            of_a,
            b,
            of_b,
            beta,
            d if c_matrix is None else c_matrix,
            of_c,
            d,
            of_d,
            None,
            alloc(4 * MIB),
            4 * MIB,
            0,
        )


def identity(code="f", one=1, n=16):
    return upload([one * (i % (n + 1) == 0) for i in range(n * n)], code)


def first_column(values, code="f", n=16):
    return upload([*values] + [0] * (n * n - len(values)), code)
