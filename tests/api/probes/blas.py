"""cuBLAS, cuBLASLt and NVML."""

from frame import *


@group(loose=["math mode 9"])
def blas_handles():
    handle = blas.Create(PTR)
    row(
        "defaults of stream, pointer, math and atomics mode",
        lambda: [
            blas.GetStream(handle, PTR),
            blas.GetPointerMode(handle, INT),
            blas.GetMathMode(handle, INT),
            blas.GetAtomicsMode(handle, INT),
        ],
    )
    row("version", blas.GetVersion, handle, INT, mark=DEVICE)
    row("version without a handle", status, blas.GetVersion, 0, INT)
    row("destroying null", blas.Destroy, 0)
    row("an unknown pointer mode", blas.SetPointerMode, handle, 9)
    for mode in 1, 3, 4, 16, 19, 9:
        row(
            f"math mode {mode}",
            lambda: [blas.SetMathMode(handle, mode), blas.GetMathMode(handle, INT)],
        )
    row("a null workspace", blas.SetWorkspace, handle, 0, 0)
    row("a workspace at 16 bytes", blas.SetWorkspace, handle, alloc(4096) + 16, 1024)
    row("a workspace at 4 bytes", blas.SetWorkspace, handle, alloc(4096) + 4, 1024)
    row("a negative count of multiprocessors", blas.SetSmCountTarget, handle, -1)
    row("cublasLoggerConfigure", blas.LoggerConfigure, 0, 0, 0, None)
    row("cublasSetVector with an increment of 0", blas.SetVector, 2, 4, bytes(8), 0, alloc(8), 1)
    row("cublasSetVector of nothing", blas.SetVector, 0, 4, None, 1, 0, 1)
    row(
        "cublasSetMatrix with a short leading dimension",
        blas.SetMatrix,
        2,
        2,
        4,
        bytes(16),
        1,
        alloc(16),
        2,
    )
    row(
        "creation in a thread without a context",
        in_thread,
        lambda: [blas.Create(PTR), cu.CtxGetCurrent(PTR)],
    )
    row(
        "use from a thread without a context",
        in_thread,
        blas.Sasum,
        handle,
        2,
        floats(1, -2),
        1,
        FLOAT,
    )


