"""Loading code, the attributes of kernels, occupancy and launches."""

from frame import *

SHARED = ".shared .align 4 .b8 s[{}];"
USE_SHARED = """mov.u32 r, s; mad.lo.u32 r, t, 4, r; st.volatile.shared.u32 [r], v;
    ld.volatile.shared.u32 r, [s]; st.global.u32 [p], r;"""


@group(
    loose=[
        "an unknown instruction",
        "an undeclared register",
        "an undefined function",
        "more than 64 KiB of constants",
        "a version from the future",
        "a version from the future, and its kernel",
        "an unknown target",
        "an unknown target, and its kernel",
        "a version too old for its target",
        "a version too old for its target, and its kernel",
    ]
)
def loading():
    load = lambda text: cu.ModuleLoadData(PTR, text)
    for name, text in {
        "null": None,
        "empty text": b"",
        "plain words": b"this is no PTX at all",
        "only a header": HEADER.encode(),
        "a comment first": b"// hello\n" + ptx(),
        "a version from the future": ptx().replace(b"8.0", b"99.0"),
        "version 3.2 for sm_35": ptx().replace(b"8.0", b"3.2").replace(b"sm_80", b"sm_35"),
        "a version too old for its target": ptx().replace(b"8.0", b"6.0"),
        "an unknown target": ptx().replace(b"sm_80", b"sm_999"),
        "32-bit addresses": HEADER.replace("64", "32").encode() + b".visible .entry k() { ret; }",
        "an unknown instruction": ptx(entry(body="nonsense.u32 r, v;")),
        "an undeclared register": ptx(entry(body="add.u32 z, v, v;")),
        "a kernel defined twice": ptx(entry(), entry()),
        "an undefined function": ptx(".extern .func f();", entry(body="call f;")),
        "an undefined variable": ptx(
            ".extern .global .u32 g;", entry(body="st.global.u32 [g], v;")
        ),
        "an undefined function that nothing calls": ptx(".extern .func f();", entry()),
        "more than 48 KiB of static shared memory": ptx(
            SHARED.format(49 * KIB), entry(body=USE_SHARED)
        ),
        "more than 64 KiB of constants": ptx(
            ".const .b8 big[70000];", entry(body="ld.const.u32 r, [big]; st.global.u32 [p], r;")
        ),
    }.items():
        row(name, load, text)
        row(
            f"{name}, and its kernel",
            lambda: status(lambda: cu.FuncLoad(cu.ModuleGetFunction(PTR, load(text), b"k"))),
        )
    row("a missing file", cu.ModuleLoad, PTR, b"/no/such/file")
    row("unloading null", cu.ModuleUnload, 0)


