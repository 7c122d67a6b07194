"""Matrix products through cuBLAS on `cuda`, and through a library for the CPU on `cpu`.

The further arguments are that library's name and path. It has only the rows that it can compute.
"""

import ctypes
import functools
import sys
from ctypes import byref, c_char_p, c_double, c_float, c_int, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np
from _ctypes_calls import check, library, made
from _rows import ON_CUDA, Run, integers, row, serve

PEER, PEER_PATH = sys.argv[2:4]


class Type(NamedTuple):
    stored: str
    factor: Any
    cuda: int
    cuda_compute: int
    onednn: int | None
    cblas: str | None


TYPES = {
    "bf16": Type("uint16", c_float, 14, 68, 2, "cblas_gemm_bf16bf16f32"),
    "f16": Type("float16", c_float, 2, 68, 1, "cblas_gemm_f16f16f32"),
    "int8": Type("int8", c_int, 3, 72, 5, None),
    "f32": Type("float32", c_float, 0, 68, 3, "cblas_sgemm"),
    "f64": Type("float64", c_double, 1, 70, None, "cblas_dgemm"),
}
KINDS = {
    "oneDNN": ["bf16", "f16", "int8", "f32"],
    "oneMKL": ["bf16", "f16", "f32", "f64"],
    "OpenBLAS": ["f32", "f64"],
}
CUDA_INT32, ONEDNN_INT32 = 10, 4
# The transposes of A and B, then m, n, k and any batches.
SHAPES: list[tuple[str, tuple[int, ...]]] = [
    ("NN", (1024, 1024, 1024)),
    ("NT", (768, 1536, 512)),
    ("TT", (500, 500, 500)),
    *(("TN", (1536, n, 576)) for n in (1, 8, 32, 128)),
    *(("NN", (2048, n, 1024)) for n in (1, 16)),
    ("TN", (128, 128, 64, 48)),
    ("NN", (64, 64, 64)),
    ("NN", (8, 8, 8)),
]


def placed(values: np.ndarray, kind: str) -> np.ndarray:
    """As that type, in the device's memory, which is the host's, or at the start of a page."""
    if kind == "bf16":
        values = values.view("uint32") >> 16
    dtype = np.dtype(TYPES[kind].stored if kind in TYPES else kind)
    size = values.size * dtype.itemsize
    if ON_CUDA:
        start = made(library("libcuda.so.1").cuMemAlloc_v2, c_int64(size))
    else:
        start = made(library("libc.so.6").posix_memalign, c_int64(4096), c_int64(size))
    array = np.frombuffer((ctypes.c_char * size).from_address(start.value or 0), dtype)
    array[:] = values
    return array