@group()
def blas_products():
    handle, ones, nans = blas.Create(PTR), floats(*[1] * 64), floats(*[NAN] * 64)

    def gemm(
        m=2, n=2, k=2, alpha=1, beta=0, a=ones, old=5, lda=2, ldb=2, ldc=2, op=N, on_device=False
    ):
        out, scalar = floats(*[old] * 64), floats if on_device else f32
        blas.SetPointerMode(handle, on_device)
        result = tried(
            blas.Sgemm,
            handle,
            op,
            N,
            m,
            n,
            k,
            scalar(alpha),
            a,
            lda,
            ones,
            ldb,
            scalar(beta),
            out,
            ldc,
        )
        blas.SetPointerMode(handle, 0)
        return result or download(out, 1, "f")[0]

    for name, change in {
        "no rows": dict(m=0),
        "no rows and a leading dimension of 0": dict(m=0, lda=0, ldc=0),
        "negative rows": dict(m=-1),
        "k of 0 scales C": dict(k=0, beta=2),
        "k of 0 and a leading dimension of 0": dict(k=0, beta=2, ldb=0),
        "k of 0 and a null A": dict(k=0, beta=2, a=0),
        "k of 0 and alpha NaN": dict(k=0, beta=2, alpha=NAN),
        "k of 0 and beta 0 clear NaN": dict(k=0, old=NAN),
        "beta 0 hides NaN": dict(old=NAN),
        "beta 0 on the device hides NaN": dict(old=NAN, on_device=True),
        "alpha 0 hides NaN": dict(alpha=0, beta=2, a=nans),
        "a short lda with one column": dict(k=1, lda=1),
        "a short ldb with one column": dict(n=1, ldb=1),
        "a short ldc with one column": dict(n=1, ldc=1),
        "operation 2 on reals": dict(op=2),
        "operation 3": dict(op=3),
    }.items():
        row(name, lambda: gemm(**change))
    row(
        "alpha 0 on the device hides NaN",
        lambda: gemm(alpha=0, beta=2, a=nans, on_device=True),
        mark=LOOSE,
    )
    row(
        "a null alpha",
        blas.Sgemm,
        handle,
        N,
        N,
        2,
        2,
        2,
        None,
        ones,
        2,
        ones,
        2,
        f32(0),
        alloc(64),
        2,
    )
    row(
        "operands in pinned memory",
        blas.Sgemm,
        handle,
        N,
        N,
        2,
        2,
        2,
        f32(1),
        pinned(64),
        2,
        ones,
        2,
        f32(0),
        pinned(64),
        2,
    )
    for count in 0, -1, 70000:
        row(
            f"a batch of {count}",
            blas.SgemmStridedBatched,
            handle,
            N,
            N,
            1,
            1,
            1,
            f32(1),
            ones,
            1,
            0,
            ones,
            1,
            0,
            f32(0),
            alloc(280000),
            1,
            1,
            count,
        )

    big, out = alloc(64 * KIB), alloc(64 * KIB)
    types = dict(
        f16=CUDA_R_16F,
        bf16=CUDA_R_16BF,
        f32=CUDA_R_32F,
        f64=CUDA_R_64F,
        i8=CUDA_R_8I,
        i32=CUDA_R_32I,
        u8=CUDA_R_8U,
    )
    one = c.c_uint64(0x3F8000003F803C00)

    def typed(a, d, compute, op=T, size=16, algorithm=-1):
        return blas.GemmEx(
            handle,
            op,
            N,
            size,
            size,
            size,
            one,
            big,
            types[a],
            size,
            big,
            types[a],
            size,
            one,
            out,
            types[d],
            size,
            compute,
            algorithm,
        )

    for name, compute in [
        ("16F", CUBLAS_COMPUTE_16F),
        ("32F", CUBLAS_COMPUTE_32F),
        ("FAST_16F", CUBLAS_COMPUTE_32F_FAST_16F),
        ("FAST_TF32", CUBLAS_COMPUTE_32F_FAST_TF32),
        ("64F", CUBLAS_COMPUTE_64F),
        ("32I", CUBLAS_COMPUTE_32I),
        ("the data type R_32F", CUDA_R_32F),
        ("the data type R_16F", CUDA_R_16F),
    ]:
        row(
            f"types that compute type {name} takes",
            lambda: [f"{a}>{d}" for a in types for d in types if not tried(typed, a, d, compute)],
        )
    row("int8 with A not transposed", tried, typed, "i8", "i32", CUBLAS_COMPUTE_32I, N)
    row("int8 of size 3", tried, typed, "i8", "i32", CUBLAS_COMPUTE_32I, T, 3, mark=LOOSE)
    for algorithm in 0, 23, 99, 115, 50:
        row(
            f"algorithm {algorithm}",
            tried,
            typed,
            "f32",
            "f32",
            CUBLAS_COMPUTE_32F,
            T,
            16,
            algorithm,
        )

    def rounding(mode):
        a, out = floats(*[1 + 2**-12] * 128 * 128), alloc(64 * KIB)
        blas.SetMathMode(handle, mode)
        blas.Sgemm(
            handle, N, N, 128, 128, 128, f32(1), a, 128, identity(n=128), 128, f32(0), out, 128
        )
        return download(out, 1, "f")[0]

    row("1 + 2^-12 in the default math mode", rounding, CUBLAS_DEFAULT_MATH)
    row("1 + 2^-12 in the TF32 math mode", rounding, CUBLAS_TF32_TENSOR_OP_MATH, mark=DEVICE)