@group(
    loose=[
        "a link's first bytes",
        "a link of nothing",
        "target 1",
        "a link with an undefined function",
        "a link with a function defined twice",
        "error log of 16 bytes",
        "a link of PTX said to be a cubin",
    ]
)
def jit_options():
    def load(text, *options):
        keys, values = (
            ints(*options[::2]),
            (c.c_uint64 * (len(options) // 2))(*map(address, options[1::2])),
        )
        return status(cu.ModuleLoadDataEx, PTR, text, len(keys), keys, values), values

    def logged(text, buffer_option, size_option, size=1024):
        log = c.create_string_buffer(b"?" * 1023)
        result, values = load(text, buffer_option, log, size_option, size)
        length = len(log.value)
        return [
            result,
            "untouched" if length == 1023 else "text" if length else "empty",
            "size is "
            + {length: "the length", length + 1: "the length with its end", size: "unchanged"}.get(
                values[1], "another"
            ),
        ]

    errors = CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
    row("error log of good code", logged, ptx(), *errors)
    row("error log of a broken kernel", logged, ptx(entry(body="nonsense;")), *errors)
    row("error log of 16 bytes", logged, ptx(entry(body="nonsense;")), *errors, 16)
    row(
        "info log, not verbose",
        logged,
        ptx(),
        CU_JIT_INFO_LOG_BUFFER,
        CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
    )
    for name, *options in [
        ("an unknown option", 999, 0),
        ("optimisation level 0", CU_JIT_OPTIMIZATION_LEVEL, 0),
        ("optimisation level 9", CU_JIT_OPTIMIZATION_LEVEL, 9),
        ("32 registers", CU_JIT_MAX_REGISTERS, 32),
        ("target 1", CU_JIT_TARGET, 1),
        ("target from the context", CU_JIT_TARGET_FROM_CUCONTEXT, 0),
        ("line information", CU_JIT_GENERATE_LINE_INFO, 1),
        ("debug information", CU_JIT_GENERATE_DEBUG_INFO, 1),
        ("an option twice", CU_JIT_OPTIMIZATION_LEVEL, 1, CU_JIT_OPTIMIZATION_LEVEL, 2),
    ]:
        row(name, lambda: load(ptx(), *options)[0])

    def link(*units, kind=CU_JIT_INPUT_PTX, end=1):
        state = cu.LinkCreate(0, None, None, PTR)
        for unit in units:
            cu.LinkAddData(state, kind, unit, len(unit) + end, b"unit", 0, None, None)
        return cu.LinkComplete(state, PTR, SIZE)[0]

    caller, callee = (
        ptx(".extern .func f();", entry(body="call f; st.global.u32 [p], v;")),
        ptx(".visible .func f() { ret; }"),
    )
    row(
        "a link of two units runs",
        lambda: result_of(
            cu.ModuleGetFunction(PTR, cu.ModuleLoadData(PTR, link(caller, callee)), b"k"), 8
        ),
    )
    row("a link's first bytes", lambda: c.string_at(link(ptx()), 4))
    row("a link of nothing", link)
    row("a link of text whose size leaves out its end", lambda: link(ptx(), end=0))
    row("a link with an undefined function", link, caller)
    row("a link with a function defined twice", link, caller, callee, callee)
    row("a link of broken PTX", link, ptx(entry(body="nonsense;")))
    row("a link of PTX said to be a cubin", lambda: link(ptx(), kind=CU_JIT_INPUT_CUBIN))


@group(loose=["most threads under .reqntid 64"])
def function_attributes():
    ask = lambda function, which: cu.FuncGetAttribute(INT, which, function)
    plain, shared = kernel(), kernel(SHARED.format(1000), entry(body=USE_SHARED))
    local = kernel(
        entry(
            body=""".local .align 4 .b8 l[400]; mul.wide.u32 x, t, 4; mov.u64 y, l;
        add.u64 x, x, y; st.local.u32 [x], v;
        mul.wide.u32 x, v, 4; add.u64 x, x, y; ld.local.u32 r, [x]; st.global.u32 [p], r;"""
        )
    )
    constant = kernel(
        ".const .align 4 .b8 table[400];",
        entry(body="ld.const.u32 r, [table]; st.global.u32 [p], r;"),
    )
    for name, which, mark in [
        ("most threads", CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, ""),
        ("shared", CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, ""),
        ("constant", CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES, ""),
        ("local", CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, ""),
        ("registers", CU_FUNC_ATTRIBUTE_NUM_REGS, DEVICE),
        ("PTX version", CU_FUNC_ATTRIBUTE_PTX_VERSION, ""),
        ("binary version", CU_FUNC_ATTRIBUTE_BINARY_VERSION, DEVICE),
        ("cache mode", CU_FUNC_ATTRIBUTE_CACHE_MODE_CA, ""),
        ("most dynamic shared", CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, ""),
        ("carveout", CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, ""),
        ("cluster width", CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, ""),
    ]:
        row(
            f"{name} of a plain, a shared, a local and a constant kernel",
            lambda: [ask(it, which) for it in (plain, shared, local, constant)],
            mark=mark,
        )
    for directive in ".maxntid 100", ".maxntid 16, 4, 2", ".reqntid 64", ".maxntid 2048":
        row(
            f"most threads under {directive}",
            lambda: ask(
                kernel(entry(directives=directive)), CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
            ),
        )
    row(
        "shared memory that no instruction names",
        lambda: ask(kernel(SHARED.format(1000), entry()), CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
    )
    row("an unknown attribute", cu.FuncGetAttribute, INT, 99, plain)
    most = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    dynamic = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    for name, *setting in [
        ("the device's most shared memory", plain, dynamic, most),
        ("the same beside static memory", shared, dynamic, most),
        ("a MiB of shared memory", plain, dynamic, MIB),
        ("negative shared memory", plain, dynamic, -1),
        ("a carveout of 101", plain, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 101),
        ("a carveout of -1", plain, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1),
        ("the registers", plain, CU_FUNC_ATTRIBUTE_NUM_REGS, 32),
    ]:
        row(f"setting {name}", cu.FuncSetAttribute, *setting)
    row(
        "a lowered limit of shared memory binds",
        lambda: [
            cu.FuncSetAttribute(plain, dynamic, 100),
            status(lambda: result_of(plain, shared=104)),
        ],
    )


@group(loose=["more threads than the kernel's bound"])
def occupancy():
    plain, bounded = kernel(), kernel(entry(directives=".maxntid 100"))
    blocks = lambda threads, shared=0, function=plain: tried(
        cu.OccupancyMaxActiveBlocksPerMultiprocessor, INT, function, threads, shared
    )
    best = lambda function=plain, shared=0, limit=0: tried(
        cu.OccupancyMaxPotentialBlockSize, INT, INT, function, None, shared, limit
    )
    row(
        "blocks of 1, 32, 33, 128, 256 and 1024 threads",
        lambda: [blocks(it) for it in (1, 32, 33, 128, 256, 1024)],
        mark=DEVICE,
    )
    row(
        "blocks with 1, 16 and 48 KiB",
        lambda: [blocks(32, it * KIB) for it in (1, 16, 48)],
        mark=DEVICE,
    )
    row("0 threads", blocks, 0)
    row("-1 threads", blocks, -1)
    row("1025 threads", blocks, 1025)
    row("more threads than the kernel's bound", blocks, 256, 0, bounded)
    row("more shared memory than the kernel's limit", blocks, 32, 49 * KIB)
    row("a MiB of shared memory", blocks, 32, MIB)
    row("the best grid and block", best, mark=DEVICE)
    row("the best block under a limit of 100", lambda: best(limit=100)[1], mark=DEVICE)
    row("the best block keeps to the kernel's bound", lambda: best(bounded)[1] <= 100)
    row("the best block with a MiB of shared memory", best, plain, MIB)
    row("the best block under a negative limit", best, plain, 0, -1)
    row("shared memory for 0 blocks", cu.OccupancyAvailableDynamicSMemPerBlock, SIZE, plain, 0, 32)
    row(
        "shared memory for 999 blocks",
        cu.OccupancyAvailableDynamicSMemPerBlock,
        SIZE,
        plain,
        999,
        32,
    )
    row("shared memory for 1 block", cu.OccupancyAvailableDynamicSMemPerBlock, SIZE, plain, 1, 32)


@group(loose=["a packed buffer of 16 bytes for 12", "a packed buffer of 64 bytes for 12"])
def launches():
    plain, cell = kernel(), alloc(64)
    raw = lambda function, table, extra: cu.LaunchKernel(
        function, 1, 1, 1, 1, 1, 1, 0, 0, table, extra
    )
    packed = lambda size: [1, struct.pack("<Qi", cell, 1) + bytes(52), 2, c.c_size_t(size), 0]
    for name, shape in {
        "an empty grid": dict(grid=(0, 1, 1)),
        "an empty block": dict(block=(1, 0, 1)),
        "a grid 65535 high": dict(grid=(1, 65535, 1)),
        "a grid 65536 high": dict(grid=(1, 65536, 1)),
        "a grid 2^31 wide": dict(grid=(1 << 31, 1, 1)),
        "a block 65 deep": dict(block=(1, 1, 65)),
        "a block of 33 x 32": dict(block=(33, 32, 1)),
        "48 KiB of shared memory": dict(shared=48 * KIB),
        "a byte more": dict(shared=48 * KIB + 1),
    }.items():
        row(name, lambda: tried(lambda: result_of(plain, **shape)))
    for directive, block in [
        (".maxntid 64", (65, 1, 1)),
        (".maxntid 64", (8, 8, 1)),
        (".maxntid 8, 8", (64, 1, 1)),
        (".reqntid 64", (32, 1, 1)),
        (".reqntid 64", (32, 2, 1)),
    ]:
        row(
            f"a block of {block} under {directive}",
            lambda: tried(lambda: result_of(kernel(entry(directives=directive)), block=block)),
        )
    row("a null function", tried, raw, 0, parameters(cell, 1), None)
    row("no parameters for a kernel that has some", tried, raw, plain, None, None)
    row("both forms of parameters", tried, raw, plain, parameters(cell, 1), packed(12))
    row("parameters and an empty list of extras", tried, raw, plain, parameters(cell, 1), [0])
    for size in 8, 12, 16, 64:
        row(f"a packed buffer of {size} bytes for 12", tried, raw, plain, None, packed(size))
    option = lambda which, value=1: Record("CUlaunchAttribute", id=which, value__cooperative=value)
    cluster = lambda width: Record(
        "CUlaunchAttribute",
        id=CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
        value__clusterDim__x=width,
        value__clusterDim__y=1,
        value__clusterDim__z=1,
    )
    for name, *attributes in [
        ("an ignored attribute", option(CU_LAUNCH_ATTRIBUTE_IGNORE)),
        ("an unknown attribute", option(999)),
        ("a priority of -100", option(CU_LAUNCH_ATTRIBUTE_PRIORITY, -100)),
        ("a synchronisation policy", option(CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY)),
        (
            "programmatic serialisation",
            option(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION),
        ),
        ("a memory domain", option(CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN)),
        ("a cluster of one block", cluster(1)),
    ]:
        row(name, tried, launch_with, plain, cell, *attributes)
    row(
        "a cluster that does not divide the grid",
        tried,
        launch_with,
        plain,
        cell,
        cluster(2),
        mark=DEVICE,
    )
    row(
        "a cooperative grid that is too large",
        cu.LaunchCooperativeKernel,
        plain,
        1 << 20,
        1,
        1,
        32,
        1,
        1,
        0,
        0,
        parameters(cell, 1),
    )
