"""Calls of C libraries whose functions return a status."""

import ctypes
import functools
from typing import Any


@functools.cache
def library(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(name)


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"a call failed with {status}")


def made(function: Any, *arguments: Any) -> ctypes.c_void_p:
    """The handle that the function leaves in its first argument."""
    handle = ctypes.c_void_p()
    check(function(ctypes.byref(handle), *arguments))
    return handle