@group()
def blas_vectors():
    handle = blas.Create(PTR)
    index = lambda function, *values, step=1: function(
        handle, len(values), floats(*values, 0), step, INT
    )
    row(
        "amax and amin of ties",
        lambda: [index(blas.Isamax, 1, -3, 3), index(blas.Isamin, 2, 1, -1)],
    )
    row(
        "amax of nothing, and with increments 0 and -1",
        lambda: [
            index(blas.Isamax),
            index(blas.Isamax, 1, 2, step=0),
            index(blas.Isamax, 1, 2, step=-1),
        ],
    )
    row(
        "amax with NaN first, in the middle and alone",
        lambda: [
            index(blas.Isamax, NAN, 1, 2),
            index(blas.Isamax, 1, NAN, 2),
            index(blas.Isamax, NAN),
        ],
        mark=LOOSE,
    )
    row("complex amax adds the parts", lambda: blas.Icamax(handle, 2, floats(5, 0, 3, 3), 1, INT))
    for name, values in {
        "1e30": (3e30, 4e30),
        "1e-30": (3e-30, 4e-30),
        "infinity": (INF, 1),
        "NaN": (NAN, 1),
    }.items():
        row(f"nrm2 near {name}", lambda: f"{blas.Snrm2(handle, 2, floats(*values), 1, FLOAT):.5g}")
    row(
        "nrm2 and asum with an increment of -1",
        lambda: [it(handle, 2, floats(3, 4), -1, FLOAT) for it in (blas.Snrm2, blas.Sasum)],
    )
    row(
        "dot of nothing and of -1 elements",
        lambda: [
            blas.Sdot(handle, it, floats(1), 1, floats(1), 1, Out(lambda: f32(9), FLOAT.read))
            for it in (0, -1)
        ],
    )
    row(
        "dot with increments -1 and 0",
        lambda: [
            blas.Sdot(handle, 2, floats(1, 2), it, floats(10, 100), 1, FLOAT) for it in (-1, 0)
        ],
    )

    def changed(action, *values):
        x = floats(*values)
        return tried(action, x) or download(x, len(values), "f")

    row(
        "scal by 0 of NaN and infinity",
        changed,
        lambda x: blas.Sscal(handle, 2, f32(0), x, 1),
        NAN,
        INF,
    )
    row(
        "scal with an increment of -1",
        changed,
        lambda x: blas.Sscal(handle, 2, f32(2), x, -1),
        1,
        2,
    )
    row(
        "axpy by 0 of NaN",
        changed,
        lambda y: blas.Saxpy(handle, 1, f32(0), floats(NAN), 1, y, 1),
        1,
    )
    row(
        "copy with an increment of 0 broadcasts",
        changed,
        lambda y: blas.Scopy(handle, 3, floats(7), 0, y, 1),
        0,
        0,
        0,
    )
    row(
        "copy backwards",
        changed,
        lambda y: blas.Scopy(handle, 3, floats(1, 2, 3), -1, y, 1),
        0,
        0,
        0,
    )
    gemv = lambda m, n, incx=1, incy=1: (
        lambda y: blas.Sgemv(
            handle, N, m, n, f32(1), floats(1, 2, 3, 4), 2, floats(1, 10), incx, f32(2), y, incy
        )
    )
    row("gemv with no columns", changed, gemv(2, 0), 1, 1)
    row("gemv with an increment of 0 in x", changed, gemv(2, 2, incx=0), 1, 1)
    row("gemv with an increment of 0 in y", changed, gemv(2, 2, incy=0), 1, 1)
    row("gemv backwards", changed, gemv(2, 2, -1, -1), 0, 0)
    row(
        "geam with beta 0 and a null B",
        changed,
        lambda out: blas.Sgeam(
            handle, T, N, 2, 2, f32(1), floats(1, 2, 3, 4), 2, f32(0), 0, 2, out, 2
        ),
        0,
        0,
        0,
        0,
    )
    row("a result in pinned memory", status, blas.Sasum, handle, 2, floats(1, 2), 1, pinned(4))