def address(array: np.ndarray, batch: int = 0, batches: int = 1) -> c_void_p:
    return c_void_p(array.ctypes.data + array.nbytes // batches * batch)


def calls(function: Any, each: list[Any], result: np.ndarray) -> Run:
    def run() -> np.ndarray:
        for arguments in each:
            function(*arguments)
        return result

    return run


class Product:
    def __init__(self, transposes: str, m: int, n: int, k: int, batches: int = 1):
        self.sizes, self.batches = (m, n, k), batches
        self.turned = [int(it == "T") for it in transposes]
        self.leading = [(m, k)[self.turned[0]], (k, n)[self.turned[1]]]
        # Without VNNI, oneDNN saturates on larger bytes.
        self.values = [integers(31, batches * side * k, dtype="int8") - 15 for side in (m, n)]

    def matrices(self, kind: str, result: str) -> list[np.ndarray]:
        m, n, _ = self.sizes
        values = [it.astype("float32") for it in self.values]
        zeros = np.zeros(self.batches * m * n, "float32")
        return [*(placed(it, kind) for it in values), placed(zeros, result)]

    def on_cublas(self, kind: str) -> Run:
        (m, n, k), it = self.sizes, TYPES[kind]
        a, b, c = self.matrices(kind, "int32" if kind == "int8" else kind)
        arguments = (
            *(HANDLE, *self.turned, m, n, k, byref(it.factor(1))),
            *(address(a), it.cuda, self.leading[0], c_int64(m * k)),
            *(address(b), it.cuda, self.leading[1], c_int64(n * k), byref(it.factor(0))),
            *(address(c), CUDA_INT32 if kind == "int8" else it.cuda, m, c_int64(m * n)),
            *(self.batches, it.cuda_compute, -1),
        )
        return calls(library("libcublas.so.12").cublasGemmStridedBatchedEx, [arguments], c)

    def on_cblas(self, kind: str) -> Run:
        (m, n, k), it = self.sizes, TYPES[kind]
        arrays = self.matrices(kind, "f64" if kind == "f64" else "f32")
        start = 102, 111 + self.turned[0], 111 + self.turned[1], m, n, k, it.factor(1)
        each = []
        for batch in range(self.batches):
            a, b, c = (address(array, batch, self.batches) for array in arrays)
            each.append((*start, a, self.leading[0], b, self.leading[1], it.factor(0), c, m))
        return calls(getattr(library(PEER_PATH), str(it.cblas)), each, arrays[2])

    def on_onednn(self, kind: str) -> Run:
        """Where it has no fast code for f16 or bf16, it gets the operands in f32 for free."""
        dnnl, (m, n, k), given = library(PEER_PATH), self.sizes, TYPES[kind].onednn
        engine, plan, name = made(dnnl.dnnl_engine_create, 1, c_int64(0)), c_void_p(), c_char_p()

        def matrix(rows: int, columns: int, turned: int, element: int | None) -> c_void_p:
            shape = (c_int64 * 12)(self.batches, rows, columns)
            steps = (c_int64 * 12)(rows * columns, *((1, rows) if turned else (columns, 1)))
            return made(dnnl.dnnl_memory_desc_create_with_strides, 3, shape, element, steps)

        a, b = matrix(k, m, self.turned[0], given), matrix(n, k, self.turned[1], given)
        c = matrix(n, m, 0, ONEDNN_INT32 if kind == "int8" else given)
        if dnnl.dnnl_matmul_primitive_desc_create(byref(plan), engine, b, a, None, c, None) == 0:
            check(dnnl.dnnl_primitive_desc_query(plan, 8, 0, byref(name)))
        if "16" in kind and (name.value or b"ref").startswith(b"ref"):
            return self.on_onednn("f32")
        arrays, operands = self.matrices(kind, "int32" if kind == "int8" else kind), []
        for number, layout, array in zip((33, 1, 17), (a, b, c), arrays, strict=True):
            operands += [
                number,
                made(dnnl.dnnl_memory_create, layout, engine, address(array)).value,
            ]
        primitive = made(dnnl.dnnl_primitive_create, plan)
        arguments = primitive, made(dnnl.dnnl_stream_create, engine, 1), 3, (c_int64 * 6)(*operands)
        return calls(dnnl.dnnl_primitive_execute, [arguments], arrays[2])


def set_up(kind: str, transposes: str, *size: int) -> Run:
    product = Product(transposes, *size)
    if ON_CUDA:
        return product.on_cublas(kind)
    return product.on_onednn(kind) if PEER == "oneDNN" else product.on_cblas(kind)


def wait(_: Any) -> None:
    if ON_CUDA:
        check(library("libcuda.so.1").cuCtxSynchronize())


def fetch(array: np.ndarray) -> np.ndarray:
    wait(array)
    return (array.astype("uint32") << 16).view("float32") if array.dtype == "uint16" else array


HANDLE = made(library("libcublas.so.12").cublasCreate_v2) if ON_CUDA else None
for kind in KINDS[PEER]:
    for transposes, size in SHAPES:
        add = row(f"{kind} {transposes}", size, tolerance=5e-3 if "16" in kind else 0)
        add(functools.partial(set_up, kind, transposes))
serve(PEER, fetch, wait)