@group()
def blas_factorisations():
    handle, listing = blas.Create(PTR), lambda *pointers: upload(pointers, "Q")

    def lu(*values, pivoting=True):
        a, pivots, info = floats(*values), alloc(8), upload([-9])
        blas.SgetrfBatched(handle, 2, listing(a), 2, pivots if pivoting else 0, info, 1)
        return a, pivots, info

    seen = lambda a, pivots, info: [download(a, 4, "f"), download(pivots, 2), download(info)]
    row("getrf", lambda: seen(*lu(1, 2, 3, 4)))
    row("getrf without pivoting", lambda: seen(*lu(1, 2, 3, 4, pivoting=False)))
    row("getrf of a singular matrix", lambda: seen(*lu(1, 2, 2, 4)))
    row("getrf of zeros: info", lambda: download(lu(0, 0, 0, 0)[2]))

    @steps("getri")
    def _():
        (a, pivots, info), out = lu(1, 2, 3, 4), alloc(16)
        blas.SgetriBatched(handle, 2, listing(a), 2, pivots, listing(out), 2, info, 1)
        return download(out, 4, "f")

    @steps("matinv")
    def _():
        out = alloc(16)
        blas.SmatinvBatched(handle, 2, listing(floats(2, 0, 0, 4)), 2, listing(out), 2, alloc(4), 1)
        return [it + 0 for it in download(out, 4, "f")]

    @steps("geqrf of (3, 4) and of (3, 0): R and tau")
    def _():
        for column in (3, 4), (3, 0):
            a, tau = floats(*column), alloc(4)
            blas.SgeqrfBatched(handle, 2, 1, listing(a), 2, listing(tau), INT, 1)
            yield [round(it, 5) + 0 for it in download(a, 2, "f") + download(tau, 1, "f")]

    @steps("a packed and a banded product")
    def _():
        y = floats(0, 0)
        yield tried(
            blas.Sspmv,
            handle,
            CUBLAS_FILL_MODE_UPPER,
            2,
            f32(1),
            floats(1, 2, 3),
            floats(1, 10),
            1,
            f32(0),
            y,
            1,
        ) or download(y, 2, "f")
        yield tried(
            blas.Sgbmv,
            handle,
            N,
            2,
            2,
            0,
            0,
            f32(1),
            floats(2, 3),
            1,
            floats(1, 10),
            1,
            f32(0),
            y,
            1,
        ) or download(y, 2, "f")

    stream_of = lambda it: blas.SetStream(handle, it)
    x = floats(1, 2, 3, 4)
    row(
        "captured: a result for the host",
        lambda: list(
            during_capture(lambda it: [stream_of(it), blas.Sasum(handle, 2, x, 1, FLOAT)])
        ),
        mark=LOOSE,
    )
    row("captured: creating a handle", during_capture, lambda it: blas.Create(PTR), mark=LOOSE)


@group()
def lt_descriptions():
    def read(function, owner, which, size=4):
        value = c.c_int64()
        function(owner, which, value, size, SIZE)
        return c.c_int(value.value).value if size == 4 else value.value

    product, preference = Product(), lt.MatmulPreferenceCreate(PTR)
    description, layout = (
        lt.MatmulDescCreate(PTR, CUBLAS_COMPUTE_32F, CUDA_R_32F),
        lt.MatrixLayoutCreate(PTR, CUDA_R_16F, 3, 5, 7),
    )
    for number, name in LT_DESCRIPTION_ATTRIBUTES.items():

        @steps(f"size and default of {name}")
        def _():
            size = lt.MatmulDescGetAttribute(description, number, None, 0, SIZE)
            return [size, read(lt.MatmulDescGetAttribute, description, number, size)]

    row(
        "a layout's defaults: order, batches, stride",
        lambda: [
            read(lt.MatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_ORDER),
            read(lt.MatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
            read(
                lt.MatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 8
            ),
        ],
    )
    row(
        "a preference's defaults: workspace, alignment",
        lambda: [
            read(
                lt.MatmulPreferenceGetAttribute,
                preference,
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                8,
            ),
            read(
                lt.MatmulPreferenceGetAttribute,
                preference,
                CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
            ),
        ],
    )
    row("setting 8 bytes for 4", product.set, CUBLASLT_MATMUL_DESC_TRANSB, c.c_int64(0))
    row(
        "reading 8 bytes for 4",
        read,
        lt.MatmulDescGetAttribute,
        description,
        CUBLASLT_MATMUL_DESC_TRANSB,
        8,
    )
    row("setting an unknown attribute", lt.MatmulDescSetAttribute, description, 99, c.c_int(0), 4)
    row(
        "a workspace size of 4 bytes",
        lt.MatmulPreferenceSetAttribute,
        preference,
        CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
        c.c_int(0),
        4,
    )
    row("a layout with a short leading dimension", lt.MatrixLayoutCreate, PTR, CUDA_R_32F, 8, 8, 2)
    row(
        "destroying null descriptions",
        lambda: [
            tried(it, 0)
            for it in (lt.MatmulDescDestroy, lt.MatrixLayoutDestroy, lt.MatmulPreferenceDestroy)
        ],
    )
    row("cublasLtLoggerSetLevel", lt.LoggerSetLevel, 0)


@group()
def lt_epilogues():
    values = [-2, -0.5, 0, 0.5, 2]

    def run(
        epilogue,
        code="f",
        kind=CUDA_R_32F,
        column=values,
        auxiliary=None,
        leading=16,
        stray_bias=False,
    ):
        product, out = Product(kind, kind), alloc(1024)
        bias, auxiliary = upload([1] * 16, code), auxiliary or alloc(1024)
        product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, c.c_int(epilogue))
        if epilogue & CUBLASLT_EPILOGUE_BIAS or stray_bias:
            product.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, c.c_uint64(bias))
        if epilogue & 128:
            product.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, c.c_uint64(auxiliary)).set(
                CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, c.c_int64(leading)
            )
        product.run(identity(code), first_column(column, code), out)
        return [round(it, 2) + 0 for it in download(out, len(column), code)], bias, auxiliary

    row("bias", lambda: run(CUBLASLT_EPILOGUE_BIAS)[0])
    row("ReLU after a bias", lambda: run(CUBLASLT_EPILOGUE_RELU_BIAS)[0])
    row("ReLU of NaN", lambda: run(CUBLASLT_EPILOGUE_RELU, column=[NAN])[0], mark=LOOSE)
    row("GELU", lambda: run(CUBLASLT_EPILOGUE_GELU)[0])
    row(
        "GELU of halves keeps its input",
        lambda: download(run(CUBLASLT_EPILOGUE_GELU_AUX_BIAS, "e", CUDA_R_16F)[2], 5, "e"),
    )
    row(
        "ReLU's mask",
        lambda: download(
            run(
                CUBLASLT_EPILOGUE_RELU_AUX,
                "e",
                CUDA_R_16F,
                [1, -1, -1, 1] + [-1] * 5 + [1] + [-1] * 6,
                leading=128,
            )[2],
            2,
            "B",
        ),
    )
    row(
        "ReLU's mask of zeros",
        lambda: download(
            run(CUBLASLT_EPILOGUE_RELU_AUX, "e", CUDA_R_16F, [0], leading=128)[2], 1, "B"
        ),
    )
    row(
        "ReLU's mask with a leading dimension of 16",
        lambda: run(CUBLASLT_EPILOGUE_RELU_AUX, "e", CUDA_R_16F)[0],
    )
    row(
        "ReLU's gradient",
        lambda: run(
            CUBLASLT_EPILOGUE_DRELU,
            "e",
            CUDA_R_16F,
            auxiliary=upload([0b10001] * 256, "B"),
            leading=128,
        )[0],
    )
    row(
        "GELU's gradient",
        lambda: run(CUBLASLT_EPILOGUE_DGELU, "e", CUDA_R_16F, auxiliary=upload([1] * 256, "e"))[0],
    )
    row(
        "a bias pointer that the epilogue does not use",
        lambda: run(CUBLASLT_EPILOGUE_RELU, stray_bias=True)[0],
        mark=LOOSE,
    )
    row("an unknown epilogue", lambda: run(3)[0], mark=LOOSE)
    row(
        "a search for a bias without its pointer",
        lambda: (
            Product().set(CUBLASLT_MATMUL_DESC_EPILOGUE, c.c_int(CUBLASLT_EPILOGUE_BIAS)).search()
        ),
    )
    row(
        "a product with a bias without its pointer",
        lambda: (
            Product()
            .set(CUBLASLT_MATMUL_DESC_EPILOGUE, c.c_int(CUBLASLT_EPILOGUE_BIAS))
            .run(identity(), identity(), alloc(1024))
        ),
        mark=LOOSE,
    )
    for name, kinds in {
        "f16 to f32": dict(a=CUDA_R_16F),
        "f32 to f16": dict(d=CUDA_R_16F),
        "f16 and bf16": dict(a=CUDA_R_16F, b=CUDA_R_16BF),
        "f32 with f64 factors": dict(scale=CUDA_R_64F),
        "f16 with C in f32": dict(a=CUDA_R_16F, d=CUDA_R_16F, c_type=CUDA_R_32F),
        "int8 to int32": dict(
            a=CUDA_R_8I, d=CUDA_R_32I, compute=CUBLAS_COMPUTE_32I, scale=CUDA_R_32I
        ),
        "size 0": dict(n=0),
    }.items():
        row(f"a search for {name}", lambda: Product(**kinds).search())


@group(needs=capability(89))
def lt_fp8():
    e4m3, e5m2 = CUDA_R_8F_E4M3, CUDA_R_8F_E5M2
    eye, column = (
        identity("B", 0x38),
        first_column([0x38, 0xC0, 0x7E, 0x01], "B"),
    )  # 1, -2, 448 and 2^-9
    scale = lambda value: c.c_uint64(floats(value))
    for name, kinds in {
        "e4m3 to bf16": dict(a=e4m3, d=CUDA_R_16BF),
        "e4m3 and e5m2 to f16": dict(a=e4m3, b=e5m2, d=CUDA_R_16F),
        "e5m2 to f16": dict(a=e5m2, d=CUDA_R_16F),
        "e4m3 to e4m3": dict(a=e4m3, d=e4m3, c_type=CUDA_R_16F),
        "e4m3 with C in e4m3": dict(a=e4m3, d=e4m3),
        "e4m3 of size 8": dict(a=e4m3, n=8),
    }.items():
        row(f"a search for {name}", lambda: Product(**kinds).search())
    row(
        "a search without the transpose",
        lambda: Product(e4m3).set(CUBLASLT_MATMUL_DESC_TRANSA, c.c_int(N)).search(),
        mark=DEVICE,
    )

    @steps("scales of A and B")
    def _():
        out = alloc(1024)
        Product(e4m3).set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scale(2)).set(
            CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scale(4)
        ).run(eye, column, out)
        return download(out, 4, "f")

    @steps("an e4m3 result scaled by 2, and its largest magnitude")
    def _():
        out, largest = alloc(1024), floats(0)
        product = Product(e4m3, e4m3, c_type=CUDA_R_16F).set(
            CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, scale(2)
        )
        product.set(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, c.c_uint64(largest)).run(
            eye, column, out, c_matrix=alloc(1024)
        )
        return [bytes(download(out, 4, "B")).hex(), download(largest, 1, "f")]


@group(start=False, loose=["memory, second form, without a version"])
def management():
    row("a count before nvmlInit", nvml.DeviceGetCount, INT)
    row("nvmlShutdown before nvmlInit", nvml.Shutdown)
    row(
        "nvmlInit counts",
        lambda: [nvml.Init(), nvml.Init(), nvml.Shutdown(), status(nvml.DeviceGetCount, INT)],
    )
    device = nvml.DeviceGetHandleByIndex(0, PTR)
    row("index 99", nvml.DeviceGetHandleByIndex, 99, PTR)
    row(
        "an unknown UUID",
        nvml.DeviceGetHandleByUUID,
        b"GPU-00000000-0000-0000-0000-000000000001",
        PTR,
    )
    row("a malformed UUID", nvml.DeviceGetHandleByUUID, b"nonsense", PTR)
    row("a name into 2 bytes", nvml.DeviceGetName, device, CHARS, 2)
    row("the name of null", nvml.DeviceGetName, 0, CHARS, 256)
    row(
        "lengths of a UUID's parts",
        lambda: [len(it) for it in nvml.DeviceGetUUID(device, CHARS, 256).split(b"-")],
    )
    row(
        "memory, second form, without a version",
        nvml.DeviceGetMemoryInfo_v2,
        device,
        c.create_string_buffer(64),
    )
    row("compute mode", nvml.DeviceGetComputeMode, device, INT, mark=DEVICE)
    # What frameworks and monitors ask. NVIDIA answers all of these on every card.
    for call, *values in [
        (nvml.DeviceGetMinorNumber, INT),
        (nvml.DeviceGetUtilizationRates, SIZE),
        (nvml.DeviceGetTemperature, 0, INT),
        (nvml.DeviceGetPowerUsage, INT),
        (nvml.DeviceGetEnforcedPowerLimit, INT),
        (nvml.DeviceGetClockInfo, 1, INT),
        (nvml.DeviceGetMaxClockInfo, 1, INT),
        (nvml.DeviceGetArchitecture, INT),
        (nvml.DeviceGetBrand, INT),
        (nvml.DeviceGetNumGpuCores, INT),
        (nvml.DeviceGetMemoryBusWidth, INT),
        (nvml.DeviceGetPersistenceMode, INT),
        (nvml.DeviceGetCurrPcieLinkGeneration, INT),
        (nvml.DeviceGetCurrPcieLinkWidth, INT),
    ]:
        row(call.__name__, status, call, device, *values, mark=DEVICE)
